"""A cheap approximate inverse of a weighted Laplacian on a grid."""

from typing import NamedTuple

import numpy as np

from skiagraph.core.arrays import Array
from skiagraph.core.devices import CPU, Device, each_column, each_row, own_row, wait_for_all, wait_for_row
from skiagraph.core.kernels import helper, kernel

_DAMPING = np.float32(0.8)
_KEPT = np.float32(1) - _DAMPING
_QUARTER, _ZERO = np.float32(0.25), np.float32(0)

# What each level holds: the weights of the links to the next row and column, the damping over the
# diagonal, and the equation's terms.
_DOWN, _RIGHT, _GAIN, _GUESS, SCREEN, SOURCE, RESULT = range(7)


class Levels(NamedTuple):
    """All levels in one array, so that one launch runs a cycle.

    Each is padded to even sides, and has a border of one around that.
    """

    planes: Array  # (7, the size of all levels) float32
    layout: Array  # (levels, 3): where each starts, and its rows and columns


def _padded(values: Array) -> Array:
    rows, columns = values.shape
    out = np.zeros((rows + 2 + rows % 2, columns + 2 + columns % 2), np.float32)
    out[1 : rows + 1, 1 : columns + 1] = values
    return out


class Multigrid:
    """One V-cycle for inflow(weights * differences(x)) + screen * x = source, in float32.

    Write the `SCREEN`, call `take_screen`, write the `SOURCE`, call `cycle`, and read the `RESULT`. On
    even weights a cycle removes at least 60% of every component of the error, and overshoots none.
    """

    def __init__(self, weights: Array, device: Device = CPU) -> None:
        down, right = weights
        self._device, self._shape = device, down.shape
        links = []
        while True:
            last = down.size == 1
            down, right = _padded(down), _padded(right)
            links.append((down, right))
            if last:
                break
            down = (down[2:-1:2, 1:-1:2] + down[2:-1:2, 2:-1:2]) / 2
            right = (right[1:-1:2, 2:-1:2] + right[2:-1:2, 2:-1:2]) / 2
        starts = np.cumsum([0, *(down.size for down, _ in links)])
        planes = np.zeros((7, starts[-1]), np.float32)
        for start, pair in zip(starts, links, strict=False):
            planes[:2, start : start + pair[0].size] = np.reshape(pair, (2, -1))
        layout = np.c_[starts[:-1], [down.shape for down, _ in links]].astype(np.int64, order="C")
        self.levels = device.put(Levels(planes, layout))

    def plane(self, which: int) -> Array:
        """A view of the finest level, on the CPU. Kernels use `finest_row`."""
        _, rows, columns = self.levels.layout[0]
        padded = self.levels.planes[which, : rows * columns].reshape(rows, columns)
        return padded[1 : self._shape[0] + 1, 1 : self._shape[1] + 1]

    def take_screen(self) -> None:
        self._device.run(_take_screen, self._shape[0], self.levels)

    def cycle(self) -> None:
        self._device.run(_cycle, self._shape[0], self.levels)


@helper
def _place(levels: Levels, level: int, y: int) -> int:
    """Where a row starts in the planes. The border's are -1 and the one after the last."""
    return levels.layout[level, 0] + (y + 1) * levels.layout[level, 2] + 1


@helper
def finest_row(levels: Levels, y: int) -> int:
    return _place(levels, 0, y)


@helper
def _sides(levels: Levels, level: int) -> tuple[int, int]:
    return levels.layout[level, 1] - 2, levels.layout[level, 2] - 2


