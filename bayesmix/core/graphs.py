"""PyTensor graphs as plain functions. Importing this module imports PyMC, which takes seconds."""

import contextlib
import functools
import math
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.compile import SharedVariable
from pytensor.graph import graph_inputs, graph_replace, rewrite_graph, vectorize_graph
from pytensor.graph.basic import equal_computations

from bayesmix.core.block import Tensor
from bayesmix.native import Record, address_of, layout
from bayesmix.progress import announce_compilation
from bayesmix.tasks import stop_if_abandoned

type Function = Callable[..., Sequence[np.ndarray]]

_INTERPRETED = pytensor.compile.Mode(linker="py", optimizer="fast_compile")
_POINTS_A_CHUNK, _MOST_REMEMBERED = 100, 32
_lock = threading.RLock()
_remembered: list[tuple[list[Tensor], list[Tensor], Function]] = []


@contextlib.contextmanager
def building() -> Iterator[None]:
    """PyTensor's settings are global, so one thread builds at a time. A C++ compiler would only add minutes."""
    with _lock, pytensor.config.change_flags(cxx=""), warnings.catch_warnings():
        # That only leaves a long expression in two loops.
        warnings.filterwarnings("ignore", "Loop fusion failed")
        yield


def interpreted(inputs: Sequence[Tensor], outputs: Sequence[Tensor], **options: Any) -> Function:
    """For a few calls, where compiling would take longer than it saves."""
    with building():
        return pm.compile(list(inputs), list(outputs), mode=_INTERPRETED, on_unused_input="ignore", **options)


