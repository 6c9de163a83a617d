"""A vector register as a numba type.

The compiler cannot keep a block of sums in registers across an inner loop by itself, and that
is what brings a matrix product near the processor's limit. LLVM lowers these operations for
whatever processor it runs on.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from mahalo.rows.kernels.compiled.memory import REGISTER_BYTES

F = TypeVar("F", bound=Callable[..., object])
# One register of numbers. It exists only in compiled code, so Python has no type for it.
Vector: TypeAlias = Any
# numba and llvmlite have no static types. An operation is called with the numba types of its
# arguments. It returns its signature, and a function that emits LLVM instructions for their values.
NumbaType: TypeAlias = Any
Context: TypeAlias = Any
Builder: TypeAlias = Any
Value: TypeAlias = Any
Signature: TypeAlias = object
Definition: TypeAlias = tuple[Signature, Callable[..., Value | None]]
Operation: TypeAlias = Callable[..., Vector]

# The loops allocate nothing, so they can do without counting references to their arrays.
_OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}


def kernel(function: F) -> F:
    """Compile a loop, which a `Loop` of its name then runs."""
    return cast(F, njit(**_OPTIONS)(function))


def step(function: F) -> F:
    """Compile a part of a kernel, to be merged into its callers."""
    return cast(F, njit(forceinline=True, **_OPTIONS)(function))


def total(function: F) -> F:
    """Compile a `step` that may add up in any order, so that the compiler can use vectors."""
    return cast(F, njit(forceinline=True, fastmath={"reassoc", "contract"}, **_OPTIONS)(function))


def operation(definition: Callable[..., Definition]) -> Operation:
    return cast(Operation, intrinsic(definition))


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: NumbaType) -> None:
        self.dtype = dtype
        self.lanes = REGISTER_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Vector({dtype})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Context, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(_Vector)(_VectorModel)


def _lane(index: int) -> Value:
    return ir.IntType(32)(index)


def _spread(builder: Builder, value: Value, vector: _Vector) -> Value:
    empty = ir.VectorType(value.type, vector.lanes)(ir.Undefined)
    first = builder.insert_element(empty, value, _lane(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), vector.lanes)(None))


def _vector_at(
    context: Context, builder: Builder, array_type: NumbaType, array: Value, index: Value
) -> Value:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(_Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _cell_at(builder: Builder, element: ir.Type, address: Value, stride: Value, lane: int) -> Value:
    offset = builder.mul(stride, stride.type(lane))
    return builder.inttoptr(builder.add(address, offset), element.as_pointer())


@operation
def lanes(_: Context, array: NumbaType) -> Definition:
    """How many of the array's cells one vector holds."""
    count = _Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@operation
def load(_: Context, array: NumbaType, index: NumbaType) -> Definition:
    """The vector that starts at a flat index of a contiguous array."""

    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
        return builder.load(_vector_at(context, builder, array, *args), align=1)

    return _Vector(array.dtype)(array, types.intp), generate


@operation
def store(_: Context, array: NumbaType, index: NumbaType, vector: NumbaType) -> Definition:
    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> None:
        builder.store(args[2], _vector_at(context, builder, array, *args[:2]), align=1)

    return types.none(array, types.intp, _Vector(array.dtype)), generate


@operation
def splat(_: Context, value: NumbaType) -> Definition:
    """One number in every lane."""
    result = _Vector(value)
    return result(value), lambda context, builder, _, args: _spread(builder, args[0], result)


@operation
def broadcast(_: Context, array: NumbaType, index: NumbaType) -> Definition:
    """One cell in every lane, without the test for a negative index that `array[index]` makes."""
    result = _Vector(array.dtype)

    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
        data = context.make_array(array)(context, builder, args[0]).data
        return _spread(builder, builder.load(builder.gep(data, [args[1]])), result)

    return result(array, types.intp), generate


