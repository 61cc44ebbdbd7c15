import dataclasses
import pickle
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from cases import with_gaps

import bayesmix as bm
from bayesmix import progress
from bayesmix.engines.kernel import useful_workers
from bayesmix.selection.comparing import effort, export
from bayesmix.selection.comparing.table import best_rows
from bayesmix.tasks import Abandoned, current_task, run_tasks, spare_cores, stop_if_abandoned

QUIET = {"seed": 3, "progress": False}


@pytest.fixture(scope="module")
def answers():
    chances = np.array([[0.85] * 8, [0.15] * 8, [0.85] * 4 + [0.15] * 4])
    return bm.simulate.latent_classes(500, [0.5, 0.3, 0.2], chances, seed=1)


@pytest.fixture(scope="module")
def scores():
    return bm.simulate.latent_profiles(200, [0.6, 0.4], [[0, 0, 0], [3, -3, 3]], seed=1)


@pytest.fixture
def runs(monkeypatch):
    """The models that are sampled on being taken."""
    taken, estimate = [], effort.estimate
    monkeypatch.setattr(effort, "estimate", lambda *a, **k: taken.append(a[0].model.label) or estimate(*a, **k))
    return taken


def test_a_model_far_behind_is_sampled_in_full_when_taken(answers, runs, tmp_path):
    result = bm.compare(bm.LCA.grid(3), answers, **QUIET)
    assert result.table["loo_method"].tolist() == ["short run", "short run", "full run"]
    assert "short run" in repr(result) and "short run" in result.to_latex()
    bm.report(result, tmp_path / "report.html")
    assert result.best.diagnostics.ess_bulk > 400 and not runs
    taken = result.fits[1]
    assert result.fits[1] is taken and runs == ["LCA(2)"]
    alone = bm.LCA(2).fit(answers, **QUIET)
    assert taken.method == "nuts" and taken.diagnostics.converged
    assert taken.profiles.equals(alone.profiles)
    assert result.table.at[1, "loo"] == pytest.approx(alone.criteria["loo"], abs=1.5)
    assert result.picks["loo"] == "LCA(3)"


def test_the_picks_are_those_of_full_runs():
    data = bm.datasets.load("gss82")
    gaps = []
    # A run's stacking weights have a Monte Carlo SD of 0.03, so only their mean over seeds can be held to 0.05.
    for seed in range(6):
        spared = bm.compare(bm.LCA.grid(4), data, seed=seed, progress=False)
        # With the default step size a chain of LCA(4) sometimes sticks, and a run of a set length is not repeated.
        full = bm.compare(bm.LCA.grid(4), data, draws=1000, target_accept=0.95, seed=seed, progress=False)
        assert spared.best.label == "LCA(3)" and spared.picks.equals(full.picks)
        assert spared.picks[["loo", "waic", "stacking"]].tolist() == ["LCA(4)"] * 3
        assert spared.table["loo_method"].tolist() == ["short run", "short run", "full run", "full run"]
        gaps.append(spared.table["stacking"] - full.table["stacking"])
    np.testing.assert_allclose(np.mean(gaps, axis=0), 0, atol=0.05)


def test_a_waic_that_has_broken_down_chooses_nothing(answers):
    table = bm.compare(bm.LCA.grid(3)[1:], answers, "gibbs", draws=300, **QUIET).table
    table.loc[0, "waic"] = table.at[1, "waic"] - 1
    assert table.at[0, "ess"] > 100 and best_rows(table)["waic"] == 1
    assert "broken down" in export.enumeration(table).notes[0]
    table.loc[0, "loo"] = table.at[0, "waic"] + 5
    assert best_rows(table)["waic"] == 0


def test_a_class_dissolves_if_the_posterior_shrinks_it_but_not_for_being_small():
    chances = np.random.default_rng(1).dirichlet([5, 5, 5], (2, 30))
    spare = bm.LCA(3).fit(bm.simulate.latent_classes(600, [0.6, 0.4], chances, seed=1), "gibbs", draws=300, **QUIET)
    rare = bm.simulate.latent_classes(200, [0.97, 0.03], np.array([[0.1] * 12, [0.9] * 12]), seed=1)
    small = bm.LCA(2).fit(rare, "gibbs", draws=300, **QUIET)
    unflagged = dataclasses.replace(spare, diagnostics=dataclasses.replace(spare.diagnostics, flags={}))
    assert effort.dissolves_a_class(unflagged)
    assert small.shares["lower"].min() * 200 < 5 and not effort.dissolves_a_class(small)


def test_a_search_and_its_errors_on_several_cores_equal_those_on_one():
    data = with_gaps(bm.simulate.latent_profiles(300, [0.6, 0.4], [[0] * 6, [2] * 6], seed=1), 0.2)
    one, three = (bm.LPA(2, covariance="full-varying").fit(data, "em", starts=6, n_jobs=n, **QUIET) for n in (1, 3))
    assert useful_workers(one.mixture, one.patterns(data).rows, 3) == 3
    assert one.profiles.equals(three.profiles) and one.has_intervals


