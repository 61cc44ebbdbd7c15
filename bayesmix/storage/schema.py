"""The JSON Schema of the descriptions in a saved file.

These records are the format: only what they name is saved, whatever fields the classes have. Any change here
but a new option needs a new `FORMAT_VERSION` and a migration.
"""

from typing import Any

from bayesmix.data.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_LEVELS
from bayesmix.options.json_types import (
    CODES,
    COUNT,
    FIGURE,
    FINITE,
    FLAG,
    NAME,
    NAMES,
    NOUN,
    POSITIVE,
    TEXT,
    TEXTS,
    Schema,
    by_name,
    list_of,
    optional,
    record,
    row,
)
from bayesmix.options.kinds import declared
from bayesmix.options.of_models import CurveOptions, GrowthOptions, SharedOptions, WaveOptions

_MODEL = record(
    kind=TEXT,
    n_classes=COUNT | {"minimum": 1, "maximum": MAX_CLASSES},
    items=by_name(NAMES),
    covariance=optional(TEXT),
    family=optional(TEXT),
    ordinal={"anyOf": [FLAG, NAMES]},
)
# No option is required, so a new one needs no migration: a file without it has its default.
_OPTIONS = {
    name: option.kind.saved_type
    for holder in (SharedOptions, WaveOptions, CurveOptions, GrowthOptions)
    for name, option in declared(holder).items()
}
MODEL = _MODEL | {"properties": _MODEL["properties"] | _OPTIONS | {"all_items": NAMES, "formula": TEXT}}
_LEVELS = list_of(NAME, minItems=2, maxItems=MAX_LEVELS, uniqueItems=True)
GROUPS = record(name=NAME, labels=_LEVELS, shares=list_of(POSITIVE))
WAVES = record(columns=list_of(NAMES), person=optional(NAME), time=optional(NAME), labels=_LEVELS)
VISITS = record(
    columns=NAMES,
    person=optional(NAME),
    time=optional(NAME),
    waves=list_of(FINITE),
    span=row(FINITE, FINITE),
    usual=list_of(FINITE, minItems=2),
)
CATEGORICAL_ITEM = record(
    name=NAME,
    categories=list_of(NAME, minItems=2, maxItems=MAX_CATEGORIES, uniqueItems=True),
    scores=list_of(FINITE),
    margins=list_of(FINITE | {"minimum": 0, "maximum": 1}),
    label_scores=list_of(optional(FINITE)),
    unused=NAMES,
)
CONTINUOUS_ITEM = record(
    name=NAME,
    center=FINITE,
    scale=POSITIVE,
    resolution=POSITIVE,
    n_values=COUNT,
    refused_codes=list_of(FINITE),
    standardized=FLAG,
    labels=NAMES,
    scores=list_of(FINITE),
    coded=FLAG,
    floor=optional(FINITE),
    ceiling=optional(FINITE),
)
DESIGN = record(
    formula=TEXT,
    terms=TEXTS,
    variables=TEXTS,
    predictors=by_name(list_of(COUNT)),
    center=list_of(FINITE),
    scale=list_of(POSITIVE),
    levels=by_name(NAMES),
    quoted_formula=TEXT,
    transforms=by_name({"type": "object"}),
)
KNOWN = record(name=NAME, labels=list_of(NAME, minItems=1))
SETTINGS = record(
    seed=COUNT,
    method=TEXT,
    engine=TEXT,
    chains=COUNT,
    draws=optional(COUNT),
    tune=optional(COUNT),
    starts=COUNT,
    target_accept=optional(POSITIVE),
    batch_size=optional(COUNT),
    effort=COUNT | {"maximum": 2},
    max_depth=COUNT,
    is_brief=FLAG,
    is_open_ended=FLAG,
)
DIAGNOSTICS = record(
    **dict.fromkeys(("n_starts", "n_at_best", "divergences"), COUNT),
    **dict.fromkeys(("r_hat", "ess_bulk", "ess_tail", "relative_ess", "fewest_behind"), FIGURE),
    quadrature_error=FIGURE,
    # A warning is its words, and between them the positions of the classes that it names.
    flags=by_name(list_of({"anyOf": [TEXT, list_of(COUNT)]})),
    thin_cells=list_of(row(COUNT, NAME)),
    scarce_terms=list_of(row(TEXT, TEXT)),
    upper_sizes=list_of(list_of(FINITE)),
)
DATA_SUMMARY = record(
    **dict.fromkeys(("n_rows", "n", "n_blank", "n_without_covariates", "n_missing"), COUNT),
    sources=by_name(optional(NAME)),
    notes=TEXTS,
    repeats=TEXT,
    labels=by_name(TEXT),
    digest=optional(TEXT),
    n_answering=optional(list_of(list_of(COUNT))),
    rows=NOUN,
    items=list_of(row(NAME, COUNT, COUNT, optional(NAME), optional(COUNT), optional(FINITE), optional(FINITE))),
)
EXTENSION = record(
    changes=TEXTS, coords=by_name(NAMES), free=TEXTS, by_person=TEXTS, involves_people=FLAG, informs=FLAG
)
TRAITS = record(anchors=NAMES, fineness=COUNT)
_CODEBOOK = record(
    categorical=list_of(CATEGORICAL_ITEM),
    continuous=list_of(CONTINUOUS_ITEM),
    design=optional(DESIGN),
    upper_design=optional(DESIGN),
    known=optional(KNOWN),
    direct=list_of(row(NAME, DESIGN)),
    missing=CODES,
    groups=optional(GROUPS),
    nested_in=optional(NAME),
    waves=optional(WAVES),
)
_INTERVAL_LEVEL = POSITIVE | {"exclusiveMaximum": 1}
FIT = record(
    model=MODEL,
    # Only a growth model's has visits.
    codebook=_CODEBOOK | {"properties": _CODEBOOK["properties"] | {"visits": VISITS}},
    outlines=by_name(record(dims=by_name(TEXTS), coords=by_name(NAMES), n_params=COUNT)),
    common=NAMES,
    traits=TRAITS,
    margins=optional(list_of(FIGURE)),
    settings=SETTINGS,
    criteria=by_name(FIGURE) | {"required": ["n_classes", "n", "n_params", "loglik", "bic"]},
    diagnostics=DIAGNOSTICS,
    data_summary=DATA_SUMMARY,
    versions=by_name(TEXT),
    class_names=optional(TEXTS | {"uniqueItems": True}),
    extension=optional(EXTENSION),
    errors_df=optional(FIGURE | {"minimum": 1}),
    level=_INTERVAL_LEVEL,
)