@operation
def gather(
    _: Context, address: NumbaType, stride: NumbaType, source: NumbaType, target: NumbaType
) -> Definition:
    """Cells of `source`'s type that lie `stride` bytes apart, as a vector of `target`'s type."""
    result = _Vector(target.dtype)

    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
        element = context.get_value_type(source.dtype)
        vector = context.get_value_type(result)(ir.Undefined)
        for lane in range(result.lanes):
            cell = builder.load(_cell_at(builder, element, args[0], args[1], lane))
            cell = context.cast(builder, cell, source.dtype, target.dtype)
            vector = builder.insert_element(vector, cell, _lane(lane))
        return vector

    return result(types.intp, types.intp, source, target), generate


@operation
def scatter(
    _: Context, address: NumbaType, stride: NumbaType, target: NumbaType, vector: NumbaType
) -> Definition:
    """Write a vector to cells of `target`'s type that lie `stride` bytes apart."""

    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> None:
        element = context.get_value_type(target.dtype)
        for lane in range(vector.lanes):
            cell = builder.extract_element(args[3], _lane(lane))
            cell = context.cast(builder, cell, vector.dtype, target.dtype)
            builder.store(cell, _cell_at(builder, element, args[0], args[1], lane))

    return types.none(types.intp, types.intp, target, vector), generate


@operation
def prefetch(_: Context, address: NumbaType) -> Definition:
    """Ask for the memory at an address to be brought near. Any address is allowed."""

    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> None:
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, *[ir.IntType(32)] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _lane(0), _lane(2), _lane(1)])

    return types.none(types.intp), generate


def _arithmetic(instruction: str) -> Operation:
    def definition(_: Context, left: NumbaType, right: NumbaType) -> Definition:
        def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
            # Contraction fuses a product with its sum, and unlike other shortcuts keeps NaN.
            return getattr(builder, instruction)(*args, flags=("contract",))

        return left(left, right), generate

    return operation(definition)


add, subtract, multiply, divide = map(_arithmetic, ("fadd", "fsub", "fmul", "fdiv"))


@operation
def nan_to_zero(_: Context, vector: NumbaType) -> Definition:
    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
        missing = builder.fcmp_unordered("uno", args[0], args[0])
        return builder.select(missing, args[0].type(None), args[0])

    return vector(vector), generate


@operation
def lane_sum(_: Context, vector: NumbaType) -> Definition:
    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
        sums, half = args[0], vector.lanes
        while half := half // 2:
            picks = (ir.VectorType(ir.IntType(32), half)([*range(i, i + half)]) for i in (0, half))
            sums = builder.fadd(*[builder.shuffle_vector(sums, sums, pick) for pick in picks])
        return builder.extract_element(sums, _lane(0))

    return vector.dtype(vector), generate


@operation
def add_pair_products(_: Context, sums: NumbaType, left: NumbaType, right: NumbaType) -> Definition:
    """To each int32 lane, add the dot product of the two int16 that each side packs in it."""

    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
        count = sums.lanes
        short, wide = (ir.VectorType(ir.IntType(bits), 2 * count) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(x, short), wide) for x in args[1:]))
        picks = (ir.VectorType(ir.IntType(32), count)([*range(i, 2 * count, 2)]) for i in (0, 1))
        pairs = builder.add(*(builder.shuffle_vector(products, products, pick) for pick in picks))
        return builder.add(args[0], pairs)

    return sums(sums, sums, sums), generate


@operation
def greater(_: Context, left: NumbaType, right: NumbaType) -> Definition:
    """A number that has one bit set for each integer lane in which `left` is greater."""

    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
        bits = builder.bitcast(builder.icmp_signed(">", *args), ir.IntType(left.lanes))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(left, left), generate


@operation
def all_finite(_: Context, times_zero: NumbaType) -> Definition:
    """Whether a vector that was multiplied by zero had been finite: otherwise it holds NaN."""

    def generate(context: Context, builder: Builder, _: Signature, args: list[Value]) -> Value:
        bits = ir.IntType(times_zero.lanes)
        unordered = builder.bitcast(builder.fcmp_unordered("uno", args[0], args[0]), bits)
        return builder.icmp_unsigned("==", unordered, bits(0))

    return types.boolean(times_zero), generate
