"""A vector of float32 lanes for Numba.

Memory is reached by `Address`, which counts float32 values from the start of memory, so that adding to one moves
along a tensor. Nothing checks bounds: `functions` passes only whole, contiguous tensors of the right shapes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from .machine import BLOCK, LANES
from .plain import MURMUR

Address = int
ARGUMENTS = 16  # of a kernel, at most
FLOATS = ir.VectorType(ir.FloatType(), LANES)
EIGHT = ir.VectorType(ir.FloatType(), BLOCK)
_INTS = ir.VectorType(ir.IntType(32), LANES)
# 2**x on [-0.5, 0.5], highest power first; the relative error is about 1e-7.
_EXP2 = np.polynomial.Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5]).convert(kind=np.polynomial.Polynomial)


class _VectorType(types.Type):
    pass


vector, index = _VectorType("zachvit_vector"), types.intp
_mask = types.uint16 if LANES == 16 else types.uint8


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


def instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into a Numba function."""

    def define(emit: Callable[..., Any]) -> Any:
        def typer(_: Any, *given: Any) -> Any:
            packed = types.StarArgTuple.from_types(given)

            def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
                triples = zip(cgutils.unpack_tuple(builder, arguments[0]), packed.types, parameters, strict=True)
                values = [context.cast(builder, *triple) for triple in triples]
                return emit(builder, *values) or context.get_dummy_value()

            return result(packed), generate

        return intrinsic(typer)

    return define


def pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(builder.shl(address, address.type(2)), ir.FloatType().as_pointer())


def read(builder: Any, start: Any, at: Any, kind: Any = FLOATS) -> Any:
    return builder.load(builder.bitcast(builder.gep(start, [at]), kind.as_pointer()), align=4)


def write(builder: Any, start: Any, at: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(builder.gep(start, [at]), value.type.as_pointer()), align=4)


def broadcast(builder: Any, value: Any, kind: Any = FLOATS) -> Any:
    first = builder.insert_element(kind(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, kind(None), ir.VectorType(ir.IntType(32), kind.count)(None))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)


