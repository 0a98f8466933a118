"""What kernels are made with: decorators and a few machine operations.

Kernels never allocate. Their callers own every buffer, so compiled code needs neither the GIL nor reference counts.
Integers are int64 throughout, because Numba turns a mix of int64 and uint64 into a float.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamlm.arrays import Record, Records
from streamlm.compile_cache import CompileCache
from streamlm.compiler import Compiler, register_helper

LANES, BYTE_LANES = 8, 16
LOAD_OVERRUN = 7  # the bytes that are read beyond a number of one byte
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_c_entries: list[object] = []  # so that their machine code stays
_BYTE, _INT32, _INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_IDS, _TEXT = ir.VectorType(_INT32, LANES), ir.VectorType(_BYTE, BYTE_LANES)


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = numba.njit(pipeline_class=Compiler, **_OPTIONS | options)(function)
    dispatcher._cache = CompileCache(function)
    return dispatcher


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    return cast(Function, _dispatcher(function, nogil=True))


@functools.cache
def c_entry(function: Callable[..., int]) -> int:
    """Likewise for a function of integers that C calls. Returns its address, which holds for good."""
    dispatcher = _dispatcher(function, no_cfunc_wrapper=False)
    _c_entries.append(dispatcher)
    signature = (types.int64,) * function.__code__.co_argcount
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name))


@functools.cache
def machine_code[Function: Callable[..., Any]](function: Function, *examples: Any) -> Function:
    """A kernel's entry for arguments of the examples' types, which skips the look at their types on each call."""
    return cast(Function, cast(Any, function).compile(tuple(map(numba.typeof, examples))))


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    register_helper(function, _OPTIONS, inline=False)
    return function


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small function into each kernel that calls it."""
    register_helper(function, _OPTIONS, inline=True)
    return function


