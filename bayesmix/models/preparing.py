"""From a model and a user's table to a problem that is ready to fit."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayesmix.data.codebook import Codebook
from bayesmix.data.coding.battery import refuse_codes_within_scales
from bayesmix.data.coding.missing import Declared, declared_in, without_declared
from bayesmix.data.coding.roles import choose_items
from bayesmix.data.coding.waves import Waves
from bayesmix.data.copies import Copies
from bayesmix.data.frames import Name, by_text
from bayesmix.data.people.sample import Sample
from bayesmix.data.people.summary import DataSummary
from bayesmix.data.people.weights import RowWeights, row_weights, source_column
from bayesmix.data.repeated import Repeated
from bayesmix.errors import DataError, listing
from bayesmix.fitting.problem import Problem
from bayesmix.models.stated import Stated
from bayesmix.options import checks

type Encodings = dict[Any, tuple[Codebook, Sample, DataSummary]]


def prepare(model: Stated, frame: pd.DataFrame, sources: dict[str, Any], shared: Encodings) -> Problem:
    """`sources` has the keywords of `row_weights`."""
    if model.nested_in is not None and sources["counts"] is not None:
        raise ValueError("A model with nested_in= cannot take counts=. Give it a row for each person.")
    model = _with_items(model, frame, [source_column(frame, source) for source in sources.values()])
    learners = tuple((name, family.learn) for family, names in model.members for name in names)
    missing = _declared(model, frame)
    # The arguments of `Codebook.learn`.
    coding = (learners, model.covariates, model.keep, model.known, tuple(model.formulas_by_item.items()), missing)
    structure = (model.groups, model.nested_in, model.arrangement, model.upper_covariates)
    words = model.rows or checks.noun('attrs["rows"]', frame.attrs.get("rows"))
    key = coding, structure, words, _visit_options(model)
    if key not in shared:
        per_row = row_weights(frame, **sources)
        refuse_codes_within_scales(without_declared(frame, missing), model.missing, answer_columns(model))
        with _waves_of(model).naming_every_column():
            if model.visits:
                codebook = _learn_visits(model, frame, per_row, missing)
            else:
                codebook = Codebook.learn(frame, per_row, *coding, *structure)
        rows, per_row = codebook.read(frame, per_row)
        sample = Sample.collapse(rows, per_row)
        summary = DataSummary.describe(frame, codebook, rows, sample, per_row, sources, missing, words)
        shared[key] = codebook, sample, summary
    codebook, sample, summary = shared[key]
    mixture = model.mixture(codebook)
    if isinstance(mixture.codebook, Copies):
        sample = dataclasses.replace(sample, rows=mixture.codebook.spread(sample.rows))
        mixture.codebook.require_answers(sample.rows, sample.counts)
    if codebook.visits and getattr(model, "residual", None) == "wave":
        codebook.visits.require_shared(sample.rows.by_visit.observed.reshape(len(sample), -1), sample.counts)
    mixture.structure.require_estimable(sample.rows)
    return Problem(model, mixture.anchored(sample), sample, summary)


def _waves_of(model: Stated) -> Waves:
    """How the table holds an LTA's waves or a growth model's visits."""
    return model.visits.as_waves if model.visits else model.arrangement or Waves()


def _visit_options(model: Any) -> tuple[Any, ...]:
    """What else a growth model's encoding depends on."""
    return (model.visits, model.degree, model.residual == "wave") if model.visits else ()


def _learn_visits(model: Any, frame: pd.DataFrame, weights: RowWeights, missing: Declared) -> Codebook:
    ((family, (name,)),), visits = model.members, model.visits
    if model.residual == "wave":
        visits = visits.with_waves(without_declared(frame, missing))
    columns = model.other_columns(frame)
    if both := [column for column in (model.person, model.time) if columns.count(column) > 1]:
        raise DataError(f"Column {both[0]!r} says who was seen or when, so it cannot also bear on the class.")
    others = [column for column in dict.fromkeys(columns) if column not in (model.person, model.time)]
    structure = {"formula": model.covariates, "upper_formula": model.upper_covariates, "known": model.known}
    structure |= {"groups": model.groups, "nested_in": model.nested_in}
    return Repeated.learn_visits(
        frame, weights, visits, model.degree, (name, family.learn), others, model.keep, missing, **structure
    )


def answer_columns(model: Stated) -> list[Name]:
    """The table's columns of answers: the items, or in wide data every wave's."""
    return [name for wave in _waves_of(model).columns for name in wave] or list(model.items)


def _declared(model: Stated, frame: pd.DataFrame) -> Declared:
    missing = declared_in(frame, model.missing, answer_columns(model))
    used = {*answer_columns(model), *model.other_columns(frame)} if missing else set()
    if foreign := [name for name, _ in missing if name not in used]:
        raise DataError(
            f"missing= names {listing(foreign)}, which this model does not use. For other columns, such as "
            "three-step covariates and outcomes, give missing= to bayesmix.read."
        )
    return missing


def _with_items(model: Stated, frame: pd.DataFrame, weight_columns: list[Name | None]) -> Any:
    named = None if model.items is None else answer_columns(model)
    items = choose_items(frame, named, [*weight_columns, *model.other_columns(frame)])
    # An item that is no text, such as an array's column, has to be written as text in TOML.
    name_of = by_text(items)
    changes: dict[str, Any] = {"items": items} if model.items is None else {}
    changes["dependent"] = [[name_of.get(str(name), name) for name in pair] for pair in model.dependent]
    changes["direct"] = {name_of.get(str(name), name): formula for name, formula in model.direct.items()}
    if isinstance(model.traits, Mapping):
        # In wide data, any wave's column stands for its item.
        item_of = {text: items[at % len(model.items or items)] for at, text in enumerate(name_of)}
        changes["traits"] = {
            trait: list(dict.fromkeys(item_of.get(str(name), name) for name in names))
            for trait, names in model.traits.items()
        }
    if isinstance(model.free, Mapping):
        changes["free"] = {name_of.get(str(name), name): part for name, part in model.free.items()}
    elif model.free != "all":
        changes["free"] = [name_of.get(str(name), name) for name in model.free]
    return dataclasses.replace(model, **changes)
