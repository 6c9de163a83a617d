"""A number for each member of a committee, as a numba type with ordinary arithmetic.

Members lie along the last axis of an array. `get` and `put` index its other axes, flattened.
"""

import operator
from collections.abc import Callable

from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, register_model, type_callable

from mahalo.rows.kernels.compiled.cells import MEMBERS
from mahalo.rows.kernels.loops import simd
from mahalo.rows.kernels.loops.simd import Builder, Context, Definition, NumbaType, Signature, Value


class _Members(simd._Vector):
    def __init__(self) -> None:
        self.dtype, self.lanes = types.float64, MEMBERS
        types.Type.__init__(self, name="Members")


register_model(_Members)(simd._VectorModel)
_EACH = _Members()


def _address(context: Context, builder: Builder, kind: NumbaType, args: list[Value]) -> Value:
    data = context.make_array(kind)(context, builder, args[0]).data
    cell = builder.gep(data, [builder.mul(args[1], args[1].type(MEMBERS))])
    return builder.bitcast(cell, context.get_value_type(_EACH).as_pointer())


@simd.operation
def get(_: Context, array: NumbaType, index: NumbaType) -> Definition:
    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
        return builder.load(_address(context, builder, array, args), align=1)

    return _EACH(array, types.intp), generate


@simd.operation
def put(_: Context, array: NumbaType, index: NumbaType, value: NumbaType) -> Definition:
    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> None:
        builder.store(args[2], _address(context, builder, array, args), align=1)

    return types.none(array, types.intp, _EACH), generate


@simd.operation
def same(_: Context, value: NumbaType) -> Definition:
    """One number for all members."""
    return _EACH(types.float64), lambda _, builder, __, args: simd._spread(builder, args[0], _EACH)


@simd.operation
def root(_: Context, value: NumbaType) -> Definition:
    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
        kind = cgutils.ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.sqrt.v{MEMBERS}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _EACH(_EACH), generate


def _define(function: Callable[..., object], instruction: str) -> None:
    """An LLVM instruction, or else the comparison that picks the first of two values."""

    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
        if instruction.isalpha():
            return getattr(builder, instruction)(*args, flags=("contract",))
        return builder.select(builder.fcmp_ordered(instruction, *args), *args)

    type_callable(function)(lambda _: lambda a, b: _EACH if a == b == _EACH else None)
    lower_builtin(function, _Members, _Members)(generate)


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), "f" + _name)
    _define(getattr(operator, "i" + _name), "f" + _name)
_define(operator.truediv, "fdiv")
_define(min, "<")
_define(max, ">")
