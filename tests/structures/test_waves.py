import numpy as np
import pandas as pd
import pytest
from cases import EM, QUICK
from scipy import special
from structured import FIRST, ITEMS, MOVES, WAVES, as_long, covers, in_waves, paths, yes_of

import bayesmix as bm

WIDE, LONG = bm.LTA(3, waves=WAVES), bm.LTA(3, items=ITEMS, person="id", time="wave")


@pytest.fixture(scope="module")
def fit():
    return WIDE.fit(in_waves(), **QUICK)


def test_transitions_and_shares_hold_the_truth_despite_dropout(fit):
    assert list(fit.transitions) == ["step", "from", "to", "estimate", "sd", "lower", "upper"]
    assert covers(fit.transitions, MOVES)
    assert covers(fit.wave_shares, [FIRST, FIRST @ MOVES[0], FIRST @ MOVES[0] @ MOVES[1]])
    assert fit.criteria["n"] == 1200


@pytest.mark.parametrize(
    ("settings", "n_params"),
    [({}, 32), ({"stationary": True}, 26), ({"free": ["b2"]}, 38), ({"free": "all"}, 68)]
    + [({"covariates": "age"}, 46), ({"covariates": "age", "stationary": True}, 34)],
)
def test_the_likelihood_and_memberships_are_those_of_every_path(settings, n_params):
    data = in_waves()
    fit = WIDE.changed(**settings).fit(data, **EM, starts=10)
    first, moves = fit.wave_shares["estimate"][:3], fit.transitions["estimate"].to_numpy().reshape(2, 3, 3)
    if "covariates" in settings:
        design, slopes = np.c_[np.ones(len(data)), data["age"]], np.zeros((2, 3, 3, 2))
        first = special.softmax(design @ np.c_[[0, 0], fit.coefficients["estimate"].to_numpy().reshape(2, 2).T], axis=1)
        slopes[:, ~np.eye(3, dtype=bool)] = fit.transition_effects["estimate"].to_numpy().reshape(2, 6, 2)
        moves = special.softmax(np.einsum("sabp,ip->siab", slopes, design), axis=-1)
    yes = [yes_of(fit, **({"wave": wave} if "free" in settings else {})) for wave in (1, 2, 3)]
    joint = paths(data, first, moves, yes)
    totals = joint.sum(axis=(1, 2, 3))
    assert (fit.criteria["loglik"], fit.criteria["n_params"]) == pytest.approx(
        (np.log(totals).sum(), n_params), abs=1e-6
    )
    by_wave = np.stack([joint.sum(axis=axes) for axes in ((2, 3), (1, 3), (1, 2))], axis=1) / totals[:, None, None]
    np.testing.assert_allclose(fit.predict_proba(data), by_wave.reshape(-1, 3), atol=1e-8)
    assert np.abs(yes[0] - yes[2]).max() < 0.2


@pytest.mark.parametrize(
    "labels",
    [
        (1, 2, 3),
        ("pre", "post", "follow-up"),
        ("T2", "T9", "T10"),
        ("Baseline", "6 months", "12 months"),
        ("day -7", "day 0", "day 3"),
        ("2019-12-01", "2020-01-15", "2020-10-01"),
    ],
)
def test_long_data_give_the_same_fit(fit, labels):
    long = as_long(in_waves(), labels)
    again = LONG.fit(long, **QUICK)
    pd.testing.assert_frame_equal(again.transitions, fit.transitions)
    ours, theirs = again.membership(long), fit.membership(in_waves())
    assert ours.index.names == ["id", "wave"] and ours.loc[0].index.tolist() == list(labels)
    np.testing.assert_array_equal(ours.to_numpy(float), theirs.to_numpy(float))


def test_a_missed_wave_has_a_class_with_more_doubt(fit):
    data, people = in_waves(), fit.membership(in_waves()).xs(2, level="wave")
    missed = data[WAVES[1]].isna().all(axis=1)
    assert (
        people["class"].notna().all()
        and people["probability"][missed].mean() < people["probability"][~missed].mean() - 0.1
    )


def test_counts_weights_and_covariates_reach_every_wave_of_long_data():
    wide = in_waves(300).assign(n=lambda own: 1 + own.index % 3)
    long = as_long(wide).assign(n=lambda own: 1 + own["id"] % 3)
    # A covariate is often typed at one wave only.
    long["age"] = long["age"].where(long["wave"] == long.groupby("id")["wave"].transform("min"))
    counted = LONG.changed(n_classes=2, covariates="age").fit(long, counts="n", **EM, starts=5)
    repeated = WIDE.changed(n_classes=2, covariates="age").fit(wide.loc[wide.index.repeat(wide["n"])], **EM, starts=5)
    pd.testing.assert_series_equal(counted.criteria, repeated.criteria, rtol=1e-6)
    with pytest.raises(bm.DataError, match=r"weight of person \d+ differs between waves"):
        LONG.fit(long, weights="wave", **EM)


def test_missing_codes_reach_every_wave():
    coded = WIDE.changed(missing=[9]).fit(in_waves().fillna(9), **EM, starts=5)
    assert coded.criteria["loglik"] == pytest.approx(WIDE.fit(in_waves(), **EM, starts=5).criteria["loglik"])
    assert coded.predict(in_waves().fillna(9)).equals(coded.predict(in_waves()))


