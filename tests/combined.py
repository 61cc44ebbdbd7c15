"""Tiny data for every combination of structures, and their likelihood as a plain sum over all paths."""

import itertools

import numpy as np
import pandas as pd
from scipy import special

import bayesmix as bm

PARTS = ("groups", "schools", "waves", "covariates", "known", "weights")
COMBINATIONS = [
    "+".join(chosen) or "plain" for size in range(len(PARTS) + 1) for chosen in itertools.combinations(PARTS, size)
]
ITEMS = list("abcde")
_FIRST_TABLES = ("first_share", "group_composition", "composition", "group_share", "share")
# Further options, each with the combination that it is added to.
FURTHER = {
    "upper covariates": ("schools", {"upper_covariates": "private"}),
    "five upper classes": ("schools+weights", {"upper_classes": 5, "upper_covariates": "private"}),
    "slopes by group": ("groups+covariates", {"slopes_by": "group"}),
    "slopes by upper class": ("groups+schools+covariates", {"slopes_by": "upper_class"}),
    "slopes by step": ("waves+covariates", {"slopes_by": "step"}),
    "stationary slopes by group": ("groups+waves+covariates", {"slopes_by": "group", "stationary": True}),
    "stayers": ("waves", {"stayers": True, "stationary": True}),
    "forbidden": ("groups+waves", {"n_classes": 3, "forbidden": [(2, 1), (3, 1), (3, 2)]}),
    "forbidden logits": ("waves+covariates", {"n_classes": 3, "forbidden": [(2, 1), (3, 1), (3, 2)]}),
    "forbidden common slopes": ("waves+covariates", {"n_classes": 3, "forbidden": [(2, 1)], "slopes_by": "step"}),
    "everything": (
        "groups+schools+waves+covariates+weights",
        {"stayers": True, "forbidden": [(2, 1)], "upper_covariates": "private", "slopes_by": ["group", "origin"]},
    ),
}


