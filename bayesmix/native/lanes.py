"""`LANES` floats as one value, which stays in a vector register. A matrix that is `LANES` wide has one in each row.

A strip is `STRIP` floats, in as few of the processor's widest registers as hold them. The same arithmetic suits both.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from bayesmix.native.compiling import inlined
from bayesmix.native.intrinsics import intrinsic

LANES, STRIP = 4, 16


class _LanesType(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"lanes{width}")
        self.width = width


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.width))


def _row(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(array.data, context.get_value_type(kind).as_pointer()), [arguments[1]])


def _loader(width: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row(context, builder, signature, arguments, signature.return_type), align=8)

    return intrinsic(lambda typing, source, row: (_LanesType(width)(source, types.int64), generate))


def _repeater(width: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = context.get_value_type(signature.return_type)(ir.Undefined)
        for lane in range(width):
            lanes = builder.insert_element(lanes, arguments[0], ir.IntType(64)(lane))
        return lanes

    return intrinsic(lambda typing, number: (_LanesType(width)(types.float64), generate))


lanes_at, strip_at = _loader(LANES), _loader(STRIP)
in_all_lanes, in_a_strip = _repeater(LANES), _repeater(STRIP)


@intrinsic
def set_lanes(typing: Any, target: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _row(context, builder, signature, arguments, value), align=8)
        return context.get_dummy_value()

    return types.void(target, types.int64, value), generate


@intrinsic
def add_to_lanes(typing: Any, target: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _row(context, builder, signature, arguments, value)
        builder.store(builder.fadd(builder.load(place, align=8), arguments[2]), place, align=8)
        return context.get_dummy_value()

    return types.void(target, types.int64, value), generate


def _arithmetic(instruction: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    return intrinsic(lambda typing, left, right: (left(left, right), generate))


plus, minus, times = _arithmetic("fadd"), _arithmetic("fsub"), _arithmetic("fmul")


@intrinsic
def where_seen(typing: Any, scores: Any, value: Any) -> Any:
    """`value`, but zero in the lanes where the score is missing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_seen = builder.fcmp_ordered("ord", arguments[0], arguments[0])
        return builder.select(is_seen, arguments[1], arguments[1].type(None))

    return value(scores, value), generate


@intrinsic
def plus_product(typing: Any, total: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(arguments[0], builder.fmul(*arguments[1:], flags=["contract"]), flags=["contract"])

    return total(total, left, right), generate


@intrinsic
def sum_of_lanes(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = arguments[0]
        while half := lanes.type.count // 2:
            places = (ir.VectorType(ir.IntType(32), half)(list(range(first, first + half))) for first in (0, half))
            lanes = builder.fadd(*[builder.shuffle_vector(lanes, lanes, of_half) for of_half in places])
        return builder.extract_element(lanes, ir.IntType(64)(0))

    return types.float64(value), generate


@inlined
def add_lanes(target: np.ndarray, target_row: int, source: np.ndarray, source_row: int) -> None:
    add_to_lanes(target, target_row, lanes_at(source, source_row))


@inlined
def sum_of_strips(line: np.ndarray) -> float:
    total = in_a_strip(0.0)
    for at in range(len(line) // STRIP):
        total = plus(total, strip_at(line, at))
    return sum_of_lanes(total)
