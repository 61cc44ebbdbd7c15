"""How far the data say that each item does, or does not, differ between the classes.

BIC selects the items, but cannot grade one that it leaves out: it sets "no difference" against a large one, so a small
real difference counts as strong evidence of none. The Bayes factor here sets it against small differences too.
"""

import math

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.core.params import Params
from bayesmix.mixture import Mixture

# Equally likely sizes of a real difference, as Cohen's w or f. He calls 0.1 small.
_EFFECTS = np.array([0.05, 0.1, 0.2, 0.4])
_GRADES = {"none": 0, "weak": 2, "positive": 6, "strong": 10, "very strong": np.inf}


def relevance_table(
    mixture: Mixture, point: Params, margins: np.ndarray | None, criteria: pd.Series, n_missing: int
) -> pd.DataFrame:
    """An item without a margin was never tested: it has a prior or a constraint of its own, or there is one class."""
    names = mixture.codebook.names
    gain = np.full(len(names), np.nan) if margins is None else 2 * margins
    selected, support = ~(gain <= 0) & (margins is not None), np.full(len(names), np.nan)
    if margins is not None:
        design_effect = criteria.get("design_effect", math.nan if "design_bic" in criteria else 1.0)
        df, reliability = _degrees_of_freedom(mixture, point), _reliability(point["share"], criteria["entropy"])
        held = np.maximum(gain / design_effect + df * np.log(np.maximum(criteria["n"] / design_effect, 2)), 0)
        # Memberships held fixed overstate the likelihood ratio of an item that helped to make them, and blur another's.
        statistic = held * np.where(selected, reliability, 1 / reliability)
        answers = (criteria["n"] - n_missing / len(names)) / design_effect
        support = 2 * log_bayes_factor(statistic, df, answers * reliability)
    columns = {
        "selected": selected,
        "bic_gain": gain,
        "probability": special.expit(support / 2),
        "evidence": pd.cut(np.where(selected, support, -support), [-np.inf, *_GRADES.values()], labels=list(_GRADES)),
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="item"))


def log_bayes_factor(statistic: np.ndarray, df: np.ndarray, n: float) -> np.ndarray:
    """For a difference against none, from a chi-square statistic of `n` people of known class (Johnson 2005)."""
    noncentrality, order = n * _EFFECTS[:, None] ** 2, df / 2
    root = np.sqrt(noncentrality * statistic)
    with np.errstate(all="ignore"):
        # The Bessel form underflows for small arguments, and the series overflows for large ones.
        bessel = special.gammaln(order) + (1 - order) * np.log(root / 2) + np.log(special.ive(order - 1, root)) + root
        series = np.log(special.hyp0f1(order, np.where(np.isfinite(bessel), 0, root**2 / 4)))
        ratios = np.where(np.isfinite(bessel), bessel, series) - noncentrality / 2
        return np.logaddexp.reduce(ratios, axis=0) - math.log(len(_EFFECTS))


def _reliability(shares: np.ndarray, entropy: float) -> float:
    """How much of the uncertainty about a person's class their answers remove."""
    before = max(special.entr(shares).sum(), 1e-12)
    return float(np.clip(1 - (1 - entropy) * math.log(len(shares)) / before, 0.01, 1))


def _degrees_of_freedom(mixture: Mixture, point: Params) -> np.ndarray:
    """The parameters that each item saves by being common. Items of one family and size save alike."""
    most, df = mixture.with_common(()).n_params, []
    for family in mixture.families:
        saved_by_size: dict[int, int] = {}
        sizes = pd.Series([str(item) for item, _ in family.profile(point)[0]]).value_counts()
        for name, is_tested in zip(family.names, family.selectable):
            if not is_tested:
                df.append(math.nan)
                continue
            size = sizes[str(name)]
            if size not in saved_by_size:
                saved_by_size[size] = most - mixture.with_common([name]).n_params
            df.append(saved_by_size[size])
    return np.array(df)
