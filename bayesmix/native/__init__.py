"""Compiled steps that call each other by address, so that each compiles once a machine.

A step is a C function of one `Record`. Shapes live in the record and never in a type, so no number of
classes, items or rows compiles anew. Steps allocate nothing and run without the GIL.
"""

from bayesmix.native.arithmetic import (
    copy,
    digamma,
    exp_nonpositive,
    exponentiate_columns,
    fill,
    is_finite,
    log_positive,
    softmax_columns,
)
from bayesmix.native.compiling import Compiled, callback, entry, helper, inlined, standalone, step
from bayesmix.native.foreign import address_of, call_graph
from bayesmix.native.intrinsics import (
    call,
    call_at,
    code_cube,
    cube,
    index_matrix,
    index_vector,
    intrinsic,
    matrix,
    vector,
)
from bayesmix.native.lanes import (
    LANES,
    STRIP,
    add_lanes,
    add_to_lanes,
    in_a_strip,
    in_all_lanes,
    lanes_at,
    plus_product,
    set_lanes,
    strip_at,
    sum_of_lanes,
    times,
)
from bayesmix.native.records import Fields, Record, aligned_zeros, layout

__all__ = [
    "Compiled",
    "Fields",
    "LANES",
    "Record",
    "STRIP",
    "add_lanes",
    "add_to_lanes",
    "address_of",
    "aligned_zeros",
    "call",
    "call_at",
    "call_graph",
    "callback",
    "code_cube",
    "copy",
    "cube",
    "digamma",
    "entry",
    "exp_nonpositive",
    "exponentiate_columns",
    "fill",
    "helper",
    "in_a_strip",
    "in_all_lanes",
    "index_matrix",
    "index_vector",
    "inlined",
    "intrinsic",
    "is_finite",
    "lanes_at",
    "layout",
    "log_positive",
    "matrix",
    "plus_product",
    "set_lanes",
    "softmax_columns",
    "standalone",
    "step",
    "strip_at",
    "sum_of_lanes",
    "times",
    "vector",
]
