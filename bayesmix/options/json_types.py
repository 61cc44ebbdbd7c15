"""Pieces of JSON Schema, from which the saved format is put together."""

import sys
from typing import Any

type Schema = dict[str, Any]


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def list_of(items: Schema, **limits: Any) -> Schema:
    return {"type": "array", "items": items, **limits}


def row(*items: Schema) -> Schema:
    return {"type": "array", "prefixItems": list(items), "minItems": len(items), "maxItems": len(items)}


def by_name(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def optional(schema: Schema) -> Schema:
    return {"anyOf": [{"type": "null"}, schema]}


TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
COUNT: Schema = {"type": "integer", "minimum": 0}
# A figure may be NaN or infinite. NaN passes every bound, so it is caught by passing two that exclude each other.
FIGURE: Schema = {"type": "number"}
FINITE = FIGURE | {"minimum": -sys.float_info.max, "maximum": sys.float_info.max, "not": {"minimum": 1, "maximum": 0}}
POSITIVE = FINITE | {"exclusiveMinimum": 0}
NAME: Schema = {"type": ["string", "number", "boolean"]}
TEXTS, NAMES = list_of(TEXT), list_of(NAME)
NOUN = optional(row(TEXT | {"minLength": 1}, TEXT | {"minLength": 1}))
CODES = list_of(row(NAME, NAMES))
PRIORS = record(
    shares={"anyOf": [POSITIVE, list_of(POSITIVE)]},
    **dict.fromkeys(("mean_sd", "sd_mean", "sd_shape", "lkj", "coefficient_sd"), POSITIVE),
    probabilities=optional(POSITIVE),
    effect_sd=optional(POSITIVE),
    **dict.fromkeys(("dispersion_sd", "df_mean", "transitions"), POSITIVE),
    answers=list_of(row(NAME, NAME, NAME, POSITIVE)),
    means=list_of(row(NAME, NAME, row(FINITE, POSITIVE))),
)
