"""Each step keeps its helpers to itself, so that a seed gives the same bits in every process.

numba shares a helper's machine code between steps, and the first copy to be loaded serves them all. Copies differ in
the order of their sums, so results would depend on what the process had compiled or run before.
"""

from typing import Any

from llvmlite.binding import Linkage, parse_assembly
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class StepCompiler(Compiler):
    def __init__(self, typing_context: Any, target_context: Any, library: Any, *others: Any) -> None:
        library = _WithPrivateHelpers(target_context.codegen(), "step")
        library.enable_object_caching()
        super().__init__(typing_context, target_context, library, *others)


class HelperCompiler(Compiler):
    def __init__(self, typing_context: Any, target_context: Any, library: Any, *others: Any) -> None:
        super().__init__(typing_context, target_context, _OnlyToLink(target_context.codegen(), "helper"), *others)


class _WithPrivateHelpers(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                # An internal one would keep its name, under which other code could find it with other arguments.
                function.linkage = Linkage.private
        super()._optimize_final_module()

    def _get_module_for_linking(self) -> Any:
        """Only the names, since no step is linked into another. The cache holds this, and every run reads it."""
        self._ensure_finalized()
        defined = (each for each in self.get_defined_functions() if each.linkage == Linkage.external)
        return parse_assembly("\n".join(f'define void @"{each.name}"() {{ unreachable }}' for each in defined))


class _OnlyToLink(JITCodeLibrary):
    """A helper runs only as a step's copy. Optimising and assembling it alone would be a third of a first run."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module
        for function in self._shared_module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr
        # numba writes to each function's environment, so those alone are loaded.
        environments = [each for each in self._shared_module.global_variables if "NumbaEnv" in each.name]
        self._final_module = parse_assembly("\n".join(map(str, [self.create_ir_module(self.name), *environments])))
