import json

import formulaic
import numpy as np
import pandas as pd
import pytest

from bayesmix.data.formulas.design import Design
from bayesmix.errors import DataError
from bayesmix.storage import schema

FORMULAS = [
    "1",
    "age + sex",
    "age * sex + region",
    "sex:region",
    "age:region",
    "C(grade) + center(age)",
    "C(region, contr.treatment('south'))",
    "scale(age) + np.log(income)",
    "poly(age, 3) * sex",
    "bs(age, df=5)",
    "age + I(age ** 2) + I(income / 1000)",
]


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.normal(40, 10, 80),
            "income": rng.lognormal(10, 0.4, 80),
            "sex": rng.choice(["female", "male"], 80),
            "region": rng.choice(["east", "north", "south"], 80),
            "grade": rng.integers(1, 4, 80),
        }
    )


def unscaled(design, frame):
    return design.matrix(frame) * design.scale + design.center


@pytest.mark.parametrize("formula", FORMULAS)
def test_matrix_is_formulaics(people, formula):
    design = Design.learn(formula, people)
    assert design.terms == tuple(formulaic.model_matrix(formula, people, context={}).columns)
    # The ages run from 16.7 to 60.02, and a spline ends at round numbers.
    bounded = formula.replace("df=5", "df=5, lower_bound=15, upper_bound=65")
    expected = formulaic.model_matrix(bounded, people, context={})
    np.testing.assert_allclose(unscaled(design, people), expected, atol=1e-8)


@pytest.mark.parametrize("formula", FORMULAS)
def test_saved_design_scores_a_few_rows_the_same(people, formula):
    design = Design.learn(formula, people)
    loaded = Design.from_dict(json.loads(json.dumps(schema.pick(design, schema.DESIGN))))
    assert loaded == design
    np.testing.assert_allclose(loaded.matrix(people[:2]), design.matrix(people)[:2], atol=1e-12)


@pytest.mark.parametrize("formula", FORMULAS)
def test_counts_equal_repeated_rows(people, formula):
    counts = np.arange(80) % 4
    people.loc[0, ["region", "age"]] = ["never counted", 999]
    repeated = people.loc[people.index.repeat(counts)]
    counted, plain = Design.learn(formula, people, counts), Design.learn(formula, repeated)
    np.testing.assert_allclose(counted.matrix(repeated), plain.matrix(repeated), atol=1e-9)
    np.testing.assert_allclose(counted.scale, plain.scale)


def test_unscaled_coefficients_give_the_same_predictions(people):
    design = Design.learn("~ age * region", people)
    assert design.variables == ("age", "region")
    assert design.predictors == {"age": (1,), "region": (2, 3), "age:region": (4, 5)}
    coef = np.random.default_rng(1).normal(size=(4, 2, 6))
    np.testing.assert_allclose(design.unscale(coef) @ unscaled(design, people).T, coef @ design.matrix(people).T)


def test_units_do_not_matter(people):
    thousands = people.assign(income=people.income / 1000)
    matrices = [Design.learn("income * sex", frame).matrix(frame) for frame in (people, thousands)]
    np.testing.assert_allclose(*matrices, atol=1e-12)


@pytest.mark.parametrize("name", ["age in years", "age.1", "Age (years)", "class", "C", "2nd-age", "âge"])
@pytest.mark.parametrize("quote", ["", "`"])
def test_awkward_column_names(people, name, quote):
    typed = quote + name + quote
    design = Design.learn(f"{typed} + log({typed}):sex", people.rename(columns={"age": name}))
    assert design.terms[:2] == ("Intercept", name)
    assert design.variables == (name, "sex")


