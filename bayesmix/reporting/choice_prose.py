"""How a comparison chose its model, in the words of a methods section. Each sentence follows a move of its trail."""

from bayesmix.errors import as_sentence, counted, in_words
from bayesmix.results.fit import Fit
from bayesmix.results.predictive import SUBSAMPLE
from bayesmix.selection.choosing.pool import TRIAL_STARTS
from bayesmix.selection.choosing.trail import Move
from bayesmix.selection.comparing.comparison import Comparison
from bayesmix.selection.comparing.table import had_short_run

_VERDICTS = {
    "classes": "That comparison supported the classes.",
    "unclear": "That comparison left it unclear whether there are distinct classes.",
    "continuum": "A continuous trait fitted better, so the classes are to be read as steps on a scale.",
    "one population": "The data did not support more than one class.",
}
_TRIALS = ("outliers", "overlap")
_COVARIANCES = {
    "diagonal-equal": "common variances",
    "diagonal-varying": "variances for each class",
    "full-equal": "a common covariance matrix",
    "full-varying": "a covariance matrix for each class",
}
_BASES = {
    "BIC": "",
    "unweighted BIC": " without the weights, as were the criteria of all later steps",
    "design-adjusted BIC": " at the effective sample size of the design, as were the criteria of all later steps",
}
_FIRST_MENTIONS = {
    "AIC": "Akaike's information criterion (AIC; Akaike, 1974)",
    "aBIC": "the sample-size adjusted BIC (aBIC; Sclove, 1987)",
}
_WEIGHTS_TEST = (
    "An F test at the 5% level found the weights {} to the answers within a class, so they were {} the choice."
)


def classes(count: int) -> str:
    return "1 class" if count == 1 else f"{count} classes"


def choice(comparison: Comparison, fit: Fit) -> list[str]:
    """The choice, its outcome, and the criteria and tests that were only reported."""
    moves = list(comparison.trail)
    sentences = [_compared(comparison)]
    for move in moves:
        sentences += _verdict(comparison, move, fit) if move.rule == "verdict" else filter(None, [_move(move, fit)])
    if not any(move.rule == "verdict" for move in moves):
        # A comparison that was saved without a trail.
        sentences += _verdict(comparison, Move("verdict"), fit)
    has_trials = any(move.rule in _TRIALS and move.facts.get("tried") for move in moves)
    if has_trials and fit.settings.starts > TRIAL_STARTS:
        sentences.append(f"The models that were only tried had at most {TRIAL_STARTS} random starts.")
    text = " ".join(sentences)
    for short, full in _FIRST_MENTIONS.items():
        text = text.replace(f" {short} ", f" {full} ", 1)
    return [text, *_outcome(comparison), *_also_reported(comparison)]


def _compared(comparison: Comparison) -> str:
    """A model that a later rule added to the table was not among those compared at first."""
    table, moves = comparison.table, comparison.trail
    added = {label for move in moves if move.rule in _TRIALS for label in move.facts.get("tried", ())}
    first = {label for move in moves for label in move.facts.get("compared", ())}
    reached = {move.model for move in moves if "text" not in move.facts}
    table = table[~table["model"].isin((added | reached) - first)]
    fewest, most = table["n_classes"].min(), table["n_classes"].max()
    span = f"{fewest} to {classes(most)}" if fewest < most else classes(most)
    structures = [_COVARIANCES[name] for name in table["covariance"].dropna().unique()]
    if len(structures) > 1:
        span += f" and {in_words(structures, 'or')},"
    sentence = f"We compared {counted(len(table), 'model')} with {span}"
    if any(move.rule == "criterion" for move in moves):
        sentence = f"{sentence.rstrip(',')}."
    else:
        sentence += " by the Bayesian information criterion (BIC; Schwarz, 1978)."
    if unlisted := sorted(first - set(table["model"])):
        sentence += f" We also set them against {in_words(unlisted)}."
    if len(left_out := table[~table["eligible"]]):
        causes = {
            "could not be fitted": "failed",
            "was not identified": "unidentified",
            "had a degenerate class": "degenerate",
            "was of other people or answers": "other data",
            "had a likelihood under another measure": "other measure",
        }
        found = [text for text, flag in causes.items() if left_out["flags"].str.contains(flag).any()]
        subject = "it" if len(left_out) == 1 else "each"
        sentence += f" We left out {in_words(left_out['model'])}, since {subject} {in_words(found, 'or')}."
    return sentence


