"""Compiles plain functions with numba, and keeps the machine code between runs."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(*uses: ModuleType, **options: Any) -> Callable[[F], F]:
    """Compile a function that releases the GIL. `options` go to `numba.njit`.

    `uses` lists every other module whose functions it calls, directly or not. Their plain
    functions become callable from kernels. Their source also goes into the cache's key,
    because numba would otherwise run old code after an edit to another file.
    """

    def compile_lazily(function: F) -> F:
        function.__qualname__ += "".join(f"_{_register(module):x}" for module in uses)
        compiled = numba.njit(pipeline_class=_KernelCompiler, **_OPTIONS, **options)(function)
        with suppress(RuntimeError):  # no writable folder at all: compile on each run
            compiled.enable_caching()
        return cast(F, compiled)

    return compile_lazily


@cache
def _register(module: ModuleType) -> int:
    """Let kernels call a module's functions, and return a checksum of its source."""
    for _, function in inspect.getmembers(module, inspect.isfunction):
        if function.__module__ == module.__name__:
            register_jitable(error_model="numpy", pipeline_class=_CalleeCompiler)(function)
    return zlib.crc32(inspect.getsource(module).encode())


# numba optimises each function with all of its callees, and makes machine code for it, so deep
# calls are compiled many times over. These classes put that work off, for the kernel to do once.
# They override one private method. A numba without it would only compile more slowly.


class _CalleeLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        _change_linkage(self, "external", "available_externally")  # gets no machine code


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        _change_linkage(self, "available_externally", "internal")
        super()._optimize_final_module()


def _change_linkage(library: JITCodeLibrary, old: str, new: str) -> None:
    for function in library.get_defined_functions():
        if function.linkage.name == old:
            function.linkage = new


class _KernelCompiler(Compiler):  # type: ignore[misc]
    library: type[JITCodeLibrary] = _KernelLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _CalleeCompiler(_KernelCompiler):
    library = _CalleeLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # Passing tuples of arrays is slow, so inline. A record is one pointer, and needs no help.
        takes_record = any(isinstance(each, numba.types.Record) for each in self.state.args)
        self.state.flags.forceinline = not takes_record
        return super().compile_extra(function)
