"""Only models of the same people and answers are ranked, and only the fitted table is taken for it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import EM

import bayesmix as bm

SAVED = Path(__file__).parents[1] / "results"
PEOPLE = pd.read_csv(SAVED / "version2/people.csv")
ITEMS, SCORES = [*"abcde", "rating"], ["x", "y"]
QUICKLY = EM | {"starts": 5}


def digest(model, data=PEOPLE, **sources):
    return model.prepare(data, **sources).summary.digest


def test_a_digest_does_not_depend_on_how_the_answers_are_read():
    models = [
        bm.LCA(2, ITEMS[::-1]),
        bm.LCA(3, ITEMS, ordinal=True),
        bm.LCA(2, ITEMS, groups="sex", free=["a"]),
        bm.LCA(2, ITEMS, covariates="age", direct={"a": "age"}),
        bm.LCA(2, ITEMS, nested_in="school"),
        bm.Mixed(2, ITEMS[:5], poisson=["rating"]),
        bm.Mixed(2, ITEMS[:5], ["rating"]),
    ]
    assert set(map(digest, models)) == {digest(bm.LCA(2, ITEMS))}


@pytest.mark.parametrize("model", [bm.Mixed(2, ITEMS, SCORES), bm.LTA(2, waves=[["a", "b"], ["a2", "b2"]])], ids=str)
def test_a_digest_follows_the_people_and_not_their_order(model):
    weighted = PEOPLE.assign(weight=np.random.default_rng(1).lognormal(size=len(PEOPLE)))
    assert digest(model, weighted, weights="weight") == digest(model, weighted[::-1], weights="weight") != digest(model)
    assert digest(model, counts="weight") == digest(model, PEOPLE.loc[PEOPLE.index.repeat(PEOPLE["weight"])])
    others = [PEOPLE[1:], PEOPLE.assign(a=np.roll(PEOPLE["a"], 1)), PEOPLE.rename(columns={"a": "b", "b": "a"})]
    assert len({digest(model, data) for data in (PEOPLE, *others)}) == 4


@pytest.mark.parametrize("model", [bm.LCA(2, ITEMS), bm.LTA(2, waves=[["a", "b"], ["a2", "b2"]])], ids=str)
def test_a_digest_follows_the_strata_and_psus_and_not_their_names(model):
    data, design = (
        PEOPLE.assign(stratum=PEOPLE.index // 100, psu=PEOPLE.index // 10),
        {"strata": "stratum", "psu": "psu"},
    )
    renamed = data.assign(stratum=7 - data["stratum"], psu=(data["psu"] * 7) % 31)[::-1]
    assert digest(model, data, **design) == digest(model, renamed, **design)
    others = [data, data.assign(psu=(data.index + 1) // 10), data.assign(stratum=data["psu"] % 3)]
    digests = {digest(model, table, **design) for table in others}
    digests |= {digest(model, table, strata="stratum") for table in others[::2]}
    assert len(digests | {digest(model, data)}) == 6


def test_models_of_as_many_other_people_or_other_answers_are_not_ranked():
    gaps = PEOPLE.assign(age=PEOPLE["age"].mask(PEOPLE.index < 20), sex=PEOPLE["sex"].mask(PEOPLE.index >= 280))
    coded = PEOPLE.assign(rating=PEOPLE["rating"].mask(PEOPLE.index % 10 == 0, 9))
    for data, first, second in (
        (gaps, {"covariates": "age"}, {"groups": "sex"}),
        (coded, {"keep": [9]}, {"missing": [9]}),
    ):
        table = bm.compare([bm.LCA(2, ITEMS, **first), bm.LCA(2, ITEMS, **second)], data, **QUICKLY).table
        assert table["n"].nunique() == 1 and table["eligible"].tolist() == [True, False]
        assert "other people, answers" in table.at[1, "problems"]
    alike = [bm.LCA(2, ITEMS, covariates="age"), bm.LCA(2, ITEMS, groups="sex", free=["a"])]
    assert bm.compare(alike, PEOPLE, **QUICKLY).table["eligible"].all()


@pytest.mark.parametrize("is_old", [False, True])
def test_only_the_fitted_table_is_taken_as_data(is_old, tmp_path):
    if is_old:
        result = bm.load(SAVED / "version2/comparison.nc")
    else:
        result = bm.compare(bm.LCA.grid(2, ITEMS), PEOPLE, **QUICKLY)
    assert (result.best.data_summary.digest is None) == is_old
    uses = [
        lambda data: result.choose(1, data=data),
        lambda data: bm.tables(result, data=data),
        lambda data: bm.tables(result.best, data=data),
        lambda data: bm.report(result, tmp_path / "paper.docx", data=data),
    ]
    for use in uses:
        for other in (PEOPLE.head(40), PEOPLE.assign(a=np.roll(PEOPLE["a"], 1))):
            with pytest.raises(bm.DataError, match="not the table that LCA"):
                use(other)
    assert result.choose(1, data=PEOPLE[::-1].assign(more=1)).check.n_checked == 300


@pytest.mark.parametrize("name", ["groups", "schools", "waves_covariates", "covariates", "survey_em"])
def test_other_groups_schools_covariates_or_weights_are_another_table(name):
    fit, rng = bm.load(SAVED / f"version2/{name}.nc"), np.random.default_rng(1)
    bm.tables(fit, data=PEOPLE[::-1])
    shuffled = {column: rng.permutation(PEOPLE[column]) for column in ("sex", "school", "age", "weight")}
    with pytest.raises(bm.DataError, match="not the table"):
        bm.tables(fit, data=PEOPLE.assign(**shuffled))
