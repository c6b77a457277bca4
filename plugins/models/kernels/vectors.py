"""SIMD values for kernels, through LLVM's generic vector types, so on any instruction set.

A vector is one or more registers of `LANES` float32 each. `+ - * / < <= > >=` and the functions here work
lane by lane, and stretch a number or a single register to the width of the widest operand. They exist only
inside compiled code, where a count of registers must be a constant.

A place in an array is a tuple of indices, or one offset from its first element. The last axis must be
contiguous. Nothing is checked against the array's bounds.
"""

import operator
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

# Callers do not pass the typing context, which type checkers cannot know.
intrinsic: Any = extending.intrinsic

# The features that numba compiles for, which are also part of its cache's key.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4

_I32 = ir.IntType(32)
_FLOATS, _INTEGERS, _FLAGS = (ir.VectorType(lane, LANES) for lane in (ir.FloatType(), _I32, ir.IntType(1)))


class Vector(types.Type):
    """Float32 lanes, or the flags that a comparison gives."""

    def __init__(self, registers: int, flags: bool = False) -> None:
        self.registers, self.flags = registers, flags
        super().__init__(name=f"{'Flags' if flags else 'Vector'}{registers}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(_FLAGS if vector.flags else _FLOATS, vector.registers))


def _split(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_value(vector, index) for index in range(vector.type.count)]


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(_INTEGERS, list(lanes)))


def _everywhere(builder: Any, number: Any) -> Any:
    single = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _I32(0))
    return _shuffle(builder, single, single, [0] * LANES)


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    shape = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), operands)


def _widest(*operands: Any) -> int:
    return max((operand.registers for operand in operands if isinstance(operand, Vector)), default=1)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code that applies `emit(builder, *registers)` to each register of the operands."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width, columns = signature.return_type.registers, []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, Vector):
                registers = _split(builder, value)
            else:
                registers = [_everywhere(builder, context.cast(builder, value, kind, types.float32))]
            columns.append(registers * width if len(registers) == 1 else registers)
        return cgutils.pack_array(builder, [emit(builder, *row) for row in zip(*columns, strict=True)])

    return generate


def _define(operation: Any, emit: Callable[..., Any], flags: bool = False) -> None:
    def result(a: Any, b: Any) -> Vector | None:
        return Vector(_widest(a, b), flags) if isinstance(a, Vector) or isinstance(b, Vector) else None

    type_callable(operation)(lambda context: result)
    for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(operation, *operands)(_lanewise(emit))


for _name, _emit in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), getattr(ir.IRBuilder, _emit))
    _define(getattr(operator, "i" + _name), getattr(ir.IRBuilder, _emit))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(
        getattr(operator, _name), lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b), True
    )


@intrinsic(prefer_literal=True)
def splat(typing: Any, number: Any, registers: Any) -> Any:
    """That number in every lane."""
    emit = _lanewise(lambda builder, value, _: value)
    return Vector(registers.literal_value)(number, registers), emit


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once where the processor can."""
    emit = _lanewise(lambda builder, *abc: _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, *abc))
    return Vector(_widest(a, b, c))(a, b, c), emit


@intrinsic
def where(typing: Any, flags: Any, a: Any, b: Any) -> Any:
    """`a` where a comparison holds, else `b`. No comparison with NaN holds."""
    return Vector(_widest(flags, a, b))(flags, a, b), _lanewise(ir.IRBuilder.select)


@intrinsic
def as_exponent(typing: Any, a: Any) -> Any:
    """The float whose exponent field holds the lowest bits of `a`."""

    def emit(builder: Any, register: Any) -> Any:
        return builder.bitcast(
            builder.shl(builder.bitcast(register, _INTEGERS), _INTEGERS([23] * LANES)), _FLOATS
        )

    return a(a), _lanewise(emit)


@intrinsic
def total(typing: Any, a: Any) -> Any:
    """The sum of all lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        summed, *others = _split(builder, values[0])
        for register in others:
            summed = builder.fadd(summed, register)
        for level in reversed(range(LANES.bit_length() - 1)):
            partners = (lane ^ 1 << level for lane in range(LANES))
            summed = builder.fadd(summed, _shuffle(builder, summed, summed, partners))
        return builder.extract_element(summed, _I32(0))

    return types.float32(a), generate


