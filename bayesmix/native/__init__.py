"""Compiled steps that call each other by address, so that each compiles once a machine.

A step is a C function of one `Record`. Shapes live in the record and never in a type, so no number of
classes, items or rows compiles anew. Steps allocate nothing and run without the GIL.
"""

from bayesmix.native.arithmetic import copy, exp_nonpositive, fill, is_finite, softmax_columns
from bayesmix.native.compiling import Compiled, callback, entry, helper, inlined, standalone, step
from bayesmix.native.intrinsics import (
    LANES,
    add_lanes,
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
from bayesmix.native.notice import compilation_notice
from bayesmix.native.records import Fields, Record, aligned_zeros, layout

__all__ = [
    "Compiled",
    "Fields",
    "LANES",
    "Record",
    "add_lanes",
    "aligned_zeros",
    "call",
    "call_at",
    "callback",
    "code_cube",
    "compilation_notice",
    "copy",
    "cube",
    "entry",
    "exp_nonpositive",
    "fill",
    "helper",
    "index_matrix",
    "index_vector",
    "inlined",
    "intrinsic",
    "is_finite",
    "layout",
    "matrix",
    "softmax_columns",
    "standalone",
    "step",
    "vector",
]