def test_cells_are_read_as_answers(people):
    typed = people.assign(age=people.age.map(repr), sex=people.sex.where(people.age > 35, people.sex + " "))
    typed.loc[:5, "sex"] = typed.sex.str.upper()
    typed.loc[0, "age"], typed.loc[1, "sex"] = "NA", "NA"
    typed.index = [7] * 80
    matrix = Design.learn("age + sex", typed).matrix(typed)
    assert np.isnan(matrix[:2]).all()
    np.testing.assert_allclose(matrix[2:], Design.learn("age + sex", people[2:]).matrix(people[2:]))


def test_pandas_dtypes(people):
    frame = people.assign(
        region=pd.Categorical(people.region, ["west", "south", "north", "east"]),
        older=(people.age > 40).astype("boolean").mask(people.index == 3),
        grade=people.grade.astype("Int64").mask(people.index == 4),
    )
    design = Design.learn("region + older + grade + I(sex == 'Male')", frame)
    assert design.terms[1:5] == ("region[T.north]", "region[T.east]", "older[T.True]", "grade")
    assert np.flatnonzero(np.isnan(design.matrix(frame)[:, 0])).tolist() == [3, 4]
    np.testing.assert_allclose(unscaled(design, frame)[5:, 5], people.sex[5:] == "male", atol=1e-12)
    assert design.matrix(frame[:0]).shape == (0, 6)


def test_unseen_level(people):
    with pytest.raises(DataError, match="'region' holds 'west'"):
        Design.learn("region", people).matrix(people.assign(region="west"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age + incme", "Did you mean 'income'"),
        ("age in yeras", "Did you mean 'age in years'"),
        ("stray", "'stray' holds mostly numbers.*'refused'"),
        ("id", "'id' looks like an ID"),
        ("comment", "'comment' looks like an ID, a date or free text"),
        ("day", "'day' holds dates"),
        ("infinite", "'infinite' holds infinity"),
        ("log(grade - 1)", "infinite or undefined"),
        ("wave", "'wave' is constant"),
        ("empty", "No row has a value"),
        ("coded", "'coded' holds -99"),
        ("sex + age + age in years", "Predictors 'age', 'age in years' are collinear"),
        ("age - 1", "no intercept"),
        ("grade ~ age", "only the predictors"),
        ("age +", "cannot be read"),
        ("", "must be text"),
        ("C(sex, Treatment('mael'))", "Did you mean 'male'"),
        ("poly(grade, 5)", "degree must be less"),
    ],
)
def test_unusable_predictors_are_named(people, formula, message):
    frame = people.assign(
        stray=["refused", *map(str, people.age[1:])],
        id=range(80),
        comment=[f"text {row}" for row in range(80)],
        day=pd.date_range("2020-01-01", periods=80),
        infinite=[np.inf, *people.age[1:]],
        wave=1,
        empty=np.nan,
        coded=[-99, *people.grade[1:]],
        **{"age in years": people.age + 1},
    )
    with pytest.raises(DataError, match=message):
        Design.learn(formula, frame)


def test_a_real_99_can_be_kept(people):
    people.loc[0, "grade"] = 99
    assert unscaled(Design.learn("grade", people, keep=(99,)), people)[0, 1] == pytest.approx(99)


@pytest.mark.parametrize("formula", ["print(`age`)", "np.cumsum(`age`)", "I(`age`.sum())", "I(`age`[0])"])
def test_other_python_is_refused_when_typed_and_when_loaded(people, formula):
    saved = schema.pick(Design.learn("age", people), schema.DESIGN) | {"quoted_formula": formula}
    with pytest.raises(DataError, match="A formula cannot use"):
        Design.learn(formula, people)
    with pytest.raises(DataError, match="A formula cannot use"):
        Design.from_dict(saved)


@pytest.mark.parametrize(
    "formula", ["(a+b+c+d+e)**99", "(a+b)^999999999", "((a+b+c)**5)**5", "*".join(["(a+b+c+d+e)"] * 12)]
)
def test_a_formula_that_explodes_is_refused(formula):
    with pytest.raises(DataError, match="multiplies out to more than"):
        Design.learn(formula, pd.DataFrame(np.eye(5), columns=list("abcde")))
