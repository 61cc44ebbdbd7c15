"""Outliers take a Gaussian class for themselves, or widen the real ones until they merge. A t discounts them."""

from bayesmix.results.outliers import outlying
from bayesmix.selection.choosing.pool import Contender, ModelPool, lowest_bic


def with_tails(pool: ModelPool, lowest: Contender) -> tuple[Contender, list[str]]:
    """The best Student-t model if there are outliers and it has a lower BIC, or else `lowest`; and those tried."""
    if lowest.model.family != "gaussian" or not lowest.model.continuous or lowest.model.censored:
        return lowest, []
    # A t cannot select items, so it takes the place of a selection only if that found no classes.
    if lowest.model.select_items and lowest.n_classes > 1:
        return lowest, []
    # A wide class of its own hides an outlier, so the fits with fewer classes are asked too.
    no_larger = (fit for fit in pool.asked if fit.n_classes <= lowest.n_classes)
    if not any(outlying(fit.mixture, fit.point, pool.subsample(fit.sample)).any() for fit in no_larger):
        return lowest, []
    best, tried = lowest, []
    for lineage, is_added in dict.fromkeys(
        (candidate.lineage, candidate.added)
        for candidate in pool.candidates
        if candidate.model.continuous and not candidate.model.censored
    ):
        former = None
        for size in [1] if is_added else pool.sizes:
            model = lineage.changed(n_classes=size, family="student", select_items=False)
            found = pool.get(model)
            tried.append(model.label)
            if found is None or found.has_collapsed or (former and size > 2 and found.bic > former.bic):
                break
            best, former = lowest_bic(best, found) or best, found
    return best, list(dict.fromkeys(tried))
