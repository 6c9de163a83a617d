"""Compile one loop, for one kind of arguments, to machine code that needs nothing of numba."""

import importlib
import itertools
import re
from collections.abc import Iterator

import numba
import numpy as np
from numba import types

from mahalo.rows.kernels.loops.simd import (
    Builder,
    Context,
    Definition,
    NumbaType,
    Signature,
    Value,
    kernel,
    operation,
)

# Where NumPy's C interface puts an array's fields, in words after the object's header.
_DATA, _SHAPE, _STRIDES = 0, 2, 3
# LLVM would end the process on finding that such a function is missing.
_NUMBA_HELPER = re.compile(r"^declare .*? @((?:numba|NRT|_ZN)\w+)", re.MULTILINE)


def machine_code(name: str, kinds: tuple[object, ...]) -> bytes:
    """A symbol's name, a zero byte, and the object file that defines it. See `Loop`."""
    module, _, function = name.partition(".")
    loop = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    stated = _numba_type(iter(kinds))

    @operation
    def arguments(_: Context, frame: NumbaType) -> Definition:
        def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
            return _unpacked(context, builder, stated, args[0], itertools.count())

        return stated(frame), generate

    entry: NumbaType = kernel(lambda frame: int(bool(loop(*arguments(frame)))))
    entry.compile((types.intp,))
    (compiled,) = entry.overloads.values()
    if needed := _NUMBA_HELPER.findall(compiled.library.get_llvm_str()):
        raise TypeError(f"{name} calls {needed}, which a process without numba lacks.")
    _, _, (code, _) = compiled.library.serialize_using_object_code()
    return b"\0".join([compiled.fndesc.llvm_func_name.encode(), code])


def _numba_type(kinds: Iterator[object]) -> NumbaType:
    match next(kinds):
        case int(length):
            return types.BaseTuple.from_types([_numba_type(kinds) for _ in range(length)])
        case str(cell), dimensions, contiguous:
            layout = "C" if contiguous else "A"
            return types.Array(numba.from_dtype(np.dtype(cell)), dimensions, layout)
        case number:
            return types.float64 if number == "d" else types.int64


def _unpacked(
    context: Context, builder: Builder, kind: NumbaType, frame: Value, places: Iterator[int]
) -> Value:
    """The next value in a frame, where each word is a number or the address of a NumPy array."""

    def word(address: Value, place: int, of: NumbaType = types.intp) -> Value:
        pointer = builder.inttoptr(address, context.get_value_type(of).as_pointer())
        return builder.load(builder.gep(pointer, [address.type(place)]))

    if isinstance(kind, types.BaseTuple):
        items = [_unpacked(context, builder, item, frame, places) for item in kind]
        return context.make_tuple(builder, kind, items)
    if not isinstance(kind, types.Array):
        return word(frame, next(places), kind)
    fields = builder.add(word(frame, next(places)), frame.type(object.__basicsize__))
    shape, strides = (
        [word(word(fields, field), axis) for axis in range(kind.ndim)]
        for field in (_SHAPE, _STRIDES)
    )
    array = context.make_array(kind)(context, builder)
    data = word(fields, _DATA, types.CPointer(kind.dtype))
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return array._getvalue()