def test_item_selection_on_several_cores_equals_that_on_one():
    chances = np.random.default_rng(0).dirichlet([5, 5, 5], (4, 22))
    chances[:, 14:] = 1 / 3
    data = bm.simulate.latent_classes(1500, [0.4, 0.3, 0.2, 0.1], chances, seed=0)
    one, three = (bm.LCA(5, select_items=True).fit(data, "em", starts=30, n_jobs=n, **QUIET) for n in (1, 3))
    assert useful_workers(one.mixture.with_common(()), one.patterns(data).rows, 3) == 3
    assert one.profiles.equals(three.profiles) and one.diagnostics.n_at_best == three.diagnostics.n_at_best


def test_short_runs_of_profiles_give_nearly_the_full_loo(scores):
    grid = bm.LPA.grid(2, covariance=["diagonal-equal", "full-varying"])
    spared, full = bm.compare(grid, scores, **QUIET), bm.compare(grid, scores, draws=500, **QUIET)
    assert "short run" in set(spared.table["loo_method"]) and set(full.table["loo_method"]) == {"full run"}
    assert {fit.draws.params.batch for fit in full.fits} == {(4, 500)}
    np.testing.assert_allclose(spared.table["loo"], full.table["loo"], atol=2.5)
    assert spared.best.label == full.best.label


def test_saved_and_pickled_comparisons_have_full_fits_and_no_rows(answers, tmp_path):
    result = bm.compare(bm.LCA.grid(3)[1:], answers, **QUIET)
    result.save(tmp_path / "all.nc")
    for copy in (bm.load(tmp_path / "all.nc"), pickle.loads(pickle.dumps(result))):
        assert [fit.draws.params.batch for fit in copy.fits] == [(4, 1000)] * 2
    assert b"Sample" not in pickle.dumps(result)


def test_a_comparison_is_saved_without_sampling_if_asked(answers, runs, tmp_path):
    result = bm.compare(bm.LCA.grid(3), answers, **QUIET)
    result.save(tmp_path / "quick.nc", sample_rest=False)
    loaded = bm.load(tmp_path / "quick.nc")
    assert not runs and loaded.table.equals(result.table) and loaded.best.shares.equals(result.best.shares)
    with pytest.raises(LookupError, match="had only a short run"):
        loaded[2]
    assert "LCA(2)" in bm.report(loaded, tmp_path / "page.html", data=answers).read_text("utf-8")


def test_saving_samples_no_model_that_has_a_tiny_class(runs, tmp_path):
    result = bm.compare(bm.LCA.grid(6), bm.datasets.load("carcinoma"), **QUIET)
    result.save(tmp_path / "all.nc")
    loaded = bm.load(tmp_path / "all.nc")
    assert "LCA(2)" in runs and "LCA(6)" not in runs
    assert loaded.table.equals(result.table) and loaded[2].diagnostics.converged
    with pytest.raises(LookupError, match="fewer than five people"):
        loaded[6]


def test_short_runs_on_spare_cores_change_nothing(scores):
    one, three = (bm.compare(bm.LPA.grid(3), scores, n_jobs=n, **QUIET) for n in (1, 3))
    assert one.table.equals(three.table) and one.reason == three.reason


def test_spare_cores_give_what_they_finish_and_drop_the_rest():
    second_has_begun = threading.Event()

    def work(task):
        while task > 1:
            second_has_begun.set()
            stop_if_abandoned()
        return task

    with spare_cores(n_jobs=2) as begin:
        first, *rest = (begin(work, task) for task in (1, 2, 3))
        assert second_has_begun.wait(60)
    assert first.result() == 1 and all(isinstance(run.exception(), Abandoned) for run in rest)


def test_the_maximum_likelihood_table_comes_before_sampling(answers, capsys, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("bayesmix.inference.posterior.run_chains", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bm.compare(bm.LCA.grid(2), answers, seed=1)
    said = capsys.readouterr().err
    assert "By maximum likelihood" in said and f"{bm.LCA(2).fit(answers, 'em', seed=1).criteria['bic']:.1f}" in said


@pytest.mark.swallows("RuntimeError")
def test_a_failure_of_every_sampler_is_raised(answers, monkeypatch):
    def fail(*_):
        raise RuntimeError("no sampler")

    monkeypatch.setattr("bayesmix.inference.posterior.run_chains", fail)
    with pytest.raises(RuntimeError, match="no sampler"):
        bm.compare(bm.LCA.grid(2), answers, **QUIET)


def test_a_bar_moves_within_a_task():
    def work(_):
        current_task().advance(0.5)
        return current_task()._bar.n

    assert list(run_tasks(work, range(2), n_jobs=1, label="Working")) == [0.5, 1.5]


def test_a_silent_wait_shows_the_time_unless_progress_is_off(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_LONGEST_SILENCE", 0)
    monkeypatch.setattr(progress, "_SECONDS_A_LOOK", 0.001)
    with progress.showing_progress(False):
        time.sleep(0.05)
    assert capsys.readouterr().err == ""
    said = ""
    with progress.showing_progress(True), progress.showing_progress(True):
        for _ in range(6000):
            if "Working [00:0" in (said := said + capsys.readouterr().err):
                break
            time.sleep(0.01)
    assert "Working [00:0" in said and capsys.readouterr().err.endswith(" " * 16 + "\r")


def test_sampling_imports_neither_arviz_nor_matplotlib():
    script = (
        "import sys, bayesmix as bm; bm.LCA(2).fit(bm.datasets.load('values'), draws=50, seed=1);"
        "assert not {'arviz', 'matplotlib', 'pymc'} & set(sys.modules); import nutpie; print(nutpie.sample.__name__)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "sample\n"