def _operation(result: Any, arity: int, emit: Callable[..., Any], kind: Any = types.int64) -> Callable[..., Any]:
    """An intrinsic over arguments of one kind, whose instructions come from `emit(builder, *arguments)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = emit(builder, *arguments)
        return context.get_dummy_value() if result is types.void else value

    typed = result(*[kind] * arity), generate
    # Numba reads the number of arguments from the function's own signature.
    typers = {0: lambda _: typed, 1: lambda _, a: typed, 2: lambda _, a, b: typed, 3: lambda _, a, b, c: typed}
    typers[4] = lambda _, a, b, c, d: typed
    return cast(Callable[..., Any], intrinsic(typers[arity]))


def _pointer(builder: Any, at: Any, to: Any = _BYTE) -> Any:
    return builder.inttoptr(at, to.as_pointer())


def _emit_prefetch(locality: int, builder: Any, at: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
    function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], signature)
    read, data = _INT32(0), _INT32(1)
    builder.call(function, [_pointer(builder, at), read, _INT32(locality), data])


def _repeated(builder: Any, vector: Any, value: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), builder.trunc(value, vector.element), _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.count)([0] * vector.count))


def _compare(builder: Any, vector: Any, how: str, one: Any, other: Any) -> Any:
    return builder.zext(builder.bitcast(builder.icmp_unsigned(how, one, other), ir.IntType(vector.count)), _INT64)


def _load_vector(builder: Any, vector: Any, at: Any) -> Any:
    return builder.load(_pointer(builder, at, vector), align=1)


def _emit_equal_lanes(builder: Any, at: Any, value: Any) -> Any:
    return _compare(builder, _IDS, "==", _load_vector(builder, _IDS, at), _repeated(builder, _IDS, value))


def _emit_equal_bytes(builder: Any, at: Any, other: Any) -> Any:
    return _compare(builder, _TEXT, "==", _load_vector(builder, _TEXT, at), _load_vector(builder, _TEXT, other))


def _emit_bytes_between(builder: Any, at: Any, low: Any, high: Any) -> Any:
    above = builder.sub(_load_vector(builder, _TEXT, at), _repeated(builder, _TEXT, low))
    return _compare(builder, _TEXT, "<=", above, _repeated(builder, _TEXT, builder.sub(high, low)))


def _emit_choose(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    choice = builder.select(builder.trunc(condition, ir.IntType(1)), if_true, if_false)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


# load(at) and store(at, value) move eight little-endian bytes, at any alignment.
load: Callable[[int], int] = _operation(types.int64, 1, lambda b, at: b.load(_pointer(b, at, _INT64), align=1))
store: Callable[[int, int], None] = _operation(
    types.void, 2, lambda b, at, value: b.store(value, _pointer(b, at, _INT64), align=1)
)
# load_item(table, index) is `load(table + 8 * index)`, in a form that compiles to one instruction.
load_item: Callable[[int, int], int] = _operation(
    types.int64, 2, lambda b, table, index: b.load(b.gep(_pointer(b, table, _INT64), [index]), align=1)
)
store_32: Callable[[int, int], None] = _operation(
    types.void, 2, lambda b, at, value: b.store(b.trunc(value, _INT32), _pointer(b, at, _INT32), align=1)
)
load_byte: Callable[[int], int] = _operation(types.int64, 1, lambda b, at: b.zext(b.load(_pointer(b, at)), _INT64))
copy_bytes: Callable[[int, int, int], None] = _operation(
    types.void, 3, lambda b, to, source, size: cgutils.raw_memcpy(b, _pointer(b, to), _pointer(b, source), size, 1)
)
_zero_bytes = _operation(types.void, 2, lambda b, at, size: cgutils.memset(b, _pointer(b, at), size, 0))
# equal_lanes(at, value) has bit i set if the i-th of the LANES 32-bit numbers at an address equals the value.
equal_lanes: Callable[[int, int], int] = _operation(types.int64, 2, _emit_equal_lanes)
# equal_bytes(at, other) and bytes_between(at, low, high) have a bit for each of BYTE_LANES bytes.
equal_bytes: Callable[[int, int], int] = _operation(types.int64, 2, _emit_equal_bytes)
bytes_between: Callable[[int, int, int], int] = _operation(types.int64, 3, _emit_bytes_between)
# Most of what is fetched is read once and soon. Keeping it out of the larger caches leaves them to the page tables.
prefetch: Callable[[int], None] = _operation(types.void, 1, functools.partial(_emit_prefetch, 0))
prefetch_to_keep: Callable[[int], None] = _operation(types.void, 1, functools.partial(_emit_prefetch, 3))
shift_right: Callable[[int, int], int] = _operation(types.int64, 2, lambda b, value, bits: b.lshr(value, bits))
# Numba's `*` tells LLVM that it never overflows.
wrapping_multiply: Callable[[int, int], int] = _operation(types.int64, 2, lambda b, x, y: b.mul(x, y))
trailing_zeros: Callable[[int], int] = _operation(types.int64, 1, lambda b, value: b.cttz(value, cgutils.false_bit))
leading_zeros: Callable[[int], int] = _operation(types.int64, 1, lambda b, value: b.ctlz(value, cgutils.false_bit))
# choose(condition, if_true, if_false) asks for no branch, where one would be mispredicted half the time.
choose: Callable[[int, int, int], int] = _operation(types.int64, 3, _emit_choose)


def constant(name: str, content: Callable[[], bytes]) -> Callable[[], int]:
    """An operation that gives the address of some bytes, which are made only to be compiled in."""

    def emit(builder: Any) -> Any:
        table = builder.module.globals.get(symbol := f"streamlm.{name}")
        if table is None:
            table = cgutils.global_constant(builder.module, symbol, cgutils.make_bytearray(content()), "linkonce_odr")
            table.align = 64
        return builder.ptrtoint(table, _INT64)

    return _operation(types.int64, 0, emit)


def c_function(name: str, arity: int, *, returns: bool = True, takes_floats: bool = False) -> Callable[..., int]:
    """An operation that calls a function of this process, with addresses as integers."""

    def emit(builder: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(_INT64 if returns else ir.VoidType(), [argument.type for argument in arguments])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return _operation(
        types.int64 if returns else types.void, arity, emit, types.float64 if takes_floats else types.int64
    )


def _emit_call_at(builder: Any, at: Any, *arguments: Any) -> Any:
    return builder.call(_pointer(builder, at, ir.FunctionType(_INT64, [_INT64] * len(arguments))), arguments)


# call_at(address, a, b, c) calls a `c_entry`, which so need not be compiled until it is wanted.
call_at: Callable[[int, int, int, int], int] = _operation(types.int64, 4, _emit_call_at)


def _type_start_of(_: Any, buffer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(context.make_array(buffer)(context, builder, arguments[0]).data, _INT64)

    return types.int64(buffer), generate


# `address` for kernels. It takes bytes too.
start_of: Callable[[Any], int] = intrinsic(_type_start_of)


def _type_array_at(_: Any, at: Any, shape: Any, dtype: Any) -> Any:
    result = types.Array(dtype.dtype, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(result)(context, builder)
        lengths = cgutils.unpack_tuple(builder, arguments[1])
        strides = [_INT64(context.get_abi_sizeof(context.get_data_type(result.dtype)))]
        for length in lengths[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        data = builder.inttoptr(arguments[0], array.data.type)
        context.populate_array(array, data=data, shape=lengths, strides=strides, itemsize=strides[-1], meminfo=None)
        return array._getvalue()

    return result(types.int64, types.UniTuple(types.int64, len(shape)), dtype), generate


# array_at(address, shape, dtype) is `numba.carray`, which cannot be used where reference counting is off.
array_at: Callable[[int, tuple[int, ...], Any], Records] = intrinsic(_type_array_at)


def _on_item(emit: Callable[..., Any], *, clamps: bool = False, gives_item: bool = True) -> Callable[..., Any]:
    """An intrinsic over an array of one dimension and an index. A helper would be compiled for each kind of array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, index = signature.args[0], arguments[1]
        array = context.make_array(kind)(context, builder, arguments[0])
        if clamps:
            last = builder.sub(array.nitems, _INT64(1))
            index = builder.select(builder.icmp_signed("<", index, last), index, last)
        return emit(context, builder, kind, cgutils.get_item_pointer(context, builder, kind, array, [index]))

    def typer(_: Any, array: Any, index: Any) -> Any:
        return (array.dtype if gives_item else types.void)(array, types.int64), generate

    return cast(Callable[..., Any], intrinsic(typer))