def _move(move: Move, fit: Fit) -> str | None:
    model, facts = move.model, move.facts
    if "text" in facts:
        return str(facts["text"])
    match move.rule:
        case "ruled out":
            return f"{facts['first_choice']} was chosen at first, but its full fit ruled it out, and we chose again."
        case "weights":
            return _WEIGHTS_TEST.format("unrelated", "left out of")
        case "informative weights":
            return _WEIGHTS_TEST.format("related", "used in")
        case "lowest BIC":
            basis = _BASES[facts["criterion"]]
            return f"{model} had the lowest BIC, computed{basis}." if basis else f"{model} had the lowest BIC."
        case "ties":
            return f"One of its classes had collapsed onto tied values, {_despite_ties(move)}."
        case "outliers":
            found = f"{model} had a lower BIC" if model else "no usable one had a lower BIC"
            tried = counted(len(facts["tried"]), "model")
            return f"Since some people were outliers, we also tried {tried} with t distributions, and {found}."
        case "step up":
            return _step(move)
        case "overlap":
            tried = f"We also tried {counted(len(facts['tried']), 'model')} with fewer classes and associated items"
            if model is None:
                return f"{tried}, and none was preferred."
            pairs = in_words(f"{fit.label_of(a)} with {fit.label_of(b)}" for a, b in facts["pairs"])
            return (
                f"{tried}. With the association of {pairs}, one had a lower BIC than {facts['replaced']} even after a "
                "charge for the search, and took its place."
            )
        case "upper classes":
            return (
                f"Of {in_words(facts['tried'], 'or')} upper classes, BIC with N taken as the {facts['n_units']:,} "
                f"units preferred {model}."
            )
        case "correlation":
            return (
                f"Since a model without classes fitted better than {facts['replaced']}, whose items are uncorrelated "
                f"within a class, we took {model}, which had the lowest BIC of those that let them correlate."
            )
        case "no verdict":
            return "Whether there are classes at all was not tested, because fitting the models without them failed."
        case "one population":
            return f"So we took {model}, which had the lowest BIC of the one-class models."
        case "criterion":
            return f"We chose by {facts['criterion']}, and {model} had {facts['how']}."
        case "asked":
            return f"{facts['replaced']} was not among the models that we had specified, so we took {model} instead."
    return None


def _despite_ties(move: Move) -> str:
    if move.model is None:
        return "as had one in every other fit"
    if move.facts["n_classes"]:
        return (
            "so the number of classes was taken from the BIC of models that read the items with few values as "
            f"categories, and {move.model} had the lowest BIC with that number"
        )
    return f"so we took {move.model}, which had the lowest BIC of the fits in which none had"


def _trade(gain: float, n_added: int) -> str:
    """With a simpler covariance, the model with a class more may fit worse and have fewer parameters."""
    change = f"a {'gain' if gain >= 0 else 'loss'} of {abs(gain):,.1f} in deviance"
    if n_added < 0:
        return f"{change} with {counted(-n_added, 'parameter')} fewer"
    return f"{change} for {counted(n_added, 'parameter')}"


def _step(move: Move) -> str:
    facts = move.facts
    criterion, replicates = facts["criterion"], f"{facts['replicates']} parametric bootstrap replicates"
    pair = f"{facts['larger']} to {facts['smaller']} ({_trade(facts['gain'], facts['n_params'])})"
    if move.model is None and not facts["replicates"]:
        return f"We added no further class, since {criterion} did not prefer {pair}."
    if move.model is None:
        return (
            f"Although {criterion} preferred {pair}, one of up to {replicates} gained as much, so we did not take it."
        )
    if facts["replicates"]:
        return f"We added a class, since {criterion} preferred {pair} and none of {replicates} gained as much."
    size = "gain" if facts["is_sure"] else "sample"
    return f"We added a class, since {criterion} preferred {pair}; with so large a {size} we ran no bootstrap test."


