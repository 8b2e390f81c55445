"""Stopping a runtime from another thread.

The binding's own time limit forbids calls into Python, so this sets QuickJS's interrupt handler
directly. It needs the runtime's address, which the binding keeps first in its Context.
"""

import ctypes
from functools import cache
from typing import Any

import _quickjs


@cache
def _library() -> tuple[Any, Any]:
    pointer = ctypes.c_void_p
    handler_type = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)
    library = ctypes.PyDLL(_quickjs.__file__)
    library.JS_GetRuntimeOpaque.argtypes = [pointer]
    library.JS_GetRuntimeOpaque.restype = pointer
    library.JS_SetInterruptHandler.argtypes = [pointer, handler_type, pointer]
    library.JS_SetInterruptHandler.restype = None
    return library, handler_type(lambda _runtime, _opaque: 1)


def interrupt(context: object) -> bool:
    """Make the context's scripts fail, now and for good. False if this build cannot."""
    try:
        library, always_stop = _library()
    except (OSError, AttributeError):
        return False
    runtime = ctypes.c_void_p.from_address(id(context) + object.__basicsize__)
    if library.JS_GetRuntimeOpaque(runtime) != id(context):
        return False
    library.JS_SetInterruptHandler(runtime, always_stop, None)
    return True
