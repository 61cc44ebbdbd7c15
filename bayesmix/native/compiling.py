"""The decorators that compile a function when it is first needed."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import sigutils
from numba.core.ccallback import CFunc

from bayesmix.native.cache import open_cache
from bayesmix.native.fingerprint import fingerprint
from bayesmix.native.linking import HelperCompiler, StepCompiler

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy", "_nrt": False}
# numba's annotations do not cover its private options.
_njit: Any = numba.njit
_compiling = threading.RLock()


class Compiled:
    """A function that compiles, or loads from the disk cache, when first needed."""

    def __init__(self, function: Any, compiler: Callable[..., Any], signature: Any, options: dict[str, Any]) -> None:
        self._function = function
        self._compiler = compiler
        self._signature = signature
        self._options = options
        self._ready: Any = None

    def _load(self) -> Any:
        if self._ready is None:
            with _compiling:
                if self._ready is None:
                    function, signature, options = self._function, self._signature, self._options
                    # numba names both the cache files and the machine code's symbols after this.
                    function.__qualname__ = f"{function.__name__}_{fingerprint(function, signature, options)}"
                    self._ready = self._compiler(function, signature, options)
        return self._ready

    @property
    def address(self) -> int:
        return self._load().address

    def __call__(self, *arguments: Any) -> Any:
        return self._load()(*arguments)


# These two do what numba's `cfunc` and `njit` do, which leave no way to choose the cache.
def _compile_for_c(function: Any, signature: Any, options: dict[str, Any]) -> Any:
    compiled: Any = CFunc(function, signature, locals={}, options=dict(options), pipeline_class=StepCompiler)
    compiled._cache = open_cache(function)
    compiled.compile()
    return compiled


def _compile_for_python(function: Any, signature: Any, options: dict[str, Any]) -> Any:
    compiled = _njit(function, **options, pipeline_class=StepCompiler)
    compiled._cache = open_cache(function)
    compiled.compile(signature)
    compiled.disable_compile()
    return compiled


def helper(function: Any) -> Any:
    """Compile a function for use inside steps and entries."""
    return _njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, pipeline_class=HelperCompiler, **_OPTIONS)


def inlined(function: Any) -> Any:
    """Like `helper`, for one that returns a view, which a function without reference counts cannot."""
    return _njit(function, inline="always")


def standalone(function: Any) -> Any:
    """Compile a function that may allocate, for the types of each call. It must use nothing from other files."""
    compiled = _njit(function, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
    compiled._cache = open_cache(function)
    return compiled


def callback(signature: Any) -> Callable[[Any], Compiled]:
    """Compile a C function with this numba signature."""
    signature = sigutils.normalize_signature(signature)
    return functools.partial(Compiled, compiler=_compile_for_c, signature=signature, options=_OPTIONS)


def step(dtype: np.dtype) -> Callable[[Any], Compiled]:
    """Compile `f(record) -> float` or `f(record, index) -> float` for `call` or `call_at`."""

    def decorate(function: Any) -> Compiled:
        indices = [types.int64] * (function.__code__.co_argcount - 1)
        return callback(types.float64(numba.from_dtype(dtype), *indices))(function)

    return decorate


def entry(*arguments: Any) -> Callable[[Any], Compiled]:
    """Compile a function for Python to call. Argument types are record layouts or numba types."""
    signature = tuple(numba.from_dtype(kind) if isinstance(kind, np.dtype) else kind for kind in arguments)
    options = {"nogil": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return functools.partial(Compiled, compiler=_compile_for_python, signature=signature, options=options)