def _emit_item(context: Any, builder: Any, kind: Any, pointer: Any) -> Any:
    return context.unpack_value(builder, kind.dtype, pointer, align=1)


def _emit_prefetch_item(context: Any, builder: Any, _: Any, pointer: Any) -> Any:
    _emit_prefetch(3, builder, builder.ptrtoint(pointer, _INT64))
    return context.get_dummy_value()


# item(array, index) is `array[index]` without Numba's look at whether the index is negative.
item: Callable[[Records, int], Record] = _on_item(_emit_item)
# peek(array, index) is for looking ahead: the last item stands in for those past the end.
peek: Callable[[Records, int], Record] = _on_item(_emit_item, clamps=True)
prefetch_item: Callable[[Records, int], None] = _on_item(_emit_prefetch_item, gives_item=False)


@inline
def clear(array: Records) -> None:
    """Zero a contiguous array."""
    _zero_bytes(start_of(array), array.size * array.itemsize)


@inline
def copy_item(array: Records, to: int, source: int) -> None:
    """`array[to] = array[source]`, which Numba would do to a record a few bytes at a time."""
    for at in range(0, array.itemsize, 8):
        store(start_of(array) + to * array.itemsize + at, load(start_of(array) + source * array.itemsize + at))


@inline
def load_bits(at: int, bits: int) -> int:
    """The low bits, up to 63, of the eight bytes at an address."""
    return load(at) & ((1 << bits) - 1)


@inline
def load_part(at: int, width: int) -> int:
    """The number in the `width` bytes at an address, for widths 0 to 7. Eight bytes must be readable."""
    return load(at) & ((1 << (8 * width)) - 1)
