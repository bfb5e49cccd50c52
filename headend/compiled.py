"""Compiles plain functions with numba, and keeps the machine code between runs."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])


def kernel(*uses: ModuleType, **options: Any) -> Callable[[F], F]:
    """Compile a function that releases the GIL. `options` go to `numba.njit`.

    `uses` lists every other module whose functions it calls, directly or not. Their plain
    functions become callable from compiled code. Their source also goes into the cache's key,
    because numba would otherwise run old code after an edit to another file.
    """

    def compile_lazily(function: F) -> F:
        function.__qualname__ += "".join(f"_{_share(module):x}" for module in uses)
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # no writable folder at all: compile on each run
            compiled.enable_caching()
        return cast(F, compiled)

    return compile_lazily


@cache
def _share(module: ModuleType) -> int:
    for _, function in inspect.getmembers(module, inspect.isfunction):
        if function.__module__ == module.__name__:
            register_jitable(error_model="numpy", forceinline=True)(function)
    return zlib.crc32(inspect.getsource(module).encode())
