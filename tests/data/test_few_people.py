"""What a fit keeps of its data rests on five people, however many rows each of them has."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from cases import EM

import bayesmix as bm
from bayesmix.data.formulas.design import Design

N, WAVES = 60, 5
SPLINE = "bs(income, df=5)"


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    person, wave = np.divmod(np.arange(N * WAVES), WAVES)
    a, b = rng.normal(size=(2, N * WAVES))
    return pd.DataFrame({"id": person, "wave": wave, "a": a, "b": b, "sex": np.where(person % 2, "f", "m")})


def as_wide(panel):
    return panel.pivot(index="id", columns="wave", values="a").add_prefix("a")


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("kind", ["transitions", "growth"])
def test_one_person_at_five_waves_makes_no_floor(panel, kind, is_wide, tmp_path):
    panel.loc[panel["id"] == 0, "a"] = -3.25
    panel.loc[(panel["id"] > N - 6) & (panel["wave"] == panel["id"] % WAVES), "a"] = 3.5
    data, long = as_wide(panel) if is_wide else panel, {"person": "id", "time": "wave"}
    if kind == "growth":
        model = bm.Growth(1, list(data), times=range(WAVES)) if is_wide else bm.Growth(1, "a", **long)
    elif is_wide:
        model = bm.LTA(1, waves=[[name] for name in data], continuous=True)
    else:
        model = bm.LTA(1, ["a"], continuous=True, **long)
    model.fit(data, **EM).save(tmp_path / "fit.nc")
    (item,) = bm.load(tmp_path / "fit.nc").mixture.codebook.continuous
    assert (item.floor, item.ceiling) == (None, 3.5)


def test_a_free_item_needs_five_people_in_a_group_not_five_answers(panel):
    panel.loc[(panel["sex"] == "f") & (panel["id"] != 1), "b"] = np.nan
    model = bm.LTA(2, ["a", "b"], person="id", time="wave", continuous=True, groups="sex", free="b", free_by="group")
    with pytest.raises(bm.DataError, match="Fewer than 5 people answered 'b' in group 'f'"):
        model.prepare(panel)


@pytest.mark.parametrize("is_wide", [False, True])
def test_a_residual_sd_by_wave_needs_five_people_at_each(panel, is_wide):
    def prepare(n_at_last):
        data = panel[(panel["wave"] < WAVES - 1) | (panel["id"] < n_at_last)]
        if is_wide:
            return bm.Growth(1, list(as_wide(data)), times=range(WAVES), residual="wave").prepare(as_wide(data))
        return bm.Growth(1, "a", person="id", time="wave", residual="wave").prepare(data)

    assert prepare(5).mixture.codebook.visits.waves == tuple(range(WAVES))
    with pytest.raises(bm.DataError, match="Fewer than 5 people have an answer at time 4,"):
        prepare(4)


def test_a_curve_ends_short_of_the_oldest_people_and_at_nobody_s_age(panel):
    starts = np.random.default_rng(1).uniform(10, 14, N)
    starts[0] = 40.123
    panel["age"] = starts[panel["id"]] + panel["wave"]
    visits = bm.Growth(1, "a", person="id", time="age").prepare(panel).mixture.codebook.visits
    assert visits.span == pytest.approx((np.sort(starts)[4], np.sort(starts)[-5] + WAVES - 1), abs=0.05)
    assert not panel["age"].isin([*visits.span, *visits.usual]).any()


def test_a_spline_ends_at_nobody_s_income():
    data = pd.DataFrame({"income": np.random.default_rng(0).lognormal(10, 1, 200).round()})
    (state,) = Design.learn(SPLINE, data).transforms.values()
    assert state["knots"][0] < data["income"].min() and state["knots"][-1] > data["income"].max()
    ours, usual = Design.learn(SPLINE, data).matrix(data), np.asarray(formulaic.model_matrix(SPLINE, data))
    np.testing.assert_allclose(ours @ np.linalg.lstsq(ours, usual)[0], usual, atol=1e-8)
