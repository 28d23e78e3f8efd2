"""A linear layer and its gradients, CHUNK rows at a time. Both of its widths are multiples of PANEL.

The rows may be the patches of images, which are then cut out as they are needed. With `half`, the factors are
rounded to bfloat16 and multiplied two to a lane; the sums stay in float32.
"""

from .compiling import inline, inner, kernel
from .machine import LANES, PANEL
from .simd import Address, arguments, copy, load, pair, splat, store
from .tiles import pair_product, single_product, transpose

CHUNK = 64


def workspace(inputs: int, outputs: int) -> int:
    """The values of `work` that either kernel needs for each part."""
    return (inputs + 1) * outputs + CHUNK * (inputs + outputs + PANEL)


@inner
def _rows(staged: Address, x: Address, first: int, count: int, inputs: int, grid: tuple[int, int, int]) -> Address:
    """Where `count` rows from `first` onwards are: in `x`, or cut out of it into `staged`.

    `grid` is the side of a patch and how many an image has down and across, or zeros if `x` holds no images.
    """
    side, down, across = grid
    if not side:
        return x + first * inputs
    line, to = across * side, staged
    for row in range(first, first + count):
        corner = x + row // (down * across) * down * across * inputs
        corner += row // across % down * side * line + row % across * side
        for plane in range(corner, corner + inputs * down * across, down * side * line):
            for at in range(0, side, LANES):
                for y in range(side):
                    store(to + y * side + at, load(plane + y * line + at))
            to += side * side
    return staged


@inner
def _ahead(
    turn: int, steps: int, x: Address, row: int, inputs: int, grid: tuple[int, int, int], other: Address, width: int
) -> tuple[Address, int]:
    """What this turn's product prefetches in its `steps`: the chunk at `row` of each channel, then of `other`."""
    side, down, across = grid
    area, patches = (side * side, down * across) if side else (inputs, 1)
    if turn < inputs // area:
        start, size = x + (row // patches * inputs + turn * area) * patches + row % patches * area, CHUNK * area
    else:
        start, size = other + row * width + (turn - inputs // area) * steps * 16, CHUNK * width
        start = start if start < other + row * width + size else other + row * width
    return start, min(16, (size + steps - 1) // steps)  # a cache line at most


@inline
def _pair_up(out: Address, source: Address, size: int, run: int) -> None:
    """Pair each run of values with the next one. `out` may be `source`."""
    for first in range(0, size, 2 * run):
        for at in range(0, run, LANES):
            store(out + first // 2 + at, pair(load(source + first + at), load(source + first + run + at)))


@kernel
def forward(part: int, parts: int, given: int) -> None:
    """out = x @ weight + bias, where `weight` is stored as [outputs, inputs] if `transposed`."""
    work, room, x, weight, bias, out, rows, inputs, outputs, side, down, across, transposed, half = arguments(given)[
        :14
    ]
    panels = work + part * room
    staged = panels + inputs * outputs
    first, last, left, right = rows * part // parts, rows * (part + 1) // parts, 0, outputs
    if rows < outputs // 2 and outputs // PANEL % parts == 0:  # laying the weights out is the larger job, so share that
        first, last, left, right = 0, rows, outputs * part // parts, outputs * (part + 1) // parts
    for column in range(left, right, PANEL):
        panel = panels + column * inputs
        if transposed:
            transpose((panel, PANEL), (weight + column * inputs, inputs), PANEL, inputs, PANEL)
        else:
            copy(panel, PANEL, weight + column, outputs, inputs, PANEL)
        if half:
            _pair_up(panel, panel, inputs * PANEL, LANES * PANEL)
    for row in range(first, last, CHUNK):
        count = min(CHUNK, last - row)
        source = _rows(staged, x, row, count, inputs, (side, down, across))
        if half:
            _pair_up(staged, source, count * inputs, LANES)
        for column in range(left, right, PANEL):
            to, start = (out + row * outputs + column, outputs), (bias + column if bias else 0, 0)
            factor, steps = (panels + column * inputs, PANEL), CHUNK * 2 // LANES * inputs >> half
            ahead = _ahead(column // PANEL, steps, x, row + CHUNK, inputs, (side, down, across), out, outputs)
            if half:
                pair_product(to, start, (staged, inputs // 2), 1, factor, count, inputs // 2, ahead)
            else:
                single_product(to, start, (source, inputs), 1, factor, count, inputs, ahead)


@inline
def _stack(out: Address, source: Address, step: int, count: int, width: int, half: int) -> None:
    """Rows without the gaps between them. With `half` each is paired with the next, and an odd one with zeros."""
    for row in range(0, count, 1 + half):
        for at in range(0, width, LANES):
            value = load(source + row * step + at)
            if half:
                value = pair(value, load(source + (row + 1) * step + at) if row + 1 < count else splat(0.0))
            store(out + (row >> half) * width + at, value)


@kernel
def gradient(part: int, parts: int, given: int) -> None:
    """Each part's `work` starts with `grad.T @ x` over its rows, of which it has some, and then the sum of `grad`."""
    work, room, x, grad, rows, inputs, outputs, side, down, across, half = arguments(given)[:11]
    total = work + part * room
    sums = total + inputs * outputs
    panel = sums + outputs
    paired = panel + CHUNK * PANEL
    staged = paired + CHUNK * outputs
    first, last = rows * part // parts, rows * (part + 1) // parts
    for row in range(first, last, CHUNK):
        count, slopes = min(CHUNK, last - row), grad + row * outputs
        for column in range(0, outputs, LANES):
            value = load(sums + column) if row > first else splat(0.0)
            for at in range(count):
                value = value + load(slopes + at * outputs + column)
            store(sums + column, value)
        if half:
            _stack(paired, slopes, outputs, count, outputs, half)
        source = _rows(staged, x, row, count, inputs, (side, down, across))
        for column in range(0, inputs, PANEL):
            _stack(panel, source + column, inputs, count, PANEL, half)
            to, start = (total + column, inputs), (total + column if row > first else 0, inputs)
            steps = outputs * 2 // LANES * CHUNK >> half
            ahead = _ahead(column // PANEL, steps, x, row + CHUNK, inputs, (side, down, across), grad, outputs)
            if half:
                pair_product(to, start, (paired, 1), outputs, (panel, PANEL), outputs, (count + 1) // 2, ahead)
            else:
                single_product(to, start, (slopes, 1), outputs, (panel, PANEL), outputs, count, ahead)
