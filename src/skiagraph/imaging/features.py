"""Feature images (..., features) that depend little on brightness and contrast."""

import functools

import numpy as np
from scipy import ndimage

from skiagraph.core.arrays import Array
from skiagraph.core.kernels import helper, kernel
from skiagraph.core.threads import in_threads
from skiagraph.imaging.sampling import as_volume, blurred

_ORIENTED = 10  # features


def derivatives(image: Array, scales: tuple[float, ...], order: int) -> Array:
    """Gaussian derivatives (kinds, scales, ...): the value, the gradient along each axis, and so on."""
    planes: dict[tuple[int, ...], Array] = {(): image[None]}
    for axis in range(image.ndim):
        planes = {
            (*orders, more): _along(plane, axis, scales, more)
            for orders, plane in planes.items()
            for more in range(order + 1 - sum(orders))
        }
    return np.stack([planes[key] for key in sorted(planes, key=lambda key: (sum(key), key[::-1]))])


def derivative_features(image: Array, likeness: Array | None, scales: tuple[float, ...], order: int) -> Array:
    """The image's derivatives over its local contrast, then those of `likeness` as they are."""

    def surroundings(values: Array) -> Array:
        for axis in range(image.ndim):
            values = _along(values, axis, tuple(2 * scale for scale in scales), 0)
        return values

    images = [image - image.mean(), *([] if likeness is None else [likeness])]
    features, *others = in_threads(lambda each: derivatives(each, scales, order), images)
    features[0] -= surroundings(features[0])
    energy = np.square(features[1 : 1 + image.ndim]).sum(0)
    # Contrast far below the mean is noise, and is not raised to full strength.
    quiet = 0.1 * energy.mean(tuple(range(1, energy.ndim)), keepdims=True) + 1e-12
    features *= 1 / np.sqrt(surroundings(energy) + quiet)
    features = np.concatenate([features, *others]) if others else features
    return np.ascontiguousarray(np.moveaxis(features.reshape(-1, *image.shape), 0, -1))


def _along(stack: Array, axis: int, scales: tuple[float, ...], order: int) -> Array:
    """Filter one axis at each scale. On small patches, a matrix product beats a convolution."""
    matrices = _filters(stack.shape[axis + 1], scales, order)
    matrices = matrices.reshape(len(scales), *(1,) * (stack.ndim - 3), *matrices.shape[1:])
    if axis == stack.ndim - 2:
        return stack @ matrices.swapaxes(-1, -2)
    return (matrices @ stack.swapaxes(axis + 1, -2)).swapaxes(axis + 1, -2)


@functools.lru_cache(maxsize=512)
def _filters(size: int, scales: tuple[float, ...], order: int) -> Array:
    unit = np.eye(size, dtype=np.float32)
    return np.stack([s**order * ndimage.gaussian_filter1d(unit, s, 0, order, mode="nearest") for s in scales])


def oriented_features(image: Array, likeness: Array | None, step: int) -> Array:
    """The strength of nearby edges by direction, the brightness and the contrast, at every `step`-th pixel.

    A picture has eight directions. A volume has six, then its `likeness` and the square of that.
    """
    strength, features = np.empty_like(image), np.empty((*image.shape, _ORIENTED), np.float32)
    _strengths(as_volume(image), as_volume(strength))
    around = blurred(strength, 1.5 * step) + np.float32(0.3 * strength.mean() + 1e-6)
    _directions(as_volume(image), as_volume(around), features.reshape(-1, *features.shape[-3:]))
    if likeness is not None:
        features[..., 6], features[..., 7] = likeness, likeness**2
    features[..., 8] = (image - image.mean()) * (0.5 / (image.std() + 1e-6))
    features[..., 9] = 0.7 * np.log(around / around.mean())
    return blurred(features, 0.9 * step, image.ndim, step)


@helper
def _slopes(volume: Array, k: int, j: int, i: int) -> tuple[float, float, float]:
    depth, height, width = volume.shape
    return (
        volume[min(k + 1, depth - 1), j, i] - volume[max(k - 1, 0), j, i],
        volume[k, min(j + 1, height - 1), i] - volume[k, max(j - 1, 0), i],
        volume[k, j, min(i + 1, width - 1)] - volume[k, j, max(i - 1, 0)],
    )


@kernel
def _strengths(volume: Array, out: Array) -> None:
    for k in range(volume.shape[0]):
        for j in range(volume.shape[1]):
            for i in range(volume.shape[2]):
                z, y, x = _slopes(volume, k, j, i)
                out[k, j, i] = np.sqrt(z * z + y * y + x * x)


@kernel
def _directions(volume: Array, around: Array, out: Array) -> None:
    """The first directions run up each axis, and the next ones down."""
    zero, root = np.float32(0), np.float32(2**0.5)
    for k in range(volume.shape[0]):
        for j in range(volume.shape[1]):
            for i in range(volume.shape[2]):
                z, y, x = _slopes(volume, k, j, i)
                gain = np.float32(1) / (around[k, j, i] + np.float32(0.3) * np.sqrt(z * z + y * y + x * x))
                z, y, x, bins = z * gain, y * gain, x * gain, out[k, j, i]
                if len(volume) > 1:
                    bins[0], bins[1], bins[2] = max(z, zero), max(y, zero), max(x, zero)
                    bins[3], bins[4], bins[5] = max(-z, zero), max(-y, zero), max(-x, zero)
                    continue
                # The gradient as a sum of the two nearest of eight unit vectors.
                bins[0], bins[1] = max(y - abs(x), zero), max(x - abs(y), zero)
                bins[2], bins[3] = max(-y - abs(x), zero), max(-x - abs(y), zero)
                bins[4], bins[5] = root * max(min(y, x), zero), root * max(min(-y, x), zero)
                bins[6], bins[7] = root * max(min(y, -x), zero), root * max(min(-y, -x), zero)
