import io
import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.path import Path
from numpy.testing import assert_allclose

import bayesmix as bm
from bayesmix.plot.text import plain

pytestmark = pytest.mark.filterwarnings("error")
QUICK = {"seed": 1, "n_jobs": 1, "progress": False}


def color(position):
    return bm.plot.class_style(position)["color"]


def dots(ax):
    return [line for line in ax.lines if line.get_linestyle() == "None"]


def intervals(ax, axis):
    return np.concatenate([np.array(lines.get_segments())[..., axis] for lines in ax.collections])


def texts(labels):
    return [label.get_text() for label in labels]


def rendered(axes):
    """The figure's SVG, in which text that was parsed as mathematics is split into letters."""
    drawing = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        np.ravel(axes)[0].figure.savefig(drawing, format="svg")
    return drawing.getvalue()


@pytest.fixture(scope="module")
def regression(fit, survey):
    return bm.covariates(fit, survey, "age + school", reference="$a$", **QUICK)


def test_profiles_show_the_table(fit):
    ax = bm.plot.profiles(fit)
    table = fit.profiles.query("parameter == 1")
    assert_allclose(np.concatenate([line.get_ydata() for line in dots(ax)]), table["estimate"])
    assert_allclose(intervals(ax, 1), table[["lower", "upper"]])
    assert f"_first ({fit.shares['estimate'].iloc[0]:.0%})" in texts(ax.get_legend().get_texts())
    assert all(f">{item}<" in rendered(ax) for item in fit.model.items[:3])


def test_mixed_items_take_two_panels_and_em_has_intervals_off_the_boundary(iris, by_em):
    fit = by_em(bm.Mixed(2, categorical=["species"], continuous=["petal_length", "petal_width"]), iris)
    upper, lower = bm.plot.profiles(fit)
    for ax, query in ((upper, "item == 'species'"), (lower, "parameter == 'mean'")):
        shown = np.concatenate([line.get_ydata() for line in dots(ax)])
        assert_allclose(shown, fit.profiles.query(query)["estimate"])
        drawn = sum(len(segment) > 0 for lines in ax.collections for segment in lines.get_segments())
        assert drawn == (~fit.profiles.query(query)["boundary"]).sum()
    with pytest.raises(ValueError, match="2 panels"):
        bm.plot.profiles(fit, ax=pyplot.subplots()[1])


def test_unlike_units_are_standardised(iris, by_em):
    data = iris[["petal_length"]].assign(income=iris["petal_width"] * 1e4)
    fit = by_em(bm.LPA(2), data)
    means = fit.profiles.query("parameter == 'mean'")["estimate"].to_numpy()[:2]
    assert_allclose(dots(bm.plot.profiles(fit))[0].get_ydata(), (means - data.mean()) / data.std(ddof=0))
    assert_allclose(dots(bm.plot.profiles(fit, standardize=False))[0].get_ydata(), means)


def test_long_scale_takes_a_panel_a_category_even_if_an_item_lacks_one(by_em):
    data = pd.DataFrame(np.random.default_rng(0).integers(1, 5, (200, 8)), columns=list("abcdefgh"))
    fit = by_em(bm.LCA(2), data.assign(a=data["a"].clip(2)))
    axes = bm.plot.profiles(fit, kind="probabilities")
    assert [ax.get_title() for ax in axes] == ["1", "2", "3", "4"]
    first = fit.profiles[fit.profiles["class"] == 1]
    assert_allclose(dots(axes[0])[0].get_xdata(), [np.nan, *first.query("parameter == 1")["estimate"]])
    assert_allclose(dots(axes[3])[0].get_xdata(), first.query("parameter == 4")["estimate"])


def test_many_classes_and_long_names_get_room(by_em):
    items = [f"In the last month, how often did you feel troubled by thing {j}?" for j in range(30)]
    chances = np.random.default_rng(0).random((6, 30))
    fit = by_em(bm.LCA(6, items=items), bm.simulate.latent_classes(300, [1 / 6] * 6, chances, items=items, seed=0))
    axes = bm.plot.profiles(fit)
    assert [dots(ax)[0].get_color() for ax in axes] == [color(k) for k in range(6)]
    axes[0].figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in axes[0].get_yticklabels()]
    assert len(boxes) == 30 and min(box.x0 for box in boxes) >= 0
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
    own = pyplot.subplots()[1]
    assert bm.plot.profiles(fit, ax=own) is own


def test_centres(iris):
    items = iris.attrs["items"]
    kmeans = bm.KMeans(3, items=items, standardize=True, n_init=3, random_state=0).fit(iris)
    shown = [line.get_ydata() for line in dots(bm.plot.profiles(kmeans))]
    assert_allclose(shown, (kmeans.centers_ - iris[items].mean()) / iris[items].std(ddof=0), rtol=0.01)
    raw = bm.plot.profiles(kmeans, items=["petal_width"], standardize=False)
    assert_allclose([line.get_ydata()[0] for line in dots(raw)], kmeans.centers_["petal_width"])


