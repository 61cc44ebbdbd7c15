"""The compiled steps of numbers that are independent within a class.

An entry is one of an item's distinct answers in one context, and a run is the entries of one item and context. The
table has each entry's log density in each state. Normal answers are on the scale of their location's `theta`.
"""

import numpy as np

from bayesmix.core.block import IMPOSSIBLE, TINY_PROBABILITY, Steps
from bayesmix.families import distributions, lookup
from bayesmix.families.diagonal_steps import FEWEST_ANSWERS
from bayesmix.families.distributions import AT_FLOOR, AT_ZERO, Settled, Term
from bayesmix.native import (
    LANES,
    Fields,
    copy,
    cube,
    fill,
    helper,
    index_matrix,
    index_vector,
    inlined,
    layout,
    log_positive,
    matrix,
    step,
    vector,
)

# A parameter is offset + unit x theta, offset + exp(theta), hypot(offset, unit x exp(theta)) or logistic(theta). The
# priors are normal on theta for the first two, gamma on exp(theta) for a spread, and flat on a chance.
LINEAR, LOG, SPREAD, LOGIT = range(4)
# The columns of `runs`. Its ordinary answers lie between those at a floor or zero and those at a ceiling.
FIRST, FIRST_ORDINARY, END_ORDINARY, END, ITEM, SLOT, CONTEXT = range(7)
# `values`, `offsets`, `units` and `slopes` are parameters x classes x items. The location is the first parameter and
# any spread the second; `lump_at` and `skew_at` are 0 where there is none. `places` has each value's in `theta`, and
# `owners` the first value of each theta. `given_slopes` are those of a block that scores in the family's place.
RECORD = layout(
    f"{lookup.ENTRY_FIELDS} by_context context_slopes class_stride by_state state_slopes values offsets units slopes "
    "given_slopes links places owners priors n_nodes is_count has_spread lump_at skew_at runs kinds answers half_cells "
    "log_bases cells line has_mean_step sizes pooled"
)
# The rows of `cells`: by entry, what any transformation for skew makes of it, the slopes of that in the skew, and the
# part of its log density that is alike in all classes.
MIDDLE, WIDTH, MIDDLE_SLOPE, WIDTH_SLOPE, LOG_BASE = range(5)
# The first axis of `sizes`, which goes on by class and item.
PEOPLE, ZEROS, TOTAL = range(3)
# The weight with which an M step keeps a parameter where it is. It outweighs rounding where a class has no answers.
_NOBODY = 1e-10


@step(RECORD)
def _constrain(block: Fields) -> float:
    values, offsets, units, places = cube(block.values), cube(block.offsets), cube(block.units), block.places
    for at in range(values.size):
        place = index_vector(places)[at]
        theta, link = vector(block.theta)[place], index_vector(block.links)[place]
        if link == LINEAR:
            values.flat[at] = offsets.flat[at] + units.flat[at] * theta
        elif link == LOG:
            values.flat[at] = offsets.flat[at] + np.exp(theta)
        elif link == SPREAD:
            values.flat[at] = np.sqrt(offsets.flat[at] ** 2 + units.flat[at] ** 2 * np.exp(2 * theta))
        else:
            values.flat[at] = 1 / (1 + np.exp(-theta))
    return 0.0


@helper
def _of_class(block: Fields, k: int, j: int) -> tuple[float, float, float]:
    """The mean, spread and lump, as the distributions take them."""
    values, unit = cube(block.values), cube(block.units)[0, k, j]
    spread = values[1, k, j] / unit if block.has_spread else 0.0
    lump = values[block.lump_at, k, j] if block.lump_at else 0.0
    if block.is_count:
        return values[0, k, j], spread, lump
    return (values[0, k, j] - cube(block.offsets)[0, k, j]) / unit, spread, lump


