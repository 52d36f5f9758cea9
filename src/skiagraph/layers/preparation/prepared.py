"""A run as the methods take it: whole levels of attenuation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from skiagraph.core.arrays import Array
from skiagraph.core.threads import in_bands, in_threads
from skiagraph.core.values import Run
from skiagraph.layers.preparation.stabilising import Pan

TOP_LEVEL = 65535
MARGIN = 0.2  # of its range: the room that a live run leaves on each side, for frames to come


@dataclass(frozen=True, eq=False)
class Prepared:
    """Attenuation is `origin + scale * levels` inside the field, and 0 outside."""

    run: Run  # with its encoding settled
    levels: Array  # (T, H, W) uint16, 0 outside the field
    scale: float
    origin: float
    field_of_view: Array  # (H, W) bool
    used: Array  # the frames that the static layer is estimated from
    extent: tuple[int, int]  # the levels that stand for 0 and 255 in the paper
    blank: frozenset[int] = frozenset()
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    pan: Pan | None = None

    def _in_field(self, attenuation: Array) -> Array:
        precise = self.run.encoding == "attenuation" and self.run.frames.itemsize > 4
        return np.where(self.field_of_view, attenuation, 0).astype(
            np.float64 if precise else np.float32, copy=False
        )

    def attenuation(self, levels: Array) -> Array:
        if self.run.encoding == "attenuation":
            return self._in_field(levels * self.scale + self.origin)
        values = np.multiply(levels, self.scale, dtype=np.float32)
        return values + np.float32(self.origin) * self.field_of_view if self.origin else values

    def frame(self, index: int) -> Array:
        # For given attenuation the grid serves the solver only, so that the layers sum to the input.
        if self.run.encoding == "attenuation":
            return self._in_field(self.run.frames[index])
        return self.attenuation(self.levels[index])

    @cached_property
    def least_levels(self) -> Array:
        return over_time(np.minimum, [self.levels[index] for index in self.used], np.uint16)

    def minimum(self) -> Array:
        """Eq. 2 of Fischer 2015: the least attenuation over time."""
        if self.run.encoding == "attenuation":
            return self._in_field(over_time(np.minimum, list(self.run.frames), self.run.frames.dtype))
        return self.attenuation(self.least_levels)


def over_time(combine: np.ufunc, frames: Sequence[Array], dtype: DTypeLike) -> Array:
    """`combine.reduce(frames)`, on all cores and without a copy of them."""
    result = frames[0].astype(dtype)

    def fold(start: int, stop: int) -> None:
        for frame in frames[1:]:
            combine(result[start:stop], frame[start:stop], out=result[start:stop])

    in_bands(fold, len(result), result.shape[1] // 2)
    return result


class Grid(NamedTuple):
    origin: float
    scale: float

    @classmethod
    def over(cls, low: float, high: float, whole: bool, margin: float = 0) -> "Grid":
        """For attenuation from `low` to `high`: whole numbers exactly, others as finely as can be."""
        room = margin * (high - low)
        low -= room * (low < 0)
        if whole and high - min(low, 0) <= TOP_LEVEL:
            return cls(min(math.floor(low), 0.0), 1.0)
        # Labels start at zero, unless the data are below it or so far above that the grid would be coarse.
        origin = min(low, max(0.0, low - 3 * (high - low)))
        return cls(origin, (high + room - origin) / TOP_LEVEL or 1.0)


def are_whole(frames: Array, valid: Array) -> bool:
    return frames.dtype.kind != "f" or all((frame == np.rint(frame))[valid].all() for frame in frames)


def as_given(run: Run, valid: Array, low: float, high: float, grid: Grid | None = None) -> Prepared:
    """Attenuation from `low` to `high`, on the `grid` or the finest that holds it."""
    frames = run.frames
    origin, scale = grid or Grid.over(low, high, are_whole(frames, valid))
    levels = np.zeros(frames.shape, np.uint16)

    def quantise(index: int) -> None:
        frame = frames[index]
        if (origin, scale) != (0, 1):
            # Rounding down keeps the static layer below every frame.
            frame = np.subtract(frame, origin, dtype=float) / scale + 1e-7
        np.copyto(levels[index], frame, "unsafe", where=True if everywhere else valid)

    everywhere = valid.all()
    in_threads(quantise, range(len(frames)))
    extent = (
        (0, 255)
        if frames.dtype == np.uint8
        else (int((low - origin) / scale), round((high - origin) / scale))
    )
    notes = [f"Read as attenuation ({run.basis}), and used as it is."]
    return Prepared(run, levels, scale, origin, valid, np.arange(len(frames)), extent, notes=notes)