def test_names_and_colours_hold_in_every_plot(fit, survey, regression):
    before = dict(matplotlib.rcParams)
    outcomes = [bm.outcomes(fit, survey, column, **QUICK) for column in ("exam", "school")]
    for draw, arguments in [
        (bm.plot.profiles, [fit]),
        (bm.plot.shares, [fit]),
        (bm.plot.membership, [fit, survey]),
        (bm.plot.person, [fit, survey, 0]),
        (bm.plot.simplex, [fit, survey]),
        (bm.plot.traces, [fit]),
        (bm.plot.probabilities, [regression, "age"]),
        (bm.plot.probabilities, [regression, "school"]),
        *((bm.plot.outcomes, [outcome]) for outcome in outcomes),
    ]:
        drawing = rendered(draw(*arguments, ax=Figure()))
        for wanted in (">_first", ">$a$", ">&lt;b&gt;x&lt;/b&gt;", *map(color, range(3))):
            assert wanted in drawing, (draw.__name__, wanted)
    assert not pyplot.get_fignums()
    assert dict(matplotlib.rcParams) == before


def test_every_allowed_class_has_its_own_style():
    assert len({tuple(bm.plot.class_style(k).values()) for k in range(100)}) == 100


def test_very_long_names_keep_their_ends():
    assert plain("How much do you agree " * 10 + "on cats?").endswith("on cats?")


def test_shares_and_one_class(comparison, fit, survey):
    bars = bm.plot.shares(fit).patches
    assert_allclose([bar.get_width() for bar in bars], fit.shares["estimate"])
    assert [to_hex(bar.get_facecolor()) for bar in bars] == [color(k) for k in range(3)]
    single = comparison.fits[0]
    assert texts(bm.plot.profiles(single).get_legend().get_texts()) == ["Class 1 (100%)"]
    assert_allclose(bm.plot.membership(single, survey).patches[-1].get_data().values, 1)
    assert_allclose(bm.plot.traces(single)[0].lines[0].get_ydata(), 1)


def test_membership_is_sorted_within_classes(fit, survey):
    steps = [patch.get_data().values for patch in bm.plot.membership(fit, survey).patches[1::2]]
    table = fit.membership(survey)
    for label, shown in zip(fit.classes, steps, strict=True):
        assert_allclose(shown, np.sort(table.loc[table["class"] == label, "probability"])[::-1])


def test_counts_stand_for_people_and_blank_rows_for_nobody(fit, survey, by_em):
    patterns = survey[list(fit.model.items)].value_counts().reset_index()
    counted = by_em(bm.LCA(2), patterns, counts="count")
    patterns.loc[len(patterns), "count"] = 7
    assert bm.plot.membership(counted, patterns).get_xlim() == (0, len(survey))


def test_person_and_simplex(fit, survey):
    row = fit.membership(survey).loc[5]
    shown = [line.get_xdata()[0] for line in dots(bm.plot.person(fit, survey, 5))]
    assert_allclose(shown, [row[f"probability_{label}"] for label in fit.classes])
    (point,) = np.concatenate([own.get_offsets() for own in bm.plot.simplex(fit, survey.loc[[5]]).collections])
    assert_allclose(point, [shown[0] / 2 + shown[2], shown[0] * np.sqrt(0.75)])


@pytest.mark.parametrize("covariance", ["diagonal-varying", "full-varying"])
def test_ellipses_hold_their_share_of_a_class(iris, by_em, covariance):
    fit = by_em(bm.LPA(2, items=iris.attrs["items"], covariance=covariance), iris)
    ax = bm.plot.ellipses(fit, iris, "petal_length", "sepal_length", level=0.8)
    assert sum(len(points.get_offsets()) for points in ax.collections) == len(iris)
    simulated = bm.simulate.from_fit(fit, 8000, seed=1)
    for outline, (_, own) in zip(ax.patches, simulated.groupby("true_class"), strict=True):
        inside = Path(outline.get_xy()).contains_points(own[["petal_length", "sepal_length"]])
        assert inside.mean() == pytest.approx(0.8, abs=0.025)


def test_traces_undo_the_relabelling(fit):
    panels = [[line.get_ydata() for line in ax.lines if len(line.get_ydata()) == 100] for ax in bm.plot.traces(fit)]
    before, after = (np.reshape(lines, (3, 3, 100)).transpose(1, 2, 0) for lines in panels)
    assert_allclose(after, fit.idata["posterior"]["share"])
    labels = fit.idata["sample_stats"]["sampled_label"].to_numpy()
    assert_allclose(np.take_along_axis(before, labels - 1, axis=-1), after)
    assert len(set(before.mean(axis=1).argmax(axis=1))) == 3


def test_criteria_ring_each_choice(comparison, iris):
    ax = bm.plot.criteria(comparison, ["bic", "aic"])
    assert_allclose(ax.lines[0].get_ydata(), comparison.table["bic"])
    assert_allclose(ax.lines[2].get_xydata(), [[3, comparison.best.criteria["bic"]]])
    models = bm.LPA.grid(2, items=iris.attrs["items"], covariance=["diagonal-equal", "full-equal"])
    result = bm.compare(models, iris, "em", starts=5, **QUICK)
    ax = bm.plot.criteria(result)
    curves = [line.get_ydata() for line in ax.lines if line.get_linestyle() == "-"]
    assert_allclose(np.concatenate(curves), result.table["bic"])
    assert texts(ax.get_legend().get_texts())[:2] == ["LPA(K, diagonal-equal)", "LPA(K, full-equal)"]


