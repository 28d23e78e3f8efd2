"""Matrix products and transpositions, a tile at a time, with the tile in registers.

Where rows do not fill a tile, the last one stands in for the rest, so nothing beyond it is read or written.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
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


def _left(builder: Any, row: Any, at: Any, twins: bool) -> Any:
    if not twins:
        return broadcast(builder, read(builder, row, at, ir.FloatType()))
    both = read(builder, row, at, ir.DoubleType())
    return builder.bitcast(broadcast(builder, both, ir.VectorType(both.type, LANES // 2)), FLOATS)


def _product(
    vectors: int, multiply_add: Callable[..., Any] = simd.multiply_add, twins: bool = False, fetching: bool = False
) -> Any:
    """`product(out, start, a, across, b, rows, depth)` sets out[rows, vectors * LANES] = start + a @ b.

    The columns of `a` are `across` apart, and a `start` at address 0 is zero. The result is each column's highest
    value. With `twins`, odd lanes take the value of `a` that follows the one for even lanes. With `fetching`, a
    last argument gives an address to prefetch from, and how far to move on with each step in depth.
    """
    tall = BLOCK if vectors == 1 else LANES // 2  # half of the registers, of AVX2 or AVX-512

    @instruction(
        types.UniTuple(simd.vector, 2), _MATRIX, _MATRIX, _MATRIX, index, _MATRIX, index, index, *[_MATRIX] * fetching
    )
    def product(
        builder: Any, out: Any, start: Any, a: Any, across: Any, b: Any, rows: Any, depth: Any, *ahead: Any
    ) -> Any:
        number, tops = rows.type, [cgutils.alloca_once_value(builder, FLOATS(-math.inf)) for _ in range(2)]
        columns = [number(at * LANES) for at in range(vectors)]
        fetched = [cgutils.alloca_once_value(builder, builder.extract_value(each, 0)) for each in ahead]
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
                if fetching:
                    simd.fetch(builder, coming := builder.load(fetched[0]))
                    builder.store(builder.add(coming, builder.extract_value(ahead[0], 1)), fetched[0])
                rights = [read(builder, right, column) for column in columns]
                for row, column in cells:
                    left, total = _left(builder, lefts[row], at, twins), totals[row, column]
                    builder.store(multiply_add(builder, left, rights[column], builder.load(total)), total)
            outs, values = _starts(builder, out, own), [builder.load(totals[cell]) for cell in cells]
            for (row, column), value in zip(cells, values, strict=True):
                write(builder, outs[row], columns[column], value)
            for column, top in enumerate(tops[:vectors]):
                highest = functools.reduce(functools.partial(larger, builder), values[column::vectors])
                builder.store(larger(builder, highest, builder.load(top)), top)
        return cgutils.pack_array(builder, [builder.load(top) for top in tops])

    return product


lane_product, panel_product = _product(1), _product(2)
twin_lane_product, twin_panel_product = _product(1, twins=True), _product(2, twins=True)
single_product = _product(2, fetching=True)
pair_product = _product(2, simd.multiply_add_pairs if BFLOAT16 else simd.multiply_add, fetching=True)


def _shuffled(builder: Any, a: Any, b: Any, order: Iterable[int]) -> Any:
    taken = list(order)
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(taken))(taken))


@contextlib.contextmanager
def _blocks(builder: Any, rows: Any, step: int, width: Any) -> Iterator[tuple[Any, Any]]:
    """Every `step`-th row, and in it every BLOCK-th column."""
    number = rows.type
    with (
        cgutils.for_range_slice(builder, number(0), rows, number(step)) as (row, _),
        cgutils.for_range_slice(builder, number(0), width, number(BLOCK)) as (column, _),
    ):
        yield row, column


@instruction(types.void, _MATRIX, _MATRIX, index, index, index)
def transpose(builder: Any, out: Any, source: Any, rows: Any, columns: Any, tall: Any) -> None:
    """out[columns, tall] = source[rows, columns].T. Both sides' rows are padded to a multiple of BLOCK."""
    with _blocks(builder, tall, BLOCK, columns) as (row, column):
        square = [read(builder, at, column, EIGHT) for at in _starts(builder, source, _rows(builder, row, rows, BLOCK))]
        for bit in (1, 2, 4):  # exchange this bit of the row's number with that of the column's
            for low in (at for at in range(BLOCK) if not at & bit):
                a, b = square[low], square[low + bit]
                for half in (0, bit):
                    taken = [BLOCK * bool(at & bit) + (at & ~bit) + half for at in range(BLOCK)]
                    square[low + half] = _shuffled(builder, a, b, taken)
        places = _starts(builder, out, _rows(builder, column, columns, BLOCK))
        for place, value in reversed(list(zip(places, square, strict=True))):  # the last row after its stand-ins
            write(builder, place, row, value)


@instruction(types.void, index, _MATRIX, index, index)
def interleave(builder: Any, out: Any, source: Any, rows: Any, width: Any) -> None:
    """Each two rows become one of twins, twice as wide. An odd row's twin is zero."""
    with _blocks(builder, rows, 2, width) as (row, column):
        first, second = _rows(builder, row, rows, 2)
        a, b = (read(builder, start, column, EIGHT) for start in _starts(builder, source, [first, second]))
        b = builder.select(builder.icmp_signed("==", first, second), EIGHT(0.0), b)
        at = builder.add(builder.mul(row, width), builder.add(column, column))
        write(builder, pointer(builder, out), at, _shuffled(builder, a, b, (n // 2 + n % 2 * BLOCK for n in range(16))))


@instruction(types.void, _MATRIX, index, index, index)
def add_twins(builder: Any, out: Any, source: Any, rows: Any, width: Any) -> None:
    """out[rows, width] is the sum of the even and the odd columns of `source`."""
    with _blocks(builder, rows, 1, width) as (row, column):
        at = builder.shl(builder.add(builder.mul(row, width), column), row.type(1))
        twins = read(builder, pointer(builder, source), at, ir.VectorType(ir.FloatType(), 2 * BLOCK))
        even, odd = (_shuffled(builder, twins, twins, range(first, 2 * BLOCK, 2)) for first in (0, 1))
        write(builder, _starts(builder, out, [row])[0], column, builder.fadd(even, odd))