def test_the_check_finds_answers_that_carry_over(fit):
    data = in_waves()
    assert not bm.check(fit, data).has_dependent_pairs
    data = data.assign(e2=data["e2"].mask(data["e2"].notna() & (data.index % 2 == 0), data["e1"]))
    found = bm.check(WIDE.fit(data, **EM, starts=10), data)
    assert found.pairs.loc[0, ["item_a", "item_b"]].tolist() == ["e1", "e2"] and "carry over" in found.problems[0]


def test_invariance_between_waves():
    data = in_waves().assign(c3=lambda own: own["c3"].mask(own["c3"].notna() & (own.index % 3 == 0), 1))
    result = bm.invariance(WIDE.fit(data, **EM, starts=10), data, progress=False)
    assert result.items.query("differs").index.tolist() == ["c1"] and "pooled" not in result.table.index


def test_one_item_needs_three_waves():
    data, waves = in_waves(), [["a1"], ["a2"], ["a3"]]
    assert bm.LTA(2, waves=waves, stationary=True).fit(data, **EM, starts=3).diagnostics.identified
    assert not bm.LTA(2, waves=waves[:2]).fit(data, **EM, starts=3).diagnostics.identified


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda long: pd.concat([long, long.query("id == 17 and wave == 1")]),
            "Person 17 .* more than one row for wave 1",
        ),
        (lambda long: long.assign(id=range(len(long))), "'id' has one row for each"),
        (lambda long: long.assign(id=long["id"].mask(long.index == 5)), "'id' is missing in row 5"),
        (
            lambda long: long.assign(wave=long["wave"].map({1: "spring", 2: "autumn", 3: "winter"})),
            "order of the waves",
        ),
        (
            lambda long: long.assign(wave=long["wave"].map({1: "Dec 98", 2: "Dec 99", 3: "Dec 00"})),
            "order of the waves",
        ),
        (lambda long: long.assign(wave=long["wave"].mask(long.index == 5, 99)), "'wave' holds 99"),
        (lambda long: long.assign(wave=long["wave"].astype(str).mask(long.index == 5, "n/a")), "'n/a', which is no"),
        (lambda long: long.query("wave == 1"), "only the wave 1"),
        (lambda long: long.assign(a=long["a"] + (long["wave"] == 2)), "different answers: 'a' at wave 1 has 0, 1, but"),
    ],
)
def test_bad_long_data_are_named(change, words):
    with pytest.raises(bm.DataError, match=words):
        LONG.fit(change(as_long(in_waves())), **EM)


def test_waves_with_different_items_or_answers_are_named():
    data = in_waves()
    with pytest.raises(bm.DataError, match="different items: wave 1 has 6 .* wave 2 has 5"):
        bm.LTA(2, waves=[WAVES[0], WAVES[1][:5]])
    with pytest.raises(bm.DataError, match="column 'b1' has 0, 1, but column 'b2' has 'no', 'yes'"):
        WIDE.fit(data.assign(b2=data["b2"].map({0: "no", 1: "yes"})), **EM)
    ended = data.assign(a3=data["a3"] * 0)
    with pytest.raises(bm.DataError, match=r"column 'a3' has 0, .* keep=\[1\]"):
        WIDE.fit(ended, **EM)
    assert WIDE.changed(keep=[1]).fit(ended, **EM, starts=2).criteria["n"] == 1200
    unasked = WIDE.fit(data.assign(f3=np.nan), **EM, starts=2)
    assert "nobody answered 'f1' at wave 3" in str(unasked.data_summary.sentences)


def test_analyses_of_one_class_a_person_say_why_not(fit):
    with pytest.raises(ValueError, match="one class for each person"):
        bm.agreement({"lta": fit, "again": fit}, in_waves())


def test_a_failed_model_does_not_put_an_id_in_the_table():
    long = as_long(in_waves(300)).assign(id=lambda own: "person-" + own["id"].astype(str))
    result = bm.compare([bm.LCA(2, ITEMS), LONG], long, weights="wave", **EM, starts=2)
    assert "Someone's weight differs" in result.table.at[1, "problems"] and "person-" not in result.table.to_csv()


def test_columns_in_another_order_are_paired_by_name_for_a_pattern_and_noted_for_a_list():
    from bayesmix.cli.plan import Plan

    shuffled = WAVES[1][::-1]
    data = in_waves()[[*WAVES[0], *shuffled]]
    (model,) = Plan({"file": ""}, {"kind": "lta", "n_classes": 2, "waves": ["?1", "?2"]}).models(data)
    assert model.waves == (tuple(WAVES[0]), tuple(WAVES[1]))
    assert "another order" in str(bm.LTA(2, waves=[WAVES[0], shuffled]).prepare(data).summary.notes)
    with pytest.raises(bm.DataError, match="holds 9.* stands for all of 'a1', 'a2'"):
        model.prepare(data.assign(a2=data["a2"].fillna(9)))


def test_infinity_is_no_wave():
    data = pd.DataFrame({"id": [1, 1, 2, 2], "wave": [1, 2, 1, np.inf], "a": [0, 1, 1, 0]})
    with pytest.raises(bm.DataError, match="'wave' holds infinity"):
        bm.LTA(1, ["a"], person="id", time="wave").fit(data)
