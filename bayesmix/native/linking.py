"""Each step keeps its helpers to itself, so that a seed gives the same bits in every process.

numba shares a helper's machine code between steps, and the first copy to be loaded serves them all. Copies differ in
the order of their sums, so results would depend on what the process had compiled or run before.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class SelfContained(Compiler):
    def __init__(self, typing_context: Any, target_context: Any, library: Any, *others: Any) -> None:
        library = _PrivateHelpers(target_context.codegen(), "step")
        library.enable_object_caching()
        super().__init__(typing_context, target_context, library, *others)


class _PrivateHelpers(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                # An internal one would keep its name, under which other code could find it with other arguments.
                function.linkage = Linkage.private
        super()._optimize_final_module()
