"""How a comparison chose its model, in the words of a methods section. Each sentence follows a move of its trail."""

import re
from typing import Any

from bayesmix.errors import as_sentence, counted, in_words
from bayesmix.results.fit import Fit
from bayesmix.results.predictive import SUBSAMPLE
from bayesmix.selection.choosing.policy import POLICY
from bayesmix.selection.choosing.trail import LEFT_TO_BIC, Move, classes, features
from bayesmix.selection.comparing.comparison import Comparison
from bayesmix.selection.comparing.likelihood_ratio import ENOUGH_AS_LARGE
from bayesmix.selection.comparing.table import had_short_run

_VERDICTS = {
    "classes": "That comparison supported the classes.",
    "unclear": "That comparison left it unclear whether there are distinct classes.",
    "continuum": "So people differ by degree, and any classes are to be read as a summary.",
    "one population": "The data did not support more than one class.",
}
_CAUSES = {
    "could not be fitted": "failed",
    "was not identified": "unidentified",
    "had a degenerate class": "degenerate",
    "was of other people or answers": "other data",
    "had a likelihood under another measure": "other measure",
}
_COVARIANCES = {
    "diagonal-equal": "common variances",
    "diagonal-varying": "variances for each class",
    "full-equal": "a common covariance matrix",
    "full-varying": "a covariance matrix for each class",
}
_BASES = {
    "BIC": "",
    "unweighted BIC": ", computed without the weights",
    "design-adjusted BIC": ", computed at the effective sample size of the design",
}
_FIRST_MENTIONS = {
    "BIC": "Bayesian information criterion (BIC; Schwarz, 1978)",
    "HQ": "Hannan-Quinn criterion (HQ; Hannan & Quinn, 1979)",
    "AIC": "Akaike's information criterion (AIC; Akaike, 1974)",
    "aBIC": "the sample-size adjusted BIC (aBIC; Sclove, 1987)",
}
_WEIGHTS_TEST = (
    "An F test at the 5% level found the weights {} to the answers within a class, so they were {} the choice."
)


def choice(comparison: Comparison, fit: Fit) -> list[str]:
    """The choice, its outcome, and the criteria and tests that were only reported."""
    sentences = [_compared(comparison)]
    for move in comparison.trail:
        sentences += _verdict(comparison, move) if move.rule == "verdict" else filter(None, [_move(move, fit)])
    text = " ".join(sentences)
    for short, full in _FIRST_MENTIONS.items():
        text = re.sub(rf"(?<= ){short}\b", full, text, count=1)
    return [text, *_outcome(comparison), *_also_reported(comparison)]


def _compared(comparison: Comparison) -> str:
    """A model that a later rule added to the table was not among those compared at first."""
    table, moves = comparison.table, comparison.trail
    table = table[~table["model"].isin([move.model for move in moves if move.rule == "form"])]
    # Nor was a form that its full fit ruled out, which alone has none of the usual causes.
    table = table[table["eligible"] | table["flags"].str.contains("|".join(_CAUSES.values()))]
    fewest, most = table["n_classes"].min(), table["n_classes"].max()
    span = f"{fewest} to {classes(most)}" if fewest < most else classes(most)
    structures = [_COVARIANCES[name] for name in table["covariance"].dropna().unique()]
    if len(structures) > 1:
        span += f" and {in_words(structures, 'or')},"
    sentence = f"We compared {counted(len(table), 'model')} with {span}"
    if any(move.rule in ("verdict", "criterion", "lowest BIC") for move in moves):
        sentence = f"{sentence.rstrip(',')}."
    else:
        sentence += " by the BIC."
    if len(left_out := table[~table["eligible"]]):
        found = [text for text, flag in _CAUSES.items() if left_out["flags"].str.contains(flag).any()]
        subject = "it" if len(left_out) == 1 else "each"
        sentence += f" We left out {in_words(left_out['model'])}, since {subject} {in_words(found, 'or')}."
    return sentence


def _move(move: Move, fit: Fit) -> str | None:
    model, facts = move.model, move.facts
    if "text" in facts:
        return str(facts["text"])
    match move.rule:
        case "ruled out":
            return f"{facts['first_choice']} was chosen at first, but its full fit was unusable, so we chose again."
        case "weights":
            return _WEIGHTS_TEST.format("unrelated", "left out of")
        case "informative weights":
            return _WEIGHTS_TEST.format("related", "used in")
        case "lowest BIC":
            among = " of the models that we had specified" if facts["is_restricted"] else ""
            return f"{model} had the lowest BIC{among}{_BASES[facts['criterion']]}."
        case "classes":
            return _classes(move)
        case "upper classes":
            return (
                f"Of {in_words(facts['tried'], 'or')} upper classes, the BIC with N taken as the {facts['n_units']:,} "
                f"units preferred {model}."
            )
        case "form" if facts["replaced"] is None:
            return f"Only with {features(facts, fit.label_of)} could that many classes be fitted soundly."
        case "form":
            return (
                f"With {features(facts, fit.label_of)}, the model had a lower {facts['criterion']} than "
                f"{facts['replaced']}, by {facts['lead']:,.1f}, and so {model} took its place."
            )
        case "ties":
            tied = in_words(map(fit.label_of, facts["tied"]))
            return f"In the model with the lowest BIC, a class had collapsed onto tied values of {tied}."
        case "no verdict":
            return "Whether there are classes at all was not tested, because fitting the models without them failed."
        case "criterion":
            return f"We chose by {facts['criterion']}, and {model} had {facts['how']}."
    return None