@inlined
def _column(table: np.ndarray, state: int) -> np.ndarray:
    return table[state // LANES, :, state % LANES]


@helper
def _shift(block: Fields, run: np.ndarray, k: int, state: int) -> float:
    return vector(block.by_context)[run[CONTEXT] + k * block.class_stride] + matrix(block.by_state)[run[SLOT], state]


@inlined
def _settle(block: Fields, mean: float, spread: float, shift: float) -> Settled:
    if block.is_count:
        return distributions.settle_count(mean * np.exp(shift) if shift else mean, spread)
    return distributions.settle_normal(mean + shift, spread)


@helper
def _atom(block: Fields, e: int, settled: Settled, lump: float) -> Term:
    kind = index_vector(block.kinds)[e]
    if kind != AT_ZERO:
        return distributions.normal_tail(matrix(block.cells)[MIDDLE, e], 1.0 if kind == AT_FLOOR else -1.0, settled)
    term = distributions.count(0.0, settled) if block.is_count else (np.log(IMPOSSIBLE), 0.0, 0.0, 0.0)
    return distributions.with_lump(term, lump)


@helper
def _straighten(block: Fields, run: np.ndarray) -> None:
    skew, cells = distributions.off_zero(cube(block.values)[block.skew_at, 0, run[ITEM]]), matrix(block.cells)
    answers, half_cells = vector(block.answers), vector(block.half_cells)
    for e in range(np.uint64(run[FIRST]), np.uint64(run[END])):
        low, low_slope = distributions.straighten(answers[e] - half_cells[e], skew)
        high, high_slope = distributions.straighten(answers[e] + half_cells[e], skew)
        cells[MIDDLE, e], cells[MIDDLE_SLOPE, e] = (low + high) / 2, (low_slope + high_slope) / 2
        cells[WIDTH, e], cells[WIDTH_SLOPE, e] = high - low, high_slope - low_slope
    for e in range(np.uint64(run[FIRST_ORDINARY]), np.uint64(run[END_ORDINARY])):
        cells[LOG_BASE, e] = vector(block.log_bases)[e] + log_positive(cells[WIDTH, e] / (2 * half_cells[e]))


@inlined
def _fill_run(block: Fields, run: np.ndarray, k: int) -> None:
    table, cells, line = cube(block.table), matrix(block.cells), vector(block.line)
    mean, spread, lump = _of_class(block, k, run[ITEM])
    first, end = np.uint64(run[FIRST_ORDINARY]), np.uint64(run[END_ORDINARY])
    # The part of each ordinary answer's term that no shift moves is `common` plus its entry in `unmoved`.
    common, unmoved = np.log1p(-lump) if block.lump_at else 0.0, cells[LOG_BASE]
    if block.is_count and block.has_spread:
        size, unmoved, before, risen = 1 / spread, line, 0.0, 0.0
        for e in range(first, end):
            risen += distributions.rise(before, cells[MIDDLE, e], size)
            line[e], before = cells[LOG_BASE, e] + risen, cells[MIDDLE, e]
    for s in range(k * block.n_nodes, (k + 1) * block.n_nodes):
        settled, column = _settle(block, mean, spread, _shift(block, run, k, s)), _column(table, s)
        if block.is_count:
            for e in range(first, end):
                column[e] = common + unmoved[e] + distributions.count(cells[MIDDLE, e], settled)[0]
        elif block.skew_at:
            for e in range(first, end):
                column[e] = unmoved[e] + distributions.normal_cell(cells[MIDDLE, e], cells[WIDTH, e], settled)[0]
        else:
            for e in range(first, end):
                column[e] = common + unmoved[e] + distributions.normal(cells[MIDDLE, e], settled)[0]
        if run[FIRST] < run[FIRST_ORDINARY]:
            column[run[FIRST]] = cells[LOG_BASE, run[FIRST]] + _atom(block, run[FIRST], settled, lump)[0]
        if run[END_ORDINARY] < run[END]:
            column[end] = cells[LOG_BASE, end] + _atom(block, run[END_ORDINARY], settled, lump)[0]


@step(RECORD)
def _prepare(block: Fields) -> float:
    runs = index_matrix(block.runs)
    fill(cube(block.tallies), 0.0)
    for r in range(len(runs)):
        if block.skew_at:
            _straighten(block, runs[r])
        for k in range(cube(block.values).shape[1]):
            _fill_run(block, runs[r], k)
    return 0.0


@inlined
def _ordinary_slopes(block: Fields, run: np.ndarray, tallies: np.ndarray, settled: Settled, lump: float) -> Term:
    """In one state, the slopes in the location, the spread, the lump and the skew."""
    cells, first, end = matrix(block.cells), np.uint64(run[FIRST_ORDINARY]), np.uint64(run[END_ORDINARY])
    people, in_location, in_spread, in_skew = 0.0, 0.0, 0.0, 0.0
    if block.is_count:
        # A count's slopes are linear in it, so the mean count has the mean slopes.
        total = 0.0
        for e in range(first, end):
            people += tallies[e]
            total += tallies[e] * cells[MIDDLE, e]
        term = distributions.count(total / people if people else 0.0, settled)
        return people * term[1], people * term[2], -people * lump, 0.0
    for e in range(first, end):
        if block.skew_at:
            term = distributions.normal_cell(cells[MIDDLE, e], cells[WIDTH, e], settled)
            in_width = term[3] + 1 / cells[WIDTH, e]
            in_skew += tallies[e] * (in_width * cells[WIDTH_SLOPE, e] - term[1] * cells[MIDDLE_SLOPE, e])
        else:
            term = distributions.normal(cells[MIDDLE, e], settled)
        people += tallies[e]
        in_location += tallies[e] * term[1]
        in_spread += tallies[e] * term[2]
    return in_location, in_spread, -people * lump, in_skew


@helper
def _with_atom(block: Fields, slopes: Term, e: int, tally: float, settled: Settled, lump: float) -> Term:
    _, in_location, in_spread, in_lump = _atom(block, e, settled, lump)
    in_skew = -in_location * matrix(block.cells)[MIDDLE_SLOPE, e]
    return (
        slopes[0] + tally * in_location,
        slopes[1] + tally * in_spread,
        slopes[2] + tally * in_lump,
        slopes[3] + tally * in_skew,
    )


@inlined
def _pull_run(block: Fields, run: np.ndarray, k: int) -> None:
    """Add to `slopes`, and hand the slope in the location to the shifts as well."""
    slopes, line, j = cube(block.slopes), vector(block.line), run[ITEM]
    mean, spread, lump = _of_class(block, k, j)
    first, end = np.uint64(run[FIRST_ORDINARY]), np.uint64(run[END_ORDINARY])
    is_dispersed = block.is_count and block.has_spread
    for s in range(k * block.n_nodes, (k + 1) * block.n_nodes):
        settled, tallies = _settle(block, mean, spread, _shift(block, run, k, s)), _column(cube(block.tallies), s)
        found = _ordinary_slopes(block, run, tallies, settled, lump)
        if run[FIRST] < run[FIRST_ORDINARY]:
            found = _with_atom(block, found, run[FIRST], tallies[run[FIRST]], settled, lump)
        if run[END_ORDINARY] < run[END]:
            found = _with_atom(block, found, run[END_ORDINARY], tallies[end], settled, lump)
        # What a family lacks has a slope of zero.
        slopes[0, k, j] += found[0]
        slopes[block.has_spread, k, j] += found[1]
        slopes[block.lump_at, k, j] += found[2]
        slopes[block.skew_at, k, j] += found[3]
        vector(block.context_slopes)[run[CONTEXT] + k * block.class_stride] += found[0]
        matrix(block.state_slopes)[run[SLOT], s] += found[0]
        if is_dispersed:
            for e in range(first, end):
                line[e] = tallies[e] + (line[e] if s > k * block.n_nodes else 0.0)
    if is_dispersed:
        size, answers, before, risen, in_size = 1 / spread, vector(block.answers), 0.0, 0.0, 0.0
        for e in range(first, end):
            risen += distributions.rise_slope(before, answers[e], size)
            in_size, before = in_size + line[e] * risen, answers[e]
        slopes[1, k, j] -= in_size * size * size


@helper
def _pull(block: Fields) -> None:
    runs = index_matrix(block.runs)
    copy(cube(block.slopes), cube(block.given_slopes))
    for r in range(len(runs)):
        for k in range(cube(block.slopes).shape[1]):
            _pull_run(block, runs[r], k)


@helper
def _prior(link: int, theta: float, first: float, second: float) -> tuple[float, float]:
    """The log density of theta, less its constant, and its slope."""
    if link == SPREAD:
        return first * theta - second * np.exp(theta), first - second * np.exp(theta)
    if link == LOGIT:
        return -abs(theta) - 2 * np.log1p(np.exp(-abs(theta))), -np.tanh(theta / 2)
    return -0.5 * ((theta - first) / second) ** 2, (first - theta) / second**2


@step(RECORD)
def _differentiate(block: Fields) -> float:
    values, slopes, priors = cube(block.values), cube(block.slopes), block.priors
    theta, gradient, links = vector(block.theta), vector(block.gradient), index_vector(block.links)
    weight, log_prior = vector(block.prior_weight)[0], 0.0
    _pull(block)
    for place in range(len(theta)):
        term, slope = _prior(links[place], theta[place], matrix(priors)[0, place], matrix(priors)[1, place])
        log_prior += weight * term
        gradient[place] = weight * slope
    for at in range(values.size):
        place, slope = index_vector(block.places)[at], slopes.flat[at]
        if links[place] == SPREAD:
            slope *= np.exp(2 * theta[place]) * cube(block.units).flat[at] / values.flat[at]
        elif links[place] == LOG and at >= values[0].size:
            slope *= np.exp(theta[place])
        gradient[place] += slope
    return log_prior


@helper
def _count_people(block: Fields, run: np.ndarray) -> None:
    sizes, answers, j = cube(block.sizes), vector(block.answers), run[ITEM]
    for k in range(sizes.shape[1]):
        for s in range(k * block.n_nodes, (k + 1) * block.n_nodes):
            tallies, people, total = _column(cube(block.tallies), s), 0.0, 0.0
            for e in range(np.uint64(run[FIRST]), np.uint64(run[END])):
                people += tallies[e]
                total += tallies[e] * answers[e]
            sizes[PEOPLE, k, j] += people
            sizes[TOTAL, k, j] += total
            sizes[ZEROS, k, j] += tallies[run[FIRST]] if index_vector(block.kinds)[run[FIRST]] == AT_ZERO else 0.0


@helper
def _place(block: Fields, parameter: int, k: int, j: int) -> int:
    _, n_classes, n_items = cube(block.values).shape
    return index_vector(block.places)[(parameter * n_classes + k) * n_items + j]


@helper
def _pool(block: Fields, parameter: int, k: int, j: int, total: float, size: float) -> None:
    place = _place(block, parameter, k, j)
    matrix(block.pooled)[0, place] += total
    matrix(block.pooled)[1, place] += size


@helper
def _pool_location_and_lump(block: Fields, k: int, j: int) -> None:
    """By Fisher's identity, the slopes give the expected totals of the scores that censoring or a lump hides."""
    values, slopes, sizes = cube(block.values), cube(block.slopes), cube(block.sizes)
    (_, spread, lump), mean, people = _of_class(block, k, j), values[0, k, j], sizes[PEOPLE, k, j]
    if not block.is_count:
        size = people - sizes[ZEROS, k, j]
        _pool(block, 0, k, j, size * mean + cube(block.units)[0, k, j] * spread**2 * slopes[0, k, j], size)
    elif block.has_mean_step:
        total = sizes[TOTAL, k, j]
        _pool(block, 0, k, j, total, max(total - slopes[0, k, j] * (1 + spread * mean), 1e-14 * total) / mean)
    if block.lump_at:
        _pool(block, block.lump_at, k, j, people * lump + slopes[block.lump_at, k, j], people)


@helper
def _pool_variance(block: Fields, k: int, j: int) -> None:
    """Around the new mean."""
    pooled, slopes, sizes, place = matrix(block.pooled), cube(block.slopes), cube(block.sizes), _place(block, 0, k, j)
    sd, size, unit = _of_class(block, k, j)[1], sizes[PEOPLE, k, j] - sizes[ZEROS, k, j], cube(block.units)[0, k, j]
    move = (pooled[0, place] / pooled[1, place] - cube(block.values)[0, k, j]) / unit
    scatter = sd**2 * (size + sd * slopes[1, k, j] - 2 * move * slopes[0, k, j]) + size * move**2
    _pool(block, 1, k, j, unit**2 * scatter, size)


@helper
def _variance(block: Fields, k: int, j: int) -> float:
    """A class with hardly an answer to an item has no spread of its own to estimate, and takes that of all."""
    pooled, scatter, size = matrix(block.pooled), 0.0, 0.0
    for other in range(cube(block.values).shape[1]):
        if other == k or pooled[1, _place(block, 1, k, j)] < FEWEST_ANSWERS:
            scatter += pooled[0, _place(block, 1, other, j)]
            size += pooled[1, _place(block, 1, other, j)]
    return scatter / size


@step(RECORD)
def _maximise(block: Fields) -> float:
    """Each parameter is a pooled total over a pooled size. A dispersion or a skew stays at its owner's value."""
    values, pooled, runs = cube(block.values), matrix(block.pooled), index_matrix(block.runs)
    _pull(block)
    fill(cube(block.sizes), 0.0)
    for r in range(len(runs)):
        _count_people(block, runs[r])
    for place in range(pooled.shape[1]):
        pooled[0, place], pooled[1, place] = _NOBODY * values.flat[index_vector(block.owners)[place]], _NOBODY
    for k in range(values.shape[1]):
        for j in range(values.shape[2]):
            _pool_location_and_lump(block, k, j)
    if not block.is_count:
        for k in range(values.shape[1]):
            for j in range(values.shape[2]):
                _pool_variance(block, k, j)
    for at in range(values.size):
        place = index_vector(block.places)[at]
        value, link = pooled[0, place] / pooled[1, place], index_vector(block.links)[place]
        if link == SPREAD:
            k, j = divmod(at - values[0].size, values.shape[2])
            value = np.sqrt(max(_variance(block, k, j), cube(block.offsets).flat[at] ** 2))
        elif link != LINEAR:
            value = min(max(value, TINY_PROBABILITY), 1 - TINY_PROBABILITY if link == LOGIT else np.inf)
        values.flat[at] = value
    return 0.0


STEPS = Steps(_constrain, _prepare, lookup.score, lookup.collect, _differentiate, _maximise)
