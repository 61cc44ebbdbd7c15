"""A study's rows, with the masking paper's analysis of them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from bayesmix.display import Displayed, Section
from bayesmix.simulate.contest import METHODS, PAPER_METHODS


def factors_of(rows: pd.DataFrame) -> list[str]:
    """The columns of a study's conditions."""
    return list(rows.loc[:, :"replication"])[:-1]


@dataclass(frozen=True, eq=False, repr=False)
class Study(Displayed):
    """`rows` has one row for each data set and method: its condition, `chosen_classes` and `ari`."""

    rows: pd.DataFrame

    @property
    def summary(self) -> pd.DataFrame:
        """Each method's mean ARI with its Monte Carlo error, and how often it chose too few, the true K or too many."""
        rows, surplus = self.rows, self.rows["chosen_classes"] - self.rows["n_classes"]
        hits = rows.assign(too_few=surplus < 0, right_k=surplus == 0, too_many=surplus > 0).groupby("method")
        table = hits["ari"].agg(data_sets="size", ari="mean", ari_se="sem")
        return table.join(hits[["too_few", "right_k", "too_many"]].mean()).sort_values("ari", ascending=False)

    def _condition_means(self, methods: Sequence[str] | None) -> pd.DataFrame:
        present = set(self.rows["method"])
        is_the_papers = len(present & set(PAPER_METHODS)) > 1 and present <= set(METHODS)
        chosen = methods or (PAPER_METHODS if is_the_papers else present)
        rows = self.rows[self.rows["method"].isin(chosen)]
        return rows.groupby(["method", *factors_of(rows)], as_index=False, dropna=False)["ari"].mean()

    def anova(self, methods: Sequence[str] | None = None) -> pd.DataFrame:
        """Main effects and two-way interactions on each condition's mean ARI, with partial eta squared.

        `methods` defaults to the paper's seven, or to all if some are your own. Empty if the design leaves no
        residual degrees of freedom.

        Example:
            >>> design = dict(n=[250], n_classes=[2, 3], true_items=[10], masking_items=[0], error=[0.1, 0.2])
            >>> methods = ["lca_bic", "lca_aic"]
            >>> study = bm.simulate.study(**design, density=["equal"], methods=methods, replications=1, n_jobs=1)
            >>> table = study.anova(methods)
        """
        from statsmodels.formula.api import ols
        from statsmodels.stats.anova import anova_lm

        means = self._condition_means(methods)
        factors = [f"Q({name!r})" for name in means.columns[:-1] if means[name].nunique() > 1]
        means = means.astype(dict.fromkeys(means.columns[:-1], str))
        columns = ["df", "F", "p", "partial_eta_squared"]
        if len(factors) < 2 or means["ari"].nunique() < 2:
            return pd.DataFrame(columns=columns)
        # With two factors, their interaction is all the error there is.
        pairs = [":".join(pair) for pair in itertools.combinations(factors, 2) if len(factors) > 2]
        table = anova_lm(ols("ari ~ " + " + ".join(factors + pairs), means).fit()).rename(columns={"PR(>F)": "p"})
        table["partial_eta_squared"] = table["sum_sq"] / (table["sum_sq"] + table.at["Residual", "sum_sq"])
        table.index = table.index.str.replace(r"Q\('(\w+)'\)", r"\1", regex=True).rename("effect")
        return table.drop("Residual")[columns].astype({"df": int})

    def tukey(self, methods: Sequence[str] | None = None) -> pd.DataFrame:
        """Tukey's HSD between the methods' condition means. `difference` is `b` less `a`.

        Example:
            >>> design = dict(n=[250], n_classes=[2, 3], true_items=[10], masking_items=[0], error=[0.1, 0.2])
            >>> methods = ["lca_bic", "lca_aic"]
            >>> study = bm.simulate.study(**design, density=["equal"], methods=methods, replications=1, n_jobs=1)
            >>> table = study.tukey(methods)
        """
        from statsmodels.stats.multicomp import pairwise_tukeyhsd

        means, columns = self._condition_means(methods), ["a", "b", "difference", "lower", "upper", "p"]
        if means["method"].nunique() < 2 or not means.groupby("method")["ari"].std().gt(0).any():
            return pd.DataFrame(columns=columns)
        test = pairwise_tukeyhsd(means["ari"], means["method"])
        first, second = zip(*itertools.combinations(test.groupsunique, 2))
        return pd.DataFrame(dict(zip(columns, (first, second, test.meandiffs, *test.confint.T, test.pvalues))))

    def sections(self) -> list[Section]:
        tables = {
            "Recovery of the true classes": self.summary,
            "ANOVA of ARI": self.anova(),
            "Tukey's test": self.tukey(),
        }
        return [part for title, table in tables.items() if len(table) for part in (title, table)]
