"""Compiled steps that call each other by address, so that each compiles once a machine.

A step is a C function of one `Record`. Shapes live in the record and never in a type, so no number of
classes, items or rows compiles anew. Steps allocate nothing and run without the GIL.
"""

import functools
import hashlib
import inspect
import math
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import event
from numba.core.dispatcher import Dispatcher
from numba.np.arrayobj import populate_array

# What a step sees: the fields of a `Record`, arrays as handles that the views below open.
type Fields = Any

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy", "_nrt": False}
# numba's annotations cover neither its private options nor how an intrinsic is called.
_njit: Any = numba.njit
intrinsic: Any = extending.intrinsic
_WORD = ir.IntType(64)
_compiling = threading.RLock()


def layout(words: str, reals: str = "") -> np.dtype:
    """A record type: `words` names its integers and arrays, `reals` its floats."""
    fields = [(name, np.int64) for name in words.split()] + [(name, np.float64) for name in reals.split()]
    return np.dtype(fields, align=True)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector instruction straddles two."""
    size = math.prod(shape)
    padded = np.zeros(size + 8)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + size].reshape(shape)


class Record:
    """Numbers and arrays laid out for compiled code. The arrays live as long as the record."""

    def __init__(self, dtype: np.dtype, **fields: Any) -> None:
        self.memory = np.zeros(1, dtype)
        self._held: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self.fields = self.memory[0]
        self.address = self.memory.ctypes.data
        self.update(**fields)

    def update(self, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                if not value.flags.c_contiguous:
                    raise ValueError(f"{name} must be contiguous")
                handle = np.array([value.ctypes.data, *value.shape], dtype=np.int64)
                self._held[name] = (value, handle)
                value = handle.ctypes.data
            self.memory[name] = value


class Compiled:
    """A function that compiles, or loads from the disk cache, when first needed."""

    def __init__(self, function: Any, compiler: Callable[[Any], Any]) -> None:
        self._function = function
        self._compiler = compiler
        self._ready: Any = None

    def _load(self) -> Any:
        if self._ready is None:
            with _compiling, event.install_listener("numba:run_pass", COMPILATION_NOTICE):
                if self._ready is None:
                    # numba notices edits to the function's own file only, not to helpers elsewhere.
                    self._function.__qualname__ = f"{self._function.__name__}_{_digest(self._function)}"
                    self._ready = self._compiler(self._function)
        return self._ready

    @property
    def address(self) -> int:
        return self._load().address

    def __call__(self, *arguments: Any) -> Any:
        return self._load()(*arguments)


class _Notice(event.Listener):
    """Says once that compilation has begun, if the caller `wanted` progress."""

    wanted = False
    _shown = False

    def on_start(self, _: event.Event) -> None:
        if self.wanted and not self._shown:
            self._shown = True
            print("Compiling, once on this machine (about 15 seconds) ...", file=sys.stderr, flush=True)

    def on_end(self, _: event.Event) -> None:
        pass


COMPILATION_NOTICE = _Notice()


def _digest(function: Any) -> str:
    helpers = [value.py_func for value in function.__globals__.values() if isinstance(value, Dispatcher)]
    files = sorted({__file__, *(inspect.getfile(source) for source in helpers)})
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()[:10]


def helper(function: Any) -> Any:
    """Compile a function for use inside steps and entries."""
    return _njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def inlined(function: Any) -> Any:
    """Like `helper`, for one that returns a view, which a function without reference counts cannot."""
    return _njit(function, inline="always")


def callback(signature: Any) -> Callable[[Any], Compiled]:
    """Compile a C function with this numba signature."""
    return functools.partial(Compiled, compiler=numba.cfunc(signature, cache=True, **_OPTIONS))


def step(dtype: np.dtype) -> Callable[[Any], Compiled]:
    """Compile `f(record) -> float` or `f(record, index) -> float` for `call` or `call_at`."""

    def decorate(function: Any) -> Compiled:
        indices = [types.int64] * (function.__code__.co_argcount - 1)
        return callback(types.float64(numba.from_dtype(dtype), *indices))(function)

    return decorate


def entry(*arguments: Any) -> Callable[[Any], Compiled]:
    """Compile a function for Python to call. Argument types are record layouts or numba types."""
    signature = tuple(numba.from_dtype(kind) if isinstance(kind, np.dtype) else kind for kind in arguments)
    compiler = _njit(signature, cache=True, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    return functools.partial(Compiled, compiler=compiler)


def _view(element: Any, ndim: int) -> Any:
    array_type = types.Array(element, ndim, "C")

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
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


LANES = 4


@intrinsic
def add_lanes(typing: Any, target: Any, target_row: Any, source: Any, source_row: Any) -> Any:
    """`target[target_row] += source[source_row]` in one instruction, for matrices `LANES` wide."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def row(position: int) -> Any:
            array = context.make_array(signature.args[position])(context, builder, arguments[position])
            rows = builder.bitcast(array.data, ir.VectorType(ir.DoubleType(), LANES).as_pointer())
            return builder.gep(rows, [arguments[position + 1]])

        into, added = row(0), row(2)
        builder.store(builder.fadd(builder.load(into, align=8), builder.load(added, align=8)), into, align=8)
        return context.get_dummy_value()

    return types.void(target, types.int64, source, types.int64), generate


