"""Frames without a picture, and the exposure of the others. Both are judged on thumbnails."""

from collections.abc import Iterable

import numpy as np

from skiagraph.core.arrays import Array
from skiagraph.core.text import frame_list


def blank_frames(detail: Array, valid: Array) -> Array:
    """Frames with far less detail than is usual in the run, or with nothing but noise."""
    detail = detail[:, valid]
    # The median is deaf to vessels, so frames before the contrast arrives do not look empty.
    amount = np.median(np.abs(detail), 1, overwrite_input=True)
    plain = amount < 0.3 * np.quantile(amount, 0.75)
    unit = detail / (np.linalg.norm(detail, axis=1, keepdims=True) + 1e-12)
    likeness = np.einsum("ij,ij->i", unit[1:], unit[:-1])
    best = np.maximum(np.r_[0, likeness], np.r_[likeness, 0])
    # A good frame between two blank ones is unlike both, but is like the others.
    usual = np.median(unit[best >= np.quantile(best, 0.5)], 0, overwrite_input=True)
    best = np.maximum(best, unit @ usual / (np.linalg.norm(usual) + 1e-12))
    if np.median(best) < 0.7:
        return plain & ~detail.any(1) if amount.any() else plain
    return plain | (best < 0.25)


def blank_note(frames: Iterable[int]) -> str:
    return f"Blank, so left out and given an empty dynamic layer: {frame_list(frames)}."


def exposure_offsets(attenuation: Array, valid: Array, used: Array) -> Array:
    """What a change of exposure adds to each frame's attenuation, judged where least else changes."""
    values = attenuation[:, valid]
    change = values - np.median(values[used], 0)
    offsets = np.median(change, 1)
    unrest = np.abs(change[used] - offsets[used, None]).mean(0)
    return np.median(change[:, unrest <= np.median(unrest)], 1)
