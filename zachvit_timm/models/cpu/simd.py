"""A vector of float32 lanes for Numba, so that kernels keep their accumulators in registers."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
BLOCK = 8  # rows that a product accumulates together; head sizes are a multiple of it
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
# 2**x on [-0.5, 0.5], highest power first; the relative error is about 1e-7.
_EXP2 = np.polynomial.Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5]).convert(kind=np.polynomial.Polynomial)


class _VectorType(types.Type):
    pass


vector = _VectorType("zachvit_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into a Numba function. A parameter of None is a flat float32 array."""

    def define(emit: Callable[..., Any]) -> Any:
        def typer(_: Any, *given: Any) -> Any:
            packed = types.StarArgTuple.from_types(given)

            def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
                values = [
                    context.make_array(kind)(context, builder, value).data
                    if wanted is None
                    else context.cast(builder, value, kind, wanted)
                    for value, kind, wanted in zip(
                        cgutils.unpack_tuple(builder, arguments[0]), packed.types, parameters, strict=True
                    )
                ]
                return emit(builder, *values) or context.get_dummy_value()

            return result(packed), generate

        return intrinsic(typer)

    return define


def _broadcast(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, kind(None), _INTS(None))


def _address(builder: Any, array: Any, at: Any, kind: Any = _FLOATS) -> Any:
    return builder.bitcast(builder.gep(array, [at]), kind.as_pointer())


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32"), [a, b, c])


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_instruction(vector, None, types.intp)
def load(builder: Any, array: Any, at: Any) -> Any:
    """`array[at : at + LANES]`."""
    return builder.load(_address(builder, array, at), align=4)


@_instruction(types.void, None, types.intp, vector)
def store(builder: Any, array: Any, at: Any, value: Any) -> None:
    """`array[at : at + LANES] = value`."""
    builder.store(value, _address(builder, array, at), align=4)


@_instruction(vector, types.float32)
def splat(builder: Any, value: Any) -> Any:
    """One number in every lane."""
    return _broadcast(builder, value, _FLOATS)


@_instruction(vector, None, types.intp)
def splat_at(builder: Any, array: Any, at: Any) -> Any:
    """`array[at]` in every lane, without Numba's test for a negative index."""
    return _broadcast(builder, builder.load(builder.gep(array, [at])), _FLOATS)


@_instruction(vector, None, types.intp, types.intp, types.intp)
def gather(builder: Any, array: Any, at: Any, step: Any, count: Any) -> Any:
    """`count` values from `array[at::step]`, then zeros."""
    values, last = _FLOATS(None), builder.sub(count, count.type(1))
    for lane in map(count.type, range(LANES)):
        inside = builder.icmp_signed("<", lane, count)
        offset = builder.add(at, builder.mul(builder.select(inside, lane, last), step))
        values = builder.insert_element(values, builder.load(builder.gep(array, [offset])), lane)
    limit = _broadcast(builder, builder.trunc(count, ir.IntType(32)), _INTS)
    return builder.select(builder.icmp_signed("<", _INTS(list(range(LANES))), limit), values, _FLOATS(0.0))


@_instruction(types.void, None, types.intp, None, types.intp)
def copy_block(builder: Any, out: Any, at: Any, source: Any, start: Any) -> None:
    """`out[at : at + BLOCK] = source[start : start + BLOCK]`."""
    block = ir.VectorType(ir.FloatType(), BLOCK)
    value = builder.load(_address(builder, source, start, block), align=4)
    builder.store(value, _address(builder, out, at, block), align=4)


fma = _instruction(vector, vector, vector, vector)(_fma)
maximum = _instruction(vector, vector, vector)(_maximum)


@_instruction(vector, vector)
def exp2(builder: Any, x: Any) -> Any:
    """`2 ** x` for x <= 0. NaN passes through; the floor at 2 ** -60 keeps slow denormals away."""
    x = _maximum(builder, _FLOATS(-60.0), x)
    # Adding 1.5 * 2**23 rounds to an integer and leaves it, plus the exponent bias, in the low bits.
    shift = _FLOATS(1.5 * 2**23 + 127)
    rounded = builder.fadd(x, shift)
    fraction = builder.fsub(x, builder.fsub(rounded, shift))
    value = _FLOATS(float(_EXP2.coef[-1]))
    for coefficient in _EXP2.coef[-2::-1]:
        value = _fma(builder, value, fraction, _FLOATS(float(coefficient)))
    power = builder.shl(builder.bitcast(rounded, _INTS), _INTS(23))
    return builder.fmul(value, builder.bitcast(power, _FLOATS))


@_instruction(vector, types.uint64, types.uint32, types.uint32, vector)
def mask(builder: Any, key: Any, counter: Any, threshold: Any, gain: Any) -> Any:
    """Dropout factors for positions `counter` onwards: 0 where a keyed hash is below `threshold`, else `gain`."""
    low, high = (builder.trunc(half, ir.IntType(32)) for half in (key, builder.lshr(key, key.type(32))))
    bits = builder.add(_broadcast(builder, builder.add(counter, low), _INTS), _INTS(list(range(LANES))))
    # MurmurHash3's finaliser, with the other half of the key mixed in between its two rounds.
    bits = builder.mul(builder.xor(bits, builder.lshr(bits, _INTS(16))), _INTS(0x85EBCA6B))
    bits = builder.xor(bits, _broadcast(builder, high, _INTS))
    bits = builder.mul(builder.xor(bits, builder.lshr(bits, _INTS(13))), _INTS(0xC2B2AE35))
    dropped = builder.icmp_unsigned("<", bits, _broadcast(builder, threshold, _INTS))
    return builder.select(dropped, _FLOATS(0.0), gain)


def _define_operator(symbol: Any, name: str) -> None:
    apply = _instruction(vector, vector, vector)(lambda builder, a, b: getattr(builder, name)(a, b))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == vector else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
