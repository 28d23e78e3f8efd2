"""Matrix products and transpositions, a tile at a time, with the tile in registers.

Where rows do not fill a tile, the last one stands in for the rest, so nothing beyond it is read or written.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from . import simd
from .machine import BFLOAT16, BLOCK, LANES
from .simd import EIGHT, FLOATS, broadcast, index, instruction, larger, pointer, read, write

_MATRIX = types.UniTuple(index, 2)  # its address, and the step to the next row


def _rows(builder: Any, first: Any, count: Any, most: int) -> list[Any]:
    last = builder.sub(count, count.type(1))
    wanted = (builder.add(first, count.type(row)) for row in range(most))
    return [builder.select(builder.icmp_signed("<", row, last), row, last) for row in wanted]


def _starts(builder: Any, matrix: Any, rows: list[Any]) -> list[Any]:
    address, step = cgutils.unpack_tuple(builder, matrix)
    return [builder.gep(pointer(builder, address), [builder.mul(row, step)]) for row in rows]


def _product(tall: int, vectors: int, multiply_add: Callable[..., Any]) -> Any:
    """`product(out, start, a, across, b, rows, depth)` sets out[rows, vectors * LANES] = start + a @ b.

    The columns of `a` are `across` apart, and a `start` at address 0 is zero. The result is each lane's highest value.
    """

    @instruction(simd.vector, _MATRIX, _MATRIX, _MATRIX, index, _MATRIX, index, index)
    def product(builder: Any, out: Any, start: Any, a: Any, across: Any, b: Any, rows: Any, depth: Any) -> Any:
        number, top = rows.type, cgutils.alloca_once_value(builder, FLOATS(-math.inf))
        columns = [number(at * LANES) for at in range(vectors)]
        with cgutils.for_range_slice(builder, number(0), rows, number(tall)) as (first, _):
            own = _rows(builder, first, rows, tall)
            cells = list(itertools.product(range(tall), range(vectors)))
            totals = {cell: cgutils.alloca_once_value(builder, FLOATS(0.0)) for cell in cells}
            with builder.if_then(builder.icmp_signed("!=", builder.extract_value(start, 0), number(0))):
                starts = _starts(builder, start, own)
                for row, column in cells:
                    builder.store(read(builder, starts[row], columns[column]), totals[row, column])
            lefts = _starts(builder, a, own)
            with cgutils.for_range(builder, depth) as k:
                (right,), at = _starts(builder, b, [k.index]), builder.mul(k.index, across)
                rights = [read(builder, right, column) for column in columns]
                for row, column in cells:
                    left, total = broadcast(builder, read(builder, lefts[row], at, ir.FloatType())), totals[row, column]
                    builder.store(multiply_add(builder, left, rights[column], builder.load(total)), total)
            outs, values = _starts(builder, out, own), [builder.load(totals[cell]) for cell in cells]
            for (row, column), value in zip(cells, values, strict=True):
                write(builder, outs[row], columns[column], value)
            builder.store(functools.reduce(functools.partial(larger, builder), [*values, builder.load(top)]), top)
        return builder.load(top)

    return product


lane_product = _product(BLOCK, 1, simd.multiply_add)
panel_product = _product(LANES // 2, 2, simd.multiply_add)  # half of the registers, of AVX2 or AVX-512
pair_product = _product(LANES // 2, 2, simd.multiply_add_pairs if BFLOAT16 else simd.multiply_add)


@instruction(types.void, _MATRIX, _MATRIX, index, index, index)
def transpose(builder: Any, out: Any, source: Any, rows: Any, columns: Any, tall: Any) -> None:
    """out[columns, tall] = source[rows, columns].T. Both sides' rows are padded to a multiple of BLOCK."""
    number, order = rows.type, ir.VectorType(ir.IntType(32), BLOCK)
    with (
        cgutils.for_range_slice(builder, number(0), tall, number(BLOCK)) as (row, _),
        cgutils.for_range_slice(builder, number(0), columns, number(BLOCK)) as (column, _),
    ):
        square = [read(builder, at, column, EIGHT) for at in _starts(builder, source, _rows(builder, row, rows, BLOCK))]
        for bit in (1, 2, 4):  # exchange this bit of the row's number with that of the column's
            for low in (at for at in range(BLOCK) if not at & bit):
                a, b = square[low], square[low + bit]
                for half in (0, bit):
                    taken = [BLOCK * bool(at & bit) + (at & ~bit) + half for at in range(BLOCK)]
                    square[low + half] = builder.shuffle_vector(a, b, order(taken))
        places = _starts(builder, out, _rows(builder, column, columns, BLOCK))
        for place, value in reversed(list(zip(places, square, strict=True))):  # the last row after its stand-ins
            write(builder, place, row, value)