def _rearranging(rearrange: Callable[..., list[Any]]) -> Callable[..., Any]:
    """Code that gives `rearrange(builder, registers)` the registers of all vector operands, in order."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = (
            value for kind, value in zip(signature.args, values, strict=True) if isinstance(kind, Vector)
        )
        registers = [register for vector in vectors for register in _split(builder, vector)]
        return cgutils.pack_array(builder, rearrange(builder, registers))

    return generate


@intrinsic
def join(typing: Any, a: Any, b: Any) -> Any:
    """The registers of `a`, then those of `b`."""
    return Vector(a.registers + b.registers)(a, b), _rearranging(lambda builder, registers: registers)


@intrinsic(prefer_literal=True)
def part(typing: Any, a: Any, first: Any, count: Any) -> Any:
    """`count` registers of `a`, from register `first`."""
    taken = slice(first.literal_value, first.literal_value + count.literal_value)
    return Vector(count.literal_value)(a, first, count), _rearranging(
        lambda builder, registers: registers[taken]
    )


@intrinsic
def shifted(typing: Any, a: Any) -> Any:
    """The lanes of `a` from the second on, in one register fewer."""

    def rearrange(builder: Any, registers: list[Any]) -> list[Any]:
        return [_shuffle(builder, *pair, range(1, LANES + 1)) for pair in pairwise(registers)]

    return Vector(a.registers - 1)(a), _rearranging(rearrange)


def _unzip(builder: Any, registers: list[Any]) -> list[Any]:
    pairs = list(zip(registers[::2], registers[1::2], strict=True))
    return [_shuffle(builder, *pair, range(odd, 2 * LANES, 2)) for odd in (0, 1) for pair in pairs]


def _zip(builder: Any, registers: list[Any]) -> list[Any]:
    half = len(registers) // 2
    return [
        _shuffle(builder, *pair, (start + lane // 2 + lane % 2 * LANES for lane in range(LANES)))
        for pair in zip(registers[:half], registers[half:], strict=True)
        for start in (0, LANES // 2)
    ]


@intrinsic
def unzipped(typing: Any, a: Any) -> Any:
    """The even lanes of an even number of registers, then the odd lanes."""
    return a(a), _rearranging(_unzip)


@intrinsic
def zipped(typing: Any, a: Any, b: Any) -> Any:
    """The lanes of `a` and `b` in turn."""
    return Vector(2 * a.registers)(a, b), _rearranging(_zip)


@intrinsic(prefer_literal=True)
def window_sums(typing: Any, a: Any, size: Any) -> Any:
    """The sum of each `size` neighbouring lanes, for a power of two that divides the registers."""

    def rearrange(builder: Any, registers: list[Any]) -> list[Any]:
        while len(registers) * size.literal_value > a.registers:
            registers, half = _unzip(builder, registers), len(registers) // 2
            registers = list(map(builder.fadd, registers[:half], registers[half:]))
        return registers

    return Vector(a.registers // size.literal_value)(a, size), _rearranging(rearrange)


@intrinsic(prefer_literal=True)
def repeated(typing: Any, a: Any, times: Any) -> Any:
    """Each lane `times` times over."""
    count = times.literal_value

    def rearrange(builder: Any, registers: list[Any]) -> list[Any]:
        return [
            _shuffle(builder, register, register, ((piece * LANES + lane) // count for lane in range(LANES)))
            for register in registers
            for piece in range(count)
        ]

    return Vector(a.registers * count)(a, times), _rearranging(rearrange)


@intrinsic
def transposed(typing: Any, a: Any) -> Any:
    """`LANES` registers, with lanes and registers exchanged."""

    def rearrange(builder: Any, registers: list[Any]) -> list[Any]:
        for _ in range(LANES.bit_length() - 1):
            registers = _zip(builder, registers)
        return registers

    return a(a), _rearranging(rearrange)


def _pointers(
    context: Any, builder: Any, signature: Any, values: Any, count: int, step: Any = None
) -> list[Any]:
    """To `count` registers, `step` elements apart, from the array and place that are the first operands."""
    kind, place = signature.args[:2]
    if kind.dtype != types.float32:
        raise TypeError(f"vectors hold float32, not {kind.dtype}")
    array = context.make_array(kind)(context, builder, values[0])
    if isinstance(place, (types.Tuple, types.UniTuple)):
        given = zip(cgutils.unpack_tuple(builder, values[1]), place.types, strict=True)
        *rows, offset = (context.cast(builder, index, of, types.intp) for index, of in given)
        start = cgutils.get_item_pointer(context, builder, kind, array, [*rows, offset.type(0)])
    else:
        start, offset = array.data, context.cast(builder, values[1], place, types.intp)
    start, step = builder.gep(start, [offset]), offset.type(LANES) if step is None else step
    places = (builder.gep(start, [builder.mul(step, step.type(index))]) for index in range(count))
    return [builder.bitcast(place, _FLOATS.as_pointer()) for place in places]


def _masks(builder: Any, lanes: Any, registers: int) -> list[Any]:
    limit = _everywhere(builder, builder.trunc(lanes, _I32))
    indices = (_INTEGERS(list(range(index * LANES, (index + 1) * LANES))) for index in range(registers))
    return [builder.icmp_signed("<", index, limit) for index in indices]


def _read(builder: Any, pointers: list[Any]) -> Any:
    return cgutils.pack_array(builder, [builder.load(pointer, align=4) for pointer in pointers])


def _write(builder: Any, pointers: list[Any], vector: Any) -> None:
    for pointer, register in zip(pointers, _split(builder, vector), strict=True):
        builder.store(register, pointer, align=4)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, place: Any, registers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _read(builder, _pointers(context, builder, signature, values, registers.literal_value))

    return Vector(registers.literal_value)(array, place, registers), generate


@intrinsic
def store(typing: Any, array: Any, place: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _write(builder, _pointers(context, builder, signature, values, vector.registers), values[2])

    return types.void(array, place, vector), generate


@intrinsic(prefer_literal=True)
def load_spaced(typing: Any, array: Any, place: Any, registers: Any, step: Any) -> Any:
    """Registers that start `step` elements apart."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _read(
            builder, _pointers(context, builder, signature, values, registers.literal_value, values[3])
        )

    return Vector(registers.literal_value)(array, place, registers, types.intp), generate