def multiply_add_pairs(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Each lane of `a` and `b` is a `pair`, and both products are added to `c`."""
    pairs = (builder.bitcast(value, _INTS) for value in (a, b))
    return _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, c, *pairs)


def larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@instruction(types.UniTuple(index, ARGUMENTS), index)
def arguments(builder: Any, given: Any) -> Any:
    return builder.load(builder.inttoptr(given, ir.ArrayType(given.type, ARGUMENTS).as_pointer()))


@instruction(types.void, index, index, index, index)
def call_kernel(builder: Any, kernel: Any, *values: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [kernel.type] * len(values))
    builder.call(builder.inttoptr(kernel, kind.as_pointer()), values)


@instruction(vector, index)
def load(builder: Any, at: Any) -> Any:
    return read(builder, pointer(builder, at), at.type(0))


@instruction(types.void, index, vector)
def store(builder: Any, at: Any, value: Any) -> None:
    write(builder, pointer(builder, at), at.type(0), value)


@instruction(types.void, index, index, index, index, index, index)
def copy(builder: Any, out: Any, out_step: Any, source: Any, step: Any, rows: Any, width: Any) -> None:
    """Rows whose width is a multiple of BLOCK."""
    with cgutils.for_range_slice(builder, width.type(0), width, width.type(BLOCK)) as (column, _):
        to, start = (builder.gep(pointer(builder, address), [column]) for address in (out, source))
        with cgutils.for_range(builder, rows) as row:
            value = read(builder, start, builder.mul(row.index, step), EIGHT)
            write(builder, to, builder.mul(row.index, out_step), value)


def fetch(builder: Any, address: Any) -> None:
    """Start bringing a line to the second-level cache. Any address is safe."""
    line = builder.bitcast(pointer(builder, address), cgutils.voidptr_t)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, *map(ir.IntType(32), (0, 2, 1)))


prefetch = instruction(types.void, index)(fetch)


@instruction(vector, types.float32)
def splat(builder: Any, value: Any) -> Any:
    """One number in every lane."""
    return broadcast(builder, value)


fma = instruction(vector, vector, vector, vector)(multiply_add)


@instruction(vector, vector, vector)
def pair(builder: Any, a: Any, b: Any) -> Any:
    """Both rounded to bfloat16, side by side in each lane."""
    a, b = (builder.add(builder.bitcast(value, _INTS), _INTS(0x8000)) for value in (a, b))
    return builder.bitcast(builder.or_(builder.lshr(a, _INTS(16)), builder.and_(b, _INTS(0xFFFF0000))), FLOATS)


@instruction(vector, vector)
def exp2(builder: Any, x: Any) -> Any:
    """`2 ** x` for x <= 0. NaN passes through; the floor at 2 ** -60 keeps slow denormals away."""
    x = larger(builder, FLOATS(-60.0), x)
    # Adding 1.5 * 2**23 rounds to an integer and leaves it, plus the exponent bias, in the low bits.
    shift = FLOATS(1.5 * 2**23 + 127)
    rounded = builder.fadd(x, shift)
    fraction = builder.fsub(x, builder.fsub(rounded, shift))
    value = FLOATS(float(_EXP2.coef[-1]))
    for coefficient in _EXP2.coef[-2::-1]:
        value = multiply_add(builder, value, fraction, FLOATS(float(coefficient)))
    power = builder.shl(builder.bitcast(rounded, _INTS), _INTS(23))
    return builder.fmul(value, builder.bitcast(power, FLOATS))


@instruction(vector, vector)
def lane_sum(builder: Any, value: Any) -> Any:
    """In every lane."""
    for bit in range(LANES.bit_length() - 1):
        value = builder.fadd(value, builder.shuffle_vector(value, value, _INTS([at ^ 1 << bit for at in range(LANES)])))
    return value


@instruction(vector, vector)
def root(builder: Any, value: Any) -> Any:
    return _call(builder, f"llvm.sqrt.v{LANES}f32", FLOATS, value)


@instruction(_mask, types.uint64, types.uint32, types.uint32)
def draw_mask(builder: Any, key: Any, counter: Any, threshold: Any) -> Any:
    """A bit for each position from `counter` onwards: whether its keyed hash reaches `threshold`."""
    low, high = (builder.trunc(half, ir.IntType(32)) for half in (key, builder.lshr(key, key.type(32))))
    bits = builder.add(broadcast(builder, builder.add(counter, low), _INTS), _INTS(list(range(LANES))))
    # MurmurHash3's finaliser, with the other half of the key mixed in between its two rounds.
    bits = builder.mul(builder.xor(bits, builder.lshr(bits, _INTS(16))), _INTS(MURMUR[0]))
    bits = builder.xor(bits, broadcast(builder, high, _INTS))
    bits = builder.mul(builder.xor(bits, builder.lshr(bits, _INTS(13))), _INTS(MURMUR[1]))
    return builder.bitcast(builder.icmp_unsigned(">=", bits, broadcast(builder, threshold, _INTS)), ir.IntType(LANES))


@instruction(vector, vector, _mask)
def masked(builder: Any, value: Any, mask: Any) -> Any:
    return builder.select(builder.bitcast(mask, ir.VectorType(ir.IntType(1), LANES)), value, FLOATS(0.0))


def _mask_place(builder: Any, masks: Any, number: Any) -> Any:
    return builder.gep(builder.bitcast(pointer(builder, masks), ir.IntType(LANES).as_pointer()), [number])


@instruction(types.void, index, index, _mask)
def store_mask(builder: Any, masks: Any, number: Any, mask: Any) -> None:
    builder.store(mask, _mask_place(builder, masks, number))


@instruction(_mask, index, index)
def load_mask(builder: Any, masks: Any, number: Any) -> Any:
    return builder.load(_mask_place(builder, masks, number))


def _define_operator(symbol: Any, name: str) -> None:
    apply = instruction(vector, vector, vector)(lambda builder, a, b: getattr(builder, name)(a, b))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == vector else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