def _verdict(comparison: Comparison, move: Move, fit: Fit) -> list[str]:
    rivals, facts = comparison.rivals, move.facts
    if rivals.empty or rivals["aic_diff"].isna().all() or fit.mixture.codebook.known:
        return []
    sentences = [
        f"To test whether there are classes at all, we compared {facts.get('judged', 'them')} by AIC and aBIC with "
        f"models that have none: {in_words(rivals['model'])}."
    ]
    if plain := facts.get("plain_form"):
        items = f"{counted(plain['n_items'], 'item')} alone"
        items += f", {plain['as_categories']} of them read as categories" if plain["as_categories"] else ""
        items += ", with t distributions" if plain["family"] == "student" else ""
        items += ", transformed for skew" if plain["family"] == "skewed" else ""
        where = f", {facts['where']}" if "where" in facts else ""
        sentences.append(f"For this it was refitted as {classes(plain['n_classes'])} of {items}{where}.")
    if "where" not in facts and facts.get("n", fit.data_summary.n) != fit.data_summary.n:
        sentences.append(f"This comparison used {facts['n']:,} of the people, drawn at random.")
    if (beat := facts.get("beat_look_alikes")) is not None:
        found = "clearly better" if beat else "not clearly better"
        sentences.append(
            f"Profiles fitted the items' normal scores {found} than they did simulated data with the same margins and "
            "correlations."
        )
    if facts.get("is_cut_short"):
        sentences.append("A model without classes fitted better, but not better than one with still more classes.")
    return [*sentences, _VERDICTS[str(comparison.verdict)]]


def _outcome(comparison: Comparison) -> list[str]:
    table = comparison.table

    def described(mark: str) -> str:
        row = table[table[mark]].iloc[0]
        return f"the model with {classes(row['n_classes'])}, {row['model']}"

    has_one = table["recommended"].any()
    sentences = [
        f"The selection procedure gave {described('recommended')}." if has_one else "No model could be recommended."
    ]
    if comparison.is_chosen:
        instead = ", instead" if has_one and not table["chosen"].equals(table["recommended"]) else ""
        sentences.append(f"We report {described('chosen')}{instead}.")
    if comparison.choice_reason:
        sentences.append(f"Our reason: {as_sentence(comparison.choice_reason)}")
    return sentences


def _also_reported(comparison: Comparison) -> list[str]:
    table, tests, sentences = comparison.table, [], []
    if "vlmr_p" in table:
        tests.append("the Vuong-Lo-Mendell-Rubin test (Lo et al., 2001) in the variant that Mplus computes")
    if comparison.replicates:
        tests.append(f"the bootstrap likelihood-ratio test (McLachlan, 1987) with {comparison.replicates:,} replicates")
    if tests:
        sentences.append(f"Numbers of classes were also tested against one fewer by {in_words(tests)}.")
    if table["loo"].notna().any():
        rough = (
            ", from short runs for the models that were far behind or left out" if had_short_run(table).any() else ""
        )
        sentences.append(f"We also computed the leave-one-out deviance and WAIC (Vehtari et al., 2017){rough}.")
    if "loo_subsample_se" in table:
        sentences.append(
            f"Both were estimated from a random subsample of about {SUBSAMPLE:,} response patterns, which corrected "
            "the log-likelihood of all at the posterior mean; the standard error that this adds to the leave-one-out "
            f"deviance was at most {table['loo_subsample_se'].max():,.1f}."
        )
    if "wbic" in table:
        sentences.append("WBIC came from a further run of each model, with the likelihood tempered by 1/ln N.")
    return sentences