@intrinsic
def store_spaced(typing: Any, array: Any, place: Any, vector: Any, step: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _write(
            builder, _pointers(context, builder, signature, values, vector.registers, values[3]), values[2]
        )

    return types.void(array, place, vector, types.intp), generate


@intrinsic(prefer_literal=True)
def load_first(typing: Any, array: Any, place: Any, registers: Any, lanes: Any) -> Any:
    """Read at most `lanes` elements. The other lanes are zero."""
    count = registers.literal_value

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _pointers(context, builder, signature, values, count)
        result = cgutils.alloca_once(builder, ir.ArrayType(_FLOATS, count))
        whole = builder.icmp_signed(">=", values[3], values[3].type(count * LANES))
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                builder.store(_read(builder, pointers), result)
            with masked:
                read = [
                    _call(
                        builder, f"llvm.masked.load.v{LANES}f32.p0", _FLOATS, at, _I32(4), mask, _FLOATS(None)
                    )
                    for at, mask in zip(pointers, _masks(builder, values[3], count), strict=True)
                ]
                builder.store(cgutils.pack_array(builder, read), result)
        return builder.load(result)

    return Vector(count)(array, place, registers, types.intp), generate


@intrinsic
def store_first(typing: Any, array: Any, place: Any, vector: Any, lanes: Any) -> Any:
    """Write at most `lanes` elements."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = _pointers(context, builder, signature, values, vector.registers)
        whole = builder.icmp_signed(">=", values[3], values[3].type(vector.registers * LANES))
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                _write(builder, pointers, values[2])
            with masked:
                masks = _masks(builder, values[3], vector.registers)
                for register, at, mask in zip(_split(builder, values[2]), pointers, masks, strict=True):
                    _call(
                        builder,
                        f"llvm.masked.store.v{LANES}f32.p0",
                        ir.VoidType(),
                        register,
                        at,
                        _I32(4),
                        mask,
                    )

    return types.void(array, place, vector, types.intp), generate
