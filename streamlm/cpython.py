"""CPython's C API, for a kernel whose calls are so short that Numba's way in would take much of their time.

Objects are passed as their addresses, which `id` gives. These need the GIL, and return 0 with an exception set.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, cast

from streamlm.native import c_entry, c_function

_FASTCALL = 0x80  # METH_FASTCALL

# These give a new reference, for `release`.
call_with_nothing = c_function("PyObject_CallNoArgs", 1)
call_with = c_function("PyObject_CallOneArg", 2)
type_of = c_function("PyObject_Type", 1)
encoded = c_function("PyUnicode_AsUTF8String", 1)
new_float = c_function("PyFloat_FromDouble", 1, takes_floats=True)

release = c_function("Py_DecRef", 1, returns=False)
list_item = c_function("PyList_GetItem", 2)
size_of_bytes = c_function("PyBytes_Size", 1)
tuple_item = c_function("PyTuple_GetItem", 2)
size_of_tuple = c_function("PyTuple_Size", 1)
start_of_str = c_function("PyUnicode_AsUTF8", 1)
length_of_str = c_function("PyUnicode_GetLength", 1)
value_of_int = c_function("PyLong_AsLong", 1)
start_of_bytes = c_function("PyBytes_AsString", 1)
clear_exception = c_function("PyErr_Clear", 0, returns=False)
# retake_gil(release_gil())
release_gil = c_function("PyEval_SaveThread", 0)
retake_gil = c_function("PyEval_RestoreThread", 1, returns=False)


class _MethodDef(ctypes.Structure):
    _fields_ = ("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p)


@functools.cache
def builtin(function: Callable[[int, int, int], int]) -> Callable[..., Any]:
    """Compile `function(self, arguments, count)`, which returns a new reference, as a built-in function of Python's."""
    definition = _MethodDef(function.__name__.encode(), c_entry(function), _FASTCALL, None)
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new_builtin = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    # Its `self` keeps the definition alive.
    return cast(Callable[..., Any], new_builtin(ctypes.byref(definition), definition, None))