@intrinsic
def _two_to_the(typing: Any, exponent: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        whole = builder.sext(builder.fptosi(arguments[0], ir.IntType(32)), _WORD)
        return builder.bitcast(builder.shl(builder.add(whole, _WORD(1023)), _WORD(52)), ir.DoubleType())

    return types.float64(types.float64), generate


@intrinsic
def _binary_exponent(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        biased = builder.trunc(builder.lshr(builder.bitcast(arguments[0], _WORD), _WORD(52)), ir.IntType(32))
        return builder.fsub(builder.sitofp(biased, ir.DoubleType()), ir.DoubleType()(1023))

    return types.float64(types.float64), generate


@helper
def _log_positive(x: float) -> float:
    """log(x) to 1e-15 for a positive, normal x. Unlike the C library's, it vectorises."""
    twos = _binary_exponent(x * 1.4142135623730951)
    mantissa = x * _two_to_the(-twos)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    tail = 1 / 9 + q * (1 / 11 + q * (1 / 13 + q * (1 / 15 + q * (1 / 17))))
    return twos * 0.6931471805599453 + 2 * s * (1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * tail))))


@helper
def exp_nonpositive(x: float) -> float:
    """exp(x) to 1e-14, floored at exp(-200). Unlike the C library's, it vectorises."""
    x = -200.0 if x < -200.0 else x
    twos = np.floor(x * 1.4426950408889634 + 0.5)
    r = x - twos * 0.6931471805599453
    tail = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r / 39916800))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * tail)))))
    return series * _two_to_the(twos)


@helper
def is_finite(x: float) -> bool:
    """numba's own test subtracts x from itself, which reordered arithmetic folds to "always"."""
    return abs(x) < np.inf


@helper
def fill(array: np.ndarray, value: float) -> None:
    for i in range(array.size):
        array.flat[i] = value


@helper
def copy(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(source.size):
        target.flat[i] = source.flat[i]


@helper
def softmax_columns(scores: np.ndarray, log_totals: np.ndarray, totals: np.ndarray) -> None:
    """Turn each column of log weights into probabilities, leaving its log-sum-exp in `log_totals`."""
    n_classes, n_rows = scores.shape
    for i in range(n_rows):
        log_totals[i] = scores[0, i]
        totals[i] = 0.0
    for k in range(1, n_classes):
        for i in range(n_rows):
            log_totals[i] = scores[k, i] if scores[k, i] > log_totals[i] else log_totals[i]
    for k in range(n_classes):
        for i in range(n_rows):
            scores[k, i] = exp_nonpositive(scores[k, i] - log_totals[i])
            totals[i] += scores[k, i]
    for i in range(n_rows):
        log_totals[i] += _log_positive(totals[i])
        totals[i] = 1.0 / totals[i]
    for k in range(n_classes):
        for i in range(n_rows):
            scores[k, i] *= totals[i]