@kernel
def _take_screen(start: int, stop: int, levels: Levels) -> None:
    planes = levels.planes
    for level in range(len(levels.layout)):
        rows, width = _sides(levels, level)
        for y in each_row(0, rows):
            at = _place(levels, level, y)
            screen, gain = planes[SCREEN, at:], planes[_GAIN, at:]
            up, down = planes[_DOWN, at - width - 2 :], planes[_DOWN, at:]
            back, on = planes[_RIGHT, at - 1 :], planes[_RIGHT, at:]
            for x in each_column(width):
                diagonal = down[x] + on[x] + up[x] + back[x] + screen[x]
                gain[x] = _DAMPING / diagonal if diagonal > 0 else _ZERO
            if y % 2 == 0 and level + 1 < len(levels.layout):
                below, sums = screen[width + 2 :], planes[SCREEN, _place(levels, level + 1, y // 2) :]
                for x in each_column(width // 2):
                    sums[x] = (screen[2 * x] + below[2 * x]) + (screen[2 * x + 1] + below[2 * x + 1])
        wait_for_all()


@kernel
def _cycle(start: int, stop: int, levels: Levels) -> None:
    last = len(levels.layout) - 1
    for level in range(last + 1):
        _first_step(levels, level, _GUESS if level < last else RESULT)
        wait_for_all()
        if level < last:
            _restrict(levels, level)
            wait_for_all()
    for level in range(last - 1, -1, -1):
        _interpolate(levels, level)
        wait_for_all()
        _second_step(levels, level)
        wait_for_all()


@helper
def _first_step(levels: Levels, level: int, plane: int) -> None:
    """A Jacobi step from zero."""
    planes, (rows, width) = levels.planes, _sides(levels, level)
    for y in each_row(0, rows):
        at = _place(levels, level, y)
        guess, gain, source = planes[plane, at:], planes[_GAIN, at:], planes[SOURCE, at:]
        for x in each_column(width):
            guess[x] = gain[x] * source[x]


@helper
def _neighbour_sum(planes: Array, at: int, width: int, out: Array) -> None:
    """The weighted sum of the guess around each node of a row."""
    above, below = planes[_GUESS, at - width - 2 :], planes[_GUESS, at + width + 2 :]
    left, right = planes[_GUESS, at - 1 :], planes[_GUESS, at + 1 :]
    up, down = planes[_DOWN, at - width - 2 :], planes[_DOWN, at:]
    back, on = planes[_RIGHT, at - 1 :], planes[_RIGHT, at:]
    for x in each_column(width):
        out[x] = up[x] * above[x] + down[x] * below[x] + back[x] * left[x] + on[x] * right[x]


@helper
def _restrict(levels: Levels, level: int) -> None:
    """The sum over each 2 x 2 block of the residual that the first step leaves."""
    planes, (rows, width) = levels.planes, _sides(levels, level)
    for pair in each_row(0, rows // 2):
        # The result is free until the second step.
        at, spare = _place(levels, level, 2 * pair), _place(levels, level, 2 * own_row(0))
        upper, lower = planes[RESULT, spare:], planes[RESULT, spare + width + 2 :]
        _neighbour_sum(planes, at, width, upper)
        _neighbour_sum(planes, at + width + 2, width, lower)
        first, second = planes[SOURCE, at:], planes[SOURCE, at + width + 2 :]
        for x in each_column(width):
            upper[x] += lower[x] + _KEPT * (first[x] + second[x])
        wait_for_row()
        sums = planes[SOURCE, _place(levels, level + 1, pair) :]
        for x in each_column(width // 2):
            sums[x] = upper[2 * x] + upper[2 * x + 1]
        wait_for_row()


@helper
def _interpolate(levels: Levels, level: int) -> None:
    """Add the coarse result to the guess, interpolated along its links only."""
    planes, (rows, width) = levels.planes, _sides(levels, level)
    for pair in each_row(0, rows // 2):
        at, spare = _place(levels, level + 1, pair), _place(levels, level, 2 * own_row(0))
        even, odd = planes[RESULT, spare:], planes[RESULT, spare + width + 2 :]
        left, block, right = planes[RESULT, at - 1 :], planes[RESULT, at:], planes[RESULT, at + 1 :]
        back, on = planes[_RIGHT, at - 1 :], planes[_RIGHT, at:]
        for lower in range(2):
            other = planes[RESULT, _place(levels, level + 1, pair - 1 + 2 * lower) :]
            link = planes[_DOWN, _place(levels, level + 1, pair - 1 + lower) :]
            for x in each_column(width // 2):
                middle = block[x] + (other[x] - block[x]) * (_QUARTER if link[x] > 0 else _ZERO)
                even[x] = middle + (left[x] - block[x]) * (_QUARTER if back[x] > 0 else _ZERO)
                odd[x] = middle + (right[x] - block[x]) * (_QUARTER if on[x] > 0 else _ZERO)
            guess = planes[_GUESS, _place(levels, level, 2 * pair + lower) :]
            for x in each_column(width // 2):
                guess[2 * x] += even[x]
                guess[2 * x + 1] += odd[x]


@helper
def _second_step(levels: Levels, level: int) -> None:
    planes, (rows, width) = levels.planes, _sides(levels, level)
    for y in each_row(0, rows):
        at = _place(levels, level, y)
        result, guess = planes[RESULT, at:], planes[_GUESS, at:]
        gain, source = planes[_GAIN, at:], planes[SOURCE, at:]
        _neighbour_sum(planes, at, width, result)
        for x in each_column(width):
            result[x] = _KEPT * guess[x] + gain[x] * (result[x] + source[x])
