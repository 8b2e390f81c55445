"""Calls the QuickJS functions that its Python binding does not offer.

The binding's own time limit forbids calls into Python, so this sets QuickJS's interrupt handler
directly. It needs the runtime's address, which the binding keeps first in its Context.
"""

import ctypes
from functools import cache
from typing import Any

import _quickjs

_POINTER = ctypes.c_void_p
_INTERRUPT_HANDLER = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER)


def interrupt(context: object) -> bool:
    """Makes all of the context's scripts fail from now on. Returns False if this build cannot."""
    if runtime := _runtime_of(context):
        _library().JS_SetInterruptHandler(runtime, _always_stop(), None)
    return bool(runtime)


def heap_came_near(context: object, size: int) -> bool:
    """Whether the heap ever came near `size`, judged by the collector's threshold."""
    runtime = _runtime_of(context)
    return runtime is None or _library().JS_GetGCThreshold(runtime) > size // 2


def _runtime_of(context: object) -> int | None:
    try:
        library = _library()
    except (OSError, AttributeError):
        return None
    if not isinstance(context, _quickjs.Context):
        return None
    runtime = _POINTER.from_address(id(context) + object.__basicsize__).value
    return runtime if library.JS_GetRuntimeOpaque(runtime) == id(context) else None


@cache
def _library() -> Any:
    library = ctypes.PyDLL(_quickjs.__file__)
    library.JS_GetRuntimeOpaque.argtypes = library.JS_GetGCThreshold.argtypes = [_POINTER]
    library.JS_GetRuntimeOpaque.restype = _POINTER
    library.JS_GetGCThreshold.restype = ctypes.c_size_t
    library.JS_SetInterruptHandler.argtypes = [_POINTER, _INTERRUPT_HANDLER, _POINTER]
    library.JS_SetInterruptHandler.restype = None
    return library


@cache
def _always_stop() -> object:
    return _INTERRUPT_HANDLER(lambda _runtime, _opaque: 1)