_TABLE = record(
    index=optional({"type": "array"}),
    names=row(optional(TEXT), optional(TEXT)),
    table_columns=list_of(row(NAME, TEXT, {"type": "array"})),
)
CHECK = record(pairs=_TABLE, overall=_TABLE, shape=_TABLE, problems=TEXTS, n_checked=COUNT, level=_INTERVAL_LEVEL)
CLASSIFICATION = record(
    **dict.fromkeys(("classes", "by_assigned", "by_true", "entropy", "separation"), _TABLE),
    **dict.fromkeys(("ml_classes", "ml_by_assigned", "ml_by_true"), optional(_TABLE)),
    basis=TEXT,
    level=_INTERVAL_LEVEL,
)
MOVE = record(rule=TEXT, model=optional(TEXT), facts={"type": "object"})
COMPARISON = record(
    table=_TABLE,
    saved_fits=list_of(COUNT),
    reason=TEXT,
    check=optional(CHECK),
    classification=optional(CLASSIFICATION),
    replicates=COUNT,
    rule=TEXT,
    verdict={"enum": ["classes", "unclear", "continuum", "one population", None]},
    finding=TEXT,
    considered=_TABLE,
    evidence=_TABLE,
    choice_reason=TEXT,
    trail=list_of(MOVE),
    failures=list_of(TEXT),
    plausible=row(COUNT, COUNT | {"maximum": MAX_CLASSES + 1}),
)


def pick(source: Any, schema: Schema) -> dict[str, Any]:
    """The attributes of an object that a record names."""
    return {name: getattr(source, name) for name in schema["properties"]}


def checked(content: Any, schema: Schema) -> Any:
    import jsonschema

    jsonschema.Draft202012Validator(schema).validate(content)
    return content