def for_each(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Function:
    """An interpreted function whose arguments and results all have one more axis, of points, in front."""
    batched = [pt.tensor(dtype=given.dtype, shape=(None, *given.type.shape)) for given in inputs]
    with building():
        function = interpreted(batched, vectorize_graph(list(outputs), dict(zip(inputs, batched))))

    def evaluate(*given: np.ndarray) -> list[np.ndarray]:
        parts = []
        for at in range(0, len(given[0]), _POINTS_A_CHUNK):
            stop_if_abandoned()
            chunk = [values[at : at + _POINTS_A_CHUNK] for values in given]
            with _lock, np.errstate(all="ignore"):
                found = function(*chunk)
            # An output that ignores the point comes back without its axis.
            shapes = (np.shape(value)[np.ndim(value) - output.ndim :] for value, output in zip(found, outputs))
            parts.append([np.broadcast_to(value, (len(chunk[0]), *shape)) for value, shape in zip(found, shapes)])
        return [np.concatenate(column) for column in zip(*parts)]

    return evaluate


def compiled(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Function:
    """A function that any thread may call, with contiguous arrays of exactly the inputs' types.

    Shared variables, such as the lengths of dimensions, become arguments. So graphs that differ only in those
    are one function, in this process and in PyTensor's cache on disk.
    """
    with building():
        shared: list[Tensor] = [variable for variable in graph_inputs(outputs) if isinstance(variable, SharedVariable)]
        stand_ins = [variable.type() for variable in shared]
        outputs = graph_replace(list(outputs), dict(zip(shared, stand_ins))) if shared else list(outputs)
        function = _recall([*stand_ins, *inputs], outputs)
    return functools.partial(function, *(np.array(variable.get_value(), order="C") for variable in shared))


class Graph:
    """A function from three float vectors to one, for Python or, through `link`, for compiled steps.

    The graph's shared variables travel in two more vectors, so that every graph has the same signature.
    """

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Missing `inputs` are ignored arguments, and the `outputs` are flattened and joined."""
        with building():
            output = pt.concatenate([part.ravel().astype(float) for part in outputs])
            sources = pt.lvector(), pt.dvector()
            shared: list[Tensor] = [leaf for leaf in graph_inputs([output]) if isinstance(leaf, SharedVariable)]
            self._constants, stand_ins = _pack(shared, *sources)
            output = graph_replace(output, dict(zip(shared, stand_ins)), strict=False)
            self._function = _recall([*sources, *inputs, *(pt.vector() for _ in range(3 - len(inputs)))], [output])
            self._record = Record(layout("words reals"), words=self._constants[0], reals=self._constants[1])
            self.link = np.array([address_of(self._function), *self._record.fields.tolist()])

    def __call__(self, *vectors: np.ndarray) -> np.ndarray:
        given = [np.array(values, float, order="C").ravel() for values in vectors]
        return self._function(*self._constants, *given, *given[:1] * (3 - len(given)))[0]


def _pack(shared: list[Tensor], words: Tensor, reals: Tensor) -> tuple[tuple[np.ndarray, np.ndarray], list[Tensor]]:
    """The values as whole and real numbers, and each as a graph of those. The words start with places and shapes."""
    values = [np.asarray(variable.get_value()) for variable in shared]
    header: list[int] = []
    stores: dict[bool, list[np.ndarray]] = {False: [np.empty(0, int)], True: [np.empty(0)]}
    filled, stand_ins = {False: sum(2 + value.ndim for value in values), True: 0}, []
    for variable, value in zip(shared, values):
        is_real, at = value.dtype.kind == "f", len(header)
        header += [filled[is_real], filled[is_real] + value.size, *value.shape]
        filled[is_real] += value.size
        stores[is_real].append(value.ravel())
        source = reals if is_real else words
        part = source[words[at]] if value.ndim == 0 else source[words[at] : words[at + 1]]
        part = part.reshape([words[at + 2 + axis] for axis in range(value.ndim)]) if value.ndim > 1 else part
        stand_ins.append(variable.type.filter_variable(part.astype(variable.dtype)))
    packed = np.concatenate([np.array(header, int), *stores[False]]).astype(np.int64), np.concatenate(stores[True])
    return packed, stand_ins


def _recall(inputs: list[Tensor], outputs: list[Tensor]) -> Function:
    types = [variable.type for variable in (*inputs, *outputs)]
    for known_inputs, known_outputs, function in _remembered:
        same_types = types == [variable.type for variable in (*known_inputs, *known_outputs)]
        if same_types and equal_computations(outputs, known_outputs, inputs, known_inputs):
            return function
    announce_compilation("Compiling PyMC code (seconds, or a minute if it is new to this machine) ...")
    function = pm.compile(inputs, outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn
    # Chains are threads, and numba compiles at the first call, so there is still time to ask for this.
    function.targetoptions["nogil"] = True
    _remembered[:] = [(inputs, outputs, function), *_remembered[: _MOST_REMEMBERED - 1]]
    return function


def with_gradient(value: Tensor, wrt: Tensor) -> list[Tensor]:
    stable: Tensor = rewrite_graph(value, include=("canonicalize", "stabilize"))
    return [stable, pt.grad(stable, wrt, disconnected_inputs="ignore")]


class Coordinates:
    """A PyMC model's free variables as one unconstrained vector, `theta`."""

    def __init__(self, model: pm.Model) -> None:
        if discrete := [variable.name for variable in model.discrete_value_vars]:
            raise ValueError(f"NUTS and ADVI cannot sample the discrete variable {discrete[0]!r}. Sum it out.")
        self.model = model
        with building():
            firsts = make_initial_point_expression(
                free_rvs=model.free_RVs,
                rvs_to_transforms=model.rvs_to_transforms,
                initval_strategies=model.rvs_to_initial_values,
                return_transformed=True,
            )
            self.firsts = [np.asarray(first, dtype=float) for first in interpreted([], firsts, random_seed=0)()]
        self.initial = np.concatenate([first.ravel() for first in self.firsts])
        self.theta = pt.vector("theta")

    def _pieces(self, vector: Tensor) -> dict[Tensor, Tensor]:
        pieces, at = {}, 0
        for variable, first in zip(self.model.free_RVs, self.firsts):
            value = self.model.rvs_to_values[variable]
            shape = [fixed or pytensor.shared(length) for fixed, length in zip(value.type.shape, first.shape)]
            end = at + math.prod(shape)
            pieces[value] = value.type.filter_variable(vector[at:end].reshape(shape).astype(value.dtype))
            at = end
        return pieces

    def of_theta(self, graphs: Sequence[Tensor], vector: Tensor | None = None) -> list[Tensor]:
        """Graphs of the model's random or value variables, as graphs of `theta` (or of a `vector` made from it)."""
        in_values = self.model.replace_rvs_by_values(list(graphs))
        return graph_replace(in_values, self._pieces(self.theta if vector is None else vector), strict=False)

    def inverse(self) -> tuple[list[Tensor], Tensor]:
        """Stand-ins for the free variables, and `theta` as a graph of them."""
        free = self.model.free_RVs
        stand_ins = [variable.type() for variable in free]
        transforms = map(self.model.rvs_to_transforms.get, free)
        parts = [
            value if transform is None else transform.forward(value, *variable.owner.inputs)
            for variable, value, transform in zip(free, stand_ins, transforms)
        ]
        theta = pt.concatenate([part.ravel() for part in parts])
        return stand_ins, graph_replace(theta, dict(zip(free, stand_ins)), strict=False)