def _classes(move: Move) -> str | None:
    facts, sentences = move.facts, []
    found = classes(facts["n_classes"])
    if facts["wanted"] != facts["n_classes"]:
        cause = "was usable" if facts["was_asked"] else "was among those that we had specified"
        sentences.append(f"No model with {classes(facts['wanted'])} {cause}, so we took {found}.")
    if facts["n_models"] > 1:
        sentences.append(f"Of our models with {found}, {move.model} had the lowest BIC{_BASES[facts['criterion']]}.")
    return " ".join(sentences)


def _verdict(comparison: Comparison, move: Move) -> list[str]:
    facts, basis = move.facts, move.facts["basis"]
    is_judged = any(each.rule == "classes" for each in comparison.trail)
    if basis in ("known", "too few"):
        cause = "Some people's class was known" if basis == "known" else "There were fewer than three items"
        how = [f"The BIC gave {classes(facts['n_classes'])}."] if is_judged else []
        return [f"{cause}, so we did not test whether there are classes at all.", *how]
    sentences = [_contest(facts)] if "n" in facts else []
    if basis == "own" and len(comparison.rivals):
        sentences.append(
            f"By the BIC, we set them against models without classes: {in_words(comparison.rivals['model'])}."
        )
    if basis == "gaps":
        sentences.append(f"In their scores, the people fell into {facts['n_apart']} groups with gaps between them.")
    elif "lead" in facts:
        on = "On the scores themselves, the" if basis == "scores" else "The"
        side = "behind" if facts["lead"] > 0 else "ahead of"
        gap = f"{abs(facts['lead']):,.1f} {side}"
        sentences.append(f"{on} best model without classes, {facts['rival']}, was {gap} the best with classes.")
    sentences.append(_VERDICTS[str(comparison.verdict)])
    if is_judged and facts["n_classes"] > 1:
        sentences.append(_how_many(facts))
    return sentences


def _contest(facts: dict[str, Any]) -> str:
    sentence = (
        "To judge whether there are classes, and how many, we ranked models of the answers alone by the HQ. Some had "
        "classes, with or without a continuous trait inside (Lubke & Muthén, 2005), and the others had up to four "
        f"traits and no classes. A trait inside the classes added {POLICY.unasked_charge:g} to the criterion."
    )
    if facts["n_binned"]:
        sentence += f" For this, numbers were cut into up to {POLICY.bins} ordered bins of about equal size."
    if facts["inflation"] >= 1.005:
        sentence += f" Deviances were divided by {facts['inflation']:.2f}, as in a quasi-likelihood."
    if facts["where"]:
        sentence += f" It was judged {facts['where']}."
    if facts["is_subsampled"]:
        sentence += f" It used {facts['n']:,} of the people, drawn at random."
    return sentence


def _how_many(facts: dict[str, Any]) -> str:
    found = classes(facts["n_classes"])
    if "by_bic" in facts:
        return f"We took the {found} that the BIC gave, since {LEFT_TO_BIC[facts['by_bic']]}."
    if "in_bins" in facts and facts["basis"] == "plain":
        return f"The bins gave {classes(facts['in_bins'])}, of which the scores themselves bore out {found}."
    if "pooled" in facts:
        close = f"Of the models within {POLICY.plausible:g} of the best, which had {classes(facts['pooled'])}"
        return f"{close}, one with {found} had the lowest HQ when fitted to people's whole histories."
    if "runner_up" in facts:
        subject = "Among the models without a trait, it" if facts["is_without_traits"] else "It"
        return f"{subject} gave {found}, with {facts['runner_up']} next, {facts['runner_up_behind']:,.1f} behind."
    return f"It gave {found}."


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
        count = f"{comparison.replicates:,} replicates"
        if "blrt_replicates" in table and table["blrt_replicates"].min() < comparison.replicates:
            count += f" or until {ENOUGH_AS_LARGE} had reached the observed ratio (Besag & Clifford, 1991)"
        tests.append(f"the bootstrap likelihood-ratio test (McLachlan, 1987) with {count}")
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