def people(n_schools, size, n_waves, seed=0):
    """A long table from two classes, in which every column matters. Schools lie in PSUs, and those in strata."""
    rng, n = np.random.default_rng(seed), n_schools * size
    school = np.arange(n) // size
    private = np.arange(n_schools) % 2
    upper = (rng.random(n_schools) < 0.3 + 0.4 * private)[school]
    table = pd.DataFrame({"id": range(n), "school": school, "private": private[school], "sex": rng.permutation(n) % 2})
    table = table.assign(w=rng.uniform(0.5, 2, n), psu=school // 2 + 1, stratum=school // 2 % 2 + 1)
    waves, second = [], None
    for wave in range(1, n_waves + 1):
        age = rng.normal(size=n).round(2)
        pull = -1.6 + 2.2 * upper + 0.5 * table["sex"] + 0.6 * age + (0 if second is None else 2.0 * second - 1)
        second = rng.random(n) < special.expit(pull)
        answers = pd.DataFrame(rng.random((n, 5)) < np.where(second, 0.85, 0.15)[:, None], columns=ITEMS) * 1.0
        answers = answers.mask(rng.random((n, 5)) < [0, 0.1, 0.1, 0.1, 0.1])
        known = (second + 1.0).where(rng.random(n) < 0.2)
        waves.append(pd.concat([table, answers], axis=1).assign(wave=wave, age=age, known=known))
    return pd.concat(waves, ignore_index=True).sample(frac=1, random_state=0)


def case(name, n_schools=5, size=3, n_waves=3):
    """The model, its data, and the keywords of `fit`."""
    combination, further = FURTHER.get(name, (name, {}))
    options = {
        "groups": {"groups": "sex"},
        "schools": {"nested_in": "school"},
        "waves": {"person": "id", "time": "wave"},
        "covariates": {"covariates": "age"},
        "known": {"known": "known"},
    }
    parts = combination.split("+")
    settings = {"n_classes": 2} | {key: value for part in parts for key, value in options.get(part, {}).items()}
    model = (bm.LTA if "waves" in parts else bm.LCA)(items=ITEMS, **settings | further)
    data = people(n_schools, size, n_waves if "waves" in parts else 1)
    return model, data, {"weights": "w"} if "weights" in parts else {}


def _chance(variables, table, coefficient, place, state, row, column, banned=()):
    """P(state | the parents in `place`), from the table or else from the coefficients of an intercept and a column."""
    dims, values = variables.get(coefficient) or variables[table]
    values = values[tuple(place[dim] for dim in dims[: -2 if coefficient in variables else -1])]
    if coefficient not in variables:
        return values[state]
    odds = np.exp(values @ [1, row[column]]) * [other not in banned for other in range(len(values))]
    return odds[state] / odds.sum()


def _person(model, variables, rows, upper, grid):
    """The joint probability of a person's answers and each path, summed over their mobility and their trait."""
    k, n_waves = model.n_classes, len(rows)
    shifts = grid.nodes @ variables["loading"][1].T if grid else np.zeros((1, 1))
    # Classes x items x the trait's nodes.
    yes = special.expit(special.logit(variables["probability"][1][:, 1::2, None]) + shifts.T)
    first = next(name for name in _FIRST_TABLES if name in variables)
    joint = np.zeros((k,) * n_waves)
    for mobility, path in itertools.product(range(1 + getattr(model, "stayers", 0)), np.ndindex(joint.shape)):
        place = {"group": rows[0]["sex"], "upper_class": upper, "mobility": mobility}
        chance = _chance(variables, first, "coefficient", place, path[0], rows[0], "age")
        if getattr(model, "stayers", False):
            table = "mobility_table" if "mobility_table" in variables else "mobility_share"
            chance *= _chance(variables, table, None, place, mobility, None, None)
        for step, (origin, target) in enumerate(itertools.pairwise(path)):
            banned = [b - 1 for a, b in model.forbidden if a - 1 == origin]
            at = place | {"step": step, "latent_class": origin}
            moving = _chance(
                variables, "transition", "transition_coefficient", at, target, rows[step + 1], "age", banned
            )
            chance *= origin == target if mobility else moving
        for row, state in zip(rows, path):
            answered = [p if row[j] == 1 else 1 - p for j, p in zip(ITEMS, yes[state]) if not np.isnan(row[j])]
            chance = chance * np.prod(answered, axis=0)
            chance *= not model.known or np.isnan(row["known"]) or row["known"] == state + 1
        joint[path] += chance @ grid.weights if grid else chance.item()
    return joint


def summed_over_paths(model, variables, data, weights=None, grid=None):
    """The log-likelihood, and people x waves x classes of memberships by ID. `variables` is `mixture.reported`."""
    data = data.assign(w=data[weights] / data[weights].mean() if weights else 1.0).sort_values(["id", "wave"])
    total, memberships = 0.0, []
    for _, unit in data.groupby("school" if model.nested_in else "id"):
        members = [rows.to_dict("records") for _, rows in unit.groupby("id")]
        uppers = range(model.upper_classes or 1)
        joints = [[_person(model, variables, rows, upper, grid) for rows in members] for upper in uppers]
        powers = [rows[0]["w"] / unit["w"].mean() for rows in members]
        chances = np.array([np.prod([joint.sum() ** p for joint, p in zip(each, powers)]) for each in joints])
        if model.nested_in:
            first = members[0][0]
            chances *= [_chance(variables, "upper_share", "upper_coefficient", {}, w, first, "private") for w in uppers]
        total += unit["w"].mean() * np.log(chances.sum())
        for at in range(len(members)):
            paths = sum(chance * each[at] / each[at].sum() for chance, each in zip(chances / chances.sum(), joints))
            memberships.append([np.moveaxis(paths, t, 0).reshape(len(paths), -1).sum(1) for t in range(paths.ndim)])
    return total, np.array(memberships)
