"""Planning a sample's size, against what theory says of clear and of absent classes."""

import time

import numpy as np
import pandas as pd
import pytest
from combined import case
from scipy import stats

import bayesmix as bm
from bayesmix import progress
from bayesmix.cli import main
from bayesmix.simulate import planning

ALONE = {"n_jobs": 1, "progress": False}
CLEAR = {"shares": [0.7, 0.3], "probabilities": [[0.9] * 7, [0.1] * 7]}


def test_clear_classes_have_the_accuracy_and_the_intervals_of_theory():
    table = bm.power(**CLEAR, sizes=[150, 600], datasets=3, rule="bic", **ALONE).table
    assert table["n"].tolist() == [150, 600] and (table["right"] == 1).all() and (table["right_se"] > 0.1).all()
    np.testing.assert_allclose(table["accuracy"], stats.binom.cdf(3, 7, 0.1), atol=0.01)
    np.testing.assert_allclose(table["share_width"], 2 * 1.96 * np.sqrt(0.21 / table["n"]), rtol=0.1)


def test_classes_that_hardly_differ_are_not_found():
    row = bm.power(shares=[0.5, 0.5], means=[[0, 0], [0.2, 0.2]], sizes=[100], datasets=2, **ALONE).table.iloc[0]
    assert row["too_few"] == row["one_population"] == 1 and row["accuracy"] < 0.65 and row["share_width"] > 0.5


def test_a_refused_data_set_counts_against_its_size():
    result = bm.power(shares=[0.5, 0.5], probabilities=[[0.9, 0.9, 0], [0.1, 0.1, 0]], sizes=[50], datasets=2, **ALONE)
    assert result.table.loc[0, ["right", "failed"]].tolist() == [0, 1] and "item_3" in repr(result)


def test_a_fits_schools_waves_and_covariates_are_resampled():
    model, data, _ = case("schools+waves+covariates", 12, 10, 2)
    fit = model.fit(data, "em", starts=3, seed=1, **ALONE)
    simulated = planning._from_fit(fit, data, 200, seed=1)
    assert simulated["id"].nunique() == 200 and (simulated.groupby("school").size() == 20).all()
    assert set(simulated["age"]) <= set(data["age"])
    truth = simulated.set_index(["id", "wave"])["true_class"]
    assert planning._accuracy(fit, simulated) == pytest.approx((fit.predict(simulated)[truth.index] == truth).mean())


def test_the_command_resumes_from_its_folder(tmp_path, monkeypatch):
    data = bm.simulate.latent_classes(500, **CLEAR, seed=1)
    bm.LCA(2).fit(data, "em", seed=1, starts=3).save(tmp_path / "fit.nc")
    command = ["power", str(tmp_path / "fit.nc"), "--sizes", "100", "--rule", "bic", "--jobs", "1"]
    command += ["--out", str(tmp_path / "out"), "--datasets"]
    assert main([*command, "1"]) == 0
    compare, calls = planning.compare, []
    monkeypatch.setattr(planning, "compare", lambda *given, **options: calls.append(1) or compare(*given, **options))
    assert main([*command, "2"]) == 0 and len(calls) == 1
    table = pd.read_csv(tmp_path / "out" / "power.csv")
    assert table.loc[0, ["datasets", "right"]].tolist() == [2, 1] and (tmp_path / "out" / "power.png").exists()


@pytest.mark.parametrize("is_resampled", [False, True])
def test_people_with_a_row_for_each_visit_are_simulated_and_scored_whole(is_resampled):
    data = bm.simulate.trajectories(60, [0.6, 0.4], [[10, 0], [20, 2]], times=range(3), seed=1)
    running = {"n_jobs": 1, "progress": False}
    fit = bm.Growth(2, "score", person="person", time="time").fit(data, "em", seed=1, starts=5, **running)
    like = data.sample(frac=1, random_state=0) if is_resampled else None
    result = bm.power(fit.at_level(0.5), [100], 1, like=like, max_classes=2, rule="bic", method="em", **running)
    assert result.rows["accuracy"].tolist() == [1.0] and "50% intervals" in result.sections()[0]
    assert result.rows["share_width"][0] == pytest.approx(2 * 0.674 * (0.6 * 0.4 / 100) ** 0.5, rel=0.1)


def test_the_time_is_shown_while_one_data_set_is_analysed(monkeypatch, capsys):
    def trial(*_):
        deadline = time.monotonic() + 30
        while "Working [" not in capsys.readouterr().err and time.monotonic() < deadline:
            time.sleep(0.01)
        return [{"was_shown": time.monotonic() < deadline}]

    monkeypatch.setattr(progress, "_LONGEST_SILENCE", 0)
    monkeypatch.setattr(planning, "_trial", trial)
    assert bm.power(**CLEAR, sizes=[50], datasets=1, n_jobs=1).rows["was_shown"].all()
