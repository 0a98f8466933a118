"""Drive Numba so that each kernel is optimized once.

Left alone, Numba optimizes every helper and makes machine code of it, then does so again in each caller above it. It
also compiles a helper anew for each kind of caller. Here a helper is turned into LLVM's IR once for its arguments'
types and only tidied, and the kernel that links it in does the rest.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import binding as llvm
from numba import types
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

# These serve what kernels do without: closures, whole-array arithmetic, reference counts and `inspect_types`.
_IDLE_PASSES = (
    untyped_passes.InlineClosureLikes,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
)
_ENTRY_PREFIXES = "_ZN7cpython", "cfunc."  # of what Python calls, and C


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Numba's IR is many times the size that it needs to be, and would be copied into each caller."""
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self.codegen._pass_builder())


class _HelperLibrary(_Library):
    def _optimize_final_module(self) -> None:
        # Each function has a variable for its Python objects. A helper has none, and each would be set at every load.
        for variable in self._final_module.global_variables:
            if variable.linkage == llvm.Linkage.common:
                variable.linkage = llvm.Linkage.internal

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(_Library):
    def _optimize_final_module(self) -> None:
        # Once no other kernel can call a helper, LLVM is free to drop the arguments that it does not use.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        super()._optimize_final_module()

    def _get_module_for_linking(self) -> Any:
        """No kernel links another, so of its IR the cache needs only the entries' names. The rest is slow to load."""
        entries = [each.name for each in self.get_defined_functions() if each.name.startswith(_ENTRY_PREFIXES)]
        return llvm.parse_assembly("".join(f'define void @"{name}"() {{ unreachable }}' for name in entries))


@functools.cache
def _call_type(function: Any, arguments: tuple[Any, ...], keywords: tuple[Any, ...]) -> Any:
    return cpu_target.typing_context.resolve_function_type(function, arguments, dict(keywords))


class _Typing:
    """Numba's typing context, which tries every meaning of `+` at each `+`, in each of several rounds."""

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        return _call_type(function, tuple(arguments), tuple(dict(keywords).items()))


class Compiler(compiler.CompilerBase):  # type: ignore[misc]
    """The `pipeline_class` of kernels and helpers."""

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.typingctx = _Typing()
        library = _HelperLibrary if state.flags.no_compile else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]


def register_helper(function: Callable[..., Any], options: dict[str, Any], *, inline: bool) -> None:
    """Let kernels call a function, with its arguments given by position. It is inlined always, or else never."""

    @functools.cache
    def compiled(*arguments: Any) -> Any:
        flags = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, {**options, "nopython": True, "forceinline": inline})
        flags.no_compile = flags.no_cpython_wrapper = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, pipeline_class=Compiler)

    @functools.wraps(function)
    def typer(*arguments: Any) -> Any:
        return compiled(*map(types.unliteral, arguments)).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        helper = compiled(*signature.args)
        context.add_linking_libs([helper.library])
        callee, attributes = context.declare_function(builder.module, helper.fndesc), () if inline else ("noinline",)
        status, result = context.call_conv.call_function(
            builder, callee, signature.return_type, signature.args, arguments, attrs=attributes
        )
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_status_propagate(builder, status)
        return result

    type_callable(function)(lambda _: typer)
    lower_builtin(function, types.VarArg(types.Any))(call)
