"""Calls by address into a function that PyTensor compiled, so that a step needs neither Python nor the GIL for it.

Every such function takes `ARGUMENTS` and returns a tuple of one float vector, so one compiled caller suits them all.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from bayesmix.native.compiling import helper
from bayesmix.native.intrinsics import index_vector, intrinsic, vector

_VECTOR = types.float64[::1]
ARGUMENTS = (types.int64[::1], _VECTOR, _VECTOR, _VECTOR, _VECTOR)
_RESULT = types.UniTuple(types.float64[:], 1)


def address_of(function: Any) -> int:
    """Compile a numba function of `ARGUMENTS`. The address is good for as long as the function lives."""
    # A function of *args has one tuple in its signature, which machine code passes as the same arguments.
    compiled = function.overloads[tuple(function.get_call_template(ARGUMENTS, {})[2])]
    (result,) = compiled.signature.return_type
    if (result.dtype, result.ndim) != (types.float64, 1):
        raise TypeError(f"A graph must give one float vector, not {result}.")
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def _call(typing: Any, address: Any, words: Any, reals: Any, first: Any, second: Any, third: Any, out: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.call_conv.get_function_type(_RESULT, ARGUMENTS)
        function = builder.inttoptr(arguments[0], kind.as_pointer())
        status, results = context.call_conv.call_function(builder, function, _RESULT, ARGUMENTS, arguments[1:-1])
        succeeded = cgutils.alloca_once_value(builder, cgutils.false_bit)
        with builder.if_then(status.is_ok):
            result = context.make_array(_RESULT.dtype)(context, builder, builder.extract_value(results, 0))
            target = context.make_array(_VECTOR)(context, builder, arguments[-1])
            with builder.if_then(builder.icmp_signed("==", result.nitems, target.nitems)):
                stride = builder.extract_value(result.strides, 0)
                with cgutils.for_range(builder, target.nitems) as loop:
                    source = cgutils.pointer_add(builder, result.data, builder.mul(loop.index, stride))
                    builder.store(builder.load(source), builder.gep(target.data, [loop.index]))
                builder.store(cgutils.true_bit, succeeded)
            # Steps are compiled without reference counts, so the result is released by hand.
            with builder.if_then(cgutils.is_not_null(builder, result.meminfo)):
                release_kind = ir.FunctionType(ir.VoidType(), [result.meminfo.type])
                release = cgutils.get_or_insert_function(builder.module, release_kind, "NRT_MemInfo_release")
                builder.call(release, [result.meminfo])
        return builder.load(succeeded)

    return types.boolean(types.int64, *ARGUMENTS, _VECTOR), generate


@helper
def call_graph(link: Any, first: Any, second: Any, third: Any, out: Any) -> None:
    """`link` has the function's address and the handles of its two constant vectors. A failure leaves NaN in `out`."""
    if not _call(link[0], index_vector(link[1]), vector(link[2]), first, second, third, out):
        for i in range(len(out)):
            out[i] = float("nan")
