"""What numba's Python cannot say, in LLVM: views of a record's arrays, calls by address, and bits."""

from typing import Any

from llvmlite import ir
from numba import extending, types

# numba's annotations do not cover how an intrinsic is called.
intrinsic: Any = extending.intrinsic
_WORD = ir.IntType(64)


def _view(element: Any, ndim: int) -> Any:
    array_type = types.Array(element, ndim, "C")

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        from numba.np.arrayobj import populate_array  # slow to import, and code from the cache needs none of it

        words = builder.inttoptr(arguments[0], _WORD.as_pointer())
        address, *shape = (builder.load(builder.gep(words, [_WORD(i)])) for i in range(ndim + 1))
        strides = [_WORD(element.bitwidth // 8)]
        for length in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        array = context.make_array(array_type)(context, builder)
        data = builder.inttoptr(address, array.data.type)
        populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
        return array._getvalue()

    return intrinsic(lambda typing, handle: (array_type(types.int64), generate))


vector, matrix, cube = (_view(types.float64, ndim) for ndim in (1, 2, 3))
index_vector, index_matrix = (_view(types.int64, ndim) for ndim in (1, 2))
code_cube = _view(types.uint32, 3)


def _generate_call(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    address, record, *indices = arguments
    pointer = ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.DoubleType(), [pointer] + [_WORD] * len(indices))
    return builder.call(builder.inttoptr(address, kind.as_pointer()), [builder.inttoptr(record, pointer), *indices])


@intrinsic
def call(typing: Any, address: Any, record: Any) -> Any:
    """Run the step at `address` on the record at `record`."""
    return types.float64(types.int64, types.int64), _generate_call


@intrinsic
def call_at(typing: Any, address: Any, record: Any, index: Any) -> Any:
    """Like `call`, for a step that takes an index."""
    return types.float64(types.int64, types.int64, types.int64), _generate_call


@intrinsic
def two_to_the(typing: Any, exponent: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        whole = builder.sext(builder.fptosi(arguments[0], ir.IntType(32)), _WORD)
        return builder.bitcast(builder.shl(builder.add(whole, _WORD(1023)), _WORD(52)), ir.DoubleType())

    return types.float64(types.float64), generate


@intrinsic
def binary_exponent(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        biased = builder.trunc(builder.lshr(builder.bitcast(arguments[0], _WORD), _WORD(52)), ir.IntType(32))
        return builder.fsub(builder.sitofp(biased, ir.DoubleType()), ir.DoubleType()(1023))

    return types.float64(types.float64), generate