def test_pairs_and_relevance(comparison, by_em):
    bars = bm.plot.pairs(comparison.check, 4).patches
    assert_allclose([bar.get_width() for bar in bars], comparison.check.pairs["residual"][:4])
    explained = dots(bm.plot.relevance(comparison.classification))[0].get_xdata()
    assert_allclose(explained[::-1], np.sort(comparison.classification.separation["estimate"]))
    data = bm.simulate.masking(200, 2, 5, 3, seed=1)
    ax = bm.plot.relevance(by_em(bm.LCA(2, items=data.attrs["items"], select_items=True), data))
    assert [name.split("_")[0] for name in texts(ax.get_yticklabels())] == ["true"] * 5 + ["masking"] * 3
    assert [bar.get_facecolor() == ax.patches[0].get_facecolor() for bar in ax.patches] == [True] * 5 + [False] * 3


def test_effects_keep_colours_whatever_the_reference(regression):
    ax = bm.plot.effects(regression)
    table = regression.table.query("term != 'Intercept'")
    assert_allclose(np.concatenate([line.get_xdata() for line in dots(ax)]), table["estimate"])
    assert [line.get_color() for line in dots(ax)] == [color(0), color(2)]
    assert ">Log odds against $a$<" in rendered(ax)


def test_probabilities_and_outcomes(fit, survey, regression):
    curves = [line.get_ydata() for line in bm.plot.probabilities(regression).lines]
    assert_allclose(np.transpose(curves).ravel(), regression.probabilities("age")["estimate"])
    outcome = bm.outcomes(fit, survey, "exam", **QUICK)
    assert_allclose(intervals(bm.plot.outcomes(outcome), 0), outcome.table[["lower", "upper"]])


def test_scan(iris):
    result = bm.scan(iris, max_clusters=4, items=iris.attrs["items"], starts=3, references=3, **QUICK)
    for name, column in (("elbow", "wss"), ("silhouette", "silhouette"), ("gap", "gap")):
        curve, ring = getattr(bm.plot, name)(result).lines
        assert_allclose(curve.get_ydata(), result.table[column])
        assert ring.get_xdata() == [result.picks[name]]
    assert_allclose(bm.plot.scan(result)[1].lines[0].get_ydata(), result.table["calinski_harabasz"])


def test_agreement(fit, survey):
    result = bm.agreement({"$lca$": fit, "truth": "true_class"}, survey)
    assert_allclose(bm.plot.agreement(result).images[0].get_array(), result.ari)
    ax = bm.plot.agreement(result, "$lca$", "truth")
    assert_allclose(ax.images[0].get_array(), result.crosstab())
    assert ">$lca$<" in rendered(ax) and ">_first<" in rendered(ax)


def test_imputations():
    wine = bm.datasets.load("wine").drop(columns="cultivar")
    result = bm.factor_cluster([wine, wine * 1.01], 2, 3, bootstraps=0, **QUICK)
    for ax, centers in zip(bm.plot.imputations(result), (result.unaligned_centers, result.imputation_centers)):
        assert_allclose([line.get_ydata() for line in ax.lines], centers.sort_index(level="cluster"))
    assert_allclose([line.get_ydata() for line in dots(bm.plot.profiles(result))], result.centers)


def test_study_figures():
    design = itertools.product([2, 3], [10, 20], [0.05, 0.2], ["kmeans_ch", "lca_bic"])
    rows = pd.DataFrame(design, columns=["n_classes", "true_items", "error", "method"])
    right = (rows["method"] == "lca_bic") | (rows["error"] < 0.1)
    rows = rows.assign(ari=1 - rows["error"] * ~right, chosen_classes=rows["n_classes"].where(right, 1))
    by_error = bm.plot.study_recovery(rows)[2]
    assert texts(by_error.get_legend().get_texts()) == ["lca_bic", "kmeans_ch"]
    assert_allclose([line.get_ydata() for line in by_error.lines], [[1, 1], [1, 0.8]])
    assert_allclose(bm.plot.study_choices(rows)[1].images[0].get_array(), [[50, 0, 50], [0, 0, 100]])


def test_refusals_say_what_to_do(comparison, fit, survey, by_em):
    point = by_em(bm.LCA(2, items=fit.model.items), survey)
    for message, call in {
        "its .best": lambda: bm.plot.profiles(comparison),
        "Did you mean '_hidden'": lambda: bm.plot.profiles(fit, items=["hidden"]),
        "three classes": lambda: bm.plot.simplex(point, survey),
        "no draws": lambda: bm.plot.traces(point),
        "continuous items": lambda: bm.plot.ellipses(fit),
        "0 rows have": lambda: bm.plot.person(fit, survey, "nobody"),
        "classification": lambda: bm.plot.relevance(fit),
        "must be one of": lambda: bm.plot.criteria(comparison, "wbic"),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    assert not pyplot.get_fignums()
