"""The flat views of an image: a picture itself, or three planes through a volume, anatomically upright."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image as Picture

from skiagraph.core.arrays import Array
from skiagraph.core.values import Image
from skiagraph.imaging.resize import shrink
from skiagraph.imaging.space import Space
from skiagraph.metrics.masks import extent

_LETTERS = "SAR"  # where the views' axes start
_GAP = 0.02
# From dark to white through violet and orange, ever lighter, so that it also reads in grey.
_HEAT = np.array([[38, 46, 110], [150, 40, 120], [240, 110, 40], [255, 215, 70], [255, 255, 255]])


@dataclass(frozen=True)
class Plane:
    """`axes` are the image's axes that run down and to the right, and `steps` -1 where they run backwards."""

    index: tuple[int | slice, ...]
    axes: tuple[int, int]
    steps: tuple[int, int]
    size: tuple[float, float]  # height and width in the unit of the spacing
    letters: str = ""  # the sides of the body at the top and on the left

    def cut(self, array: Array) -> Array:
        flat = array[self.index]
        return (flat if self.axes[0] < self.axes[1] else flat.T)[:: self.steps[0], :: self.steps[1]]

    def place(self, point: Array, shape: Sequence[int]) -> list[float] | None:
        """Row and column, if the point is within two slices."""
        if any(
            isinstance(at, int) and abs(at - along) > 2 for at, along in zip(self.index, point, strict=True)
        ):
            return None
        pairs = zip(self.axes, self.steps, strict=True)
        return [point[axis] if step > 0 else shape[axis] - 1 - point[axis] for axis, step in pairs]


def planes(image: Image, centre: Sequence[int]) -> list[Plane]:
    """Axial, coronal and sagittal, as radiologists view them. Without an affine, as stored."""
    shape, affine = image.pixels.shape, image.geometry.affine
    sizes = np.multiply(shape, (image.geometry.spacing or (1, 1, 1))[-len(shape) :])
    if len(shape) == 2:
        return [Plane((slice(None),) * 2, (0, 1), (1, 1), (sizes[0], sizes[1]))]
    order, signs = Space.of(image).axes
    steps = (signs * [1 if affine is None else -1, 1, 1]).tolist()  # the head goes at the top
    return [
        Plane(
            tuple(int(centre[axis]) if axis == order[across] else slice(None) for axis in range(3)),
            (order[down], order[right]),
            (steps[down], steps[right]),
            (sizes[order[down]], sizes[order[right]]),
            "" if affine is None else _LETTERS[down] + _LETTERS[right],
        )
        for across, down, right in ((0, 1, 2), (1, 0, 2), (2, 0, 1))
    ]


def busiest(shape: Sequence[int], masks: Iterable[Array], points: Array) -> list[int]:
    """Along each axis, the slice that shows the most structures at their widest, or else the most points."""
    scores = [np.linspace(-1, 1, side) ** 2 * -1e-6 for side in shape]
    for mask in masks:
        for axis, part in enumerate(box := extent(mask) or ()):
            areas = np.count_nonzero(mask[box], axis=tuple({0, 1, 2} - {axis}))
            scores[axis][part] += np.sqrt(areas / areas.max())
    for score, along in zip(scores, points.T, strict=True):
        score += 1e-3 * (abs(np.arange(len(score))[:, None] - along) <= 2).sum(1)
    return [int(score.argmax()) for score in scores]


def side_by_side(views: Sequence[Plane], width: float) -> tuple[Sequence[tuple[float, ...]], float]:
    """Each view's left, top, width and height at one scale, and the height of all."""
    gap = _GAP * width
    scale = (width - gap * (len(views) - 1)) / sum(view.size[1] for view in views)
    height, left, boxes = scale * max(view.size[0] for view in views), 0.0, []
    for view in views:
        boxes.append((left, (height - scale * view.size[0]) / 2, scale * view.size[1], scale * view.size[0]))
        left += boxes[-1][2] + gap
    return boxes, height


def window(pictures: Sequence[Array], insides: Sequence[Array] = ()) -> tuple[float, float]:
    """Nearly all values, narrowed to the neighbourhood of those `insides` if they span little, as in CT."""

    def span(parts: Sequence[Array]) -> Array:
        values = np.concatenate([part.ravel()[:: part.size // 20_000 | 1] for part in parts], dtype=float)
        values = values[np.isfinite(values)]
        return np.quantile(values, [0.005, 0.995]) if len(values) else np.zeros(2)

    low, high = span(pictures)
    if insides and (width := np.diff(inner := span(insides))[0]) > 0:
        low, high = max(low, inner[0] - width), min(high, inner[1] + width)
    return float(low), float(high if high > low else low + 1)


def grey(picture: Array, ends: tuple[float, float], size: tuple[int, int]) -> Picture.Image:
    """`size` is width and height."""
    small = shrink(picture, max(1, int(min(np.divide(picture.shape[::-1], size)) / 1.5)))
    resized = Picture.fromarray(np.ascontiguousarray(small)).resize(size, Picture.Resampling.BILINEAR)
    levels = (np.nan_to_num(np.asarray(resized)).clip(*ends) - ends[0]) * (255 / (ends[1] - ends[0]))
    return Picture.fromarray(levels.astype(np.uint8))


def heat(values: Array) -> Array:
    """Colours for values from 0 to 1."""
    stops = np.linspace(0, 1, len(_HEAT))
    return np.stack([np.interp(values, stops, channel) for channel in _HEAT.T], -1)
