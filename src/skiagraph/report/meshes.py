"""Meshes coloured by their distance from the truth, as in Fig. 2 of Seghers 2008."""

from collections.abc import Sequence

import numpy as np
from PIL import Image as Picture
from PIL import ImageDraw

from skiagraph.core.arrays import Array
from skiagraph.core.cases import Surface
from skiagraph.core.values import Geometry
from skiagraph.imaging.surfaces import point_normals
from skiagraph.report.planes import heat

_SIDE, _MARGIN, _FOOT = 360, 10, 52
_WHITE_AT = 5
# In LPS: to the right, downward, and away from the viewer.
_VIEWS = {
    "From the front": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "From behind": [[-1, 0, 0], [0, 0, -1], [0, -1, 0]],
    "From below": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
}


def error_picture(surfaces: Sequence[Surface], errors: Sequence[Array], geometry: Geometry) -> Picture.Image:
    """Three views of the meshes. `errors` has a distance for each point of each."""
    points = np.concatenate([surface.points for surface in surfaces]) @ geometry.to_world()[:3, :3].T
    firsts = np.cumsum([0, *(len(surface.points) for surface in surfaces[:-1])])
    faces = np.concatenate([surface.cells + first for surface, first in zip(surfaces, firsts, strict=True)])
    points -= (points.min(0) + points.max(0)) / 2
    points *= (_SIDE / 2 - _MARGIN) / max(abs(points).max(), 1e-9)
    normals = point_normals(points, faces)
    values = np.minimum(np.concatenate(errors) / _WHITE_AT, 1)

    sheet = Picture.new("RGB", (len(_VIEWS) * _SIDE, _SIDE + _FOOT))
    pen = ImageDraw.Draw(sheet, "RGB")
    for number, (name, axes) in enumerate(_VIEWS.items()):
        light = 0.4 + 0.6 * abs(normals @ axes[2])
        view = _render(points @ np.transpose(axes) + _SIDE / 2, faces, np.column_stack([values, light]))
        sheet.paste(
            Picture.fromarray((heat(view[..., 0]) * view[..., 1:]).astype(np.uint8)), (number * _SIDE, 0)
        )
        if geometry.affine is not None:
            pen.text(((number + 0.5) * _SIDE, _SIDE), name, "#a4aab3", anchor="mt", font_size=20)
    bar = heat(np.tile(np.linspace(0, 1, _SIDE), (12, 1))).astype(np.uint8)
    sheet.paste(Picture.fromarray(bar), (_SIDE, _SIDE + 28))
    most = f"{_WHITE_AT} {'mm' if geometry.spacing else 'pixels'} or more"
    for x, text, anchor in ((_SIDE - 8, "Error: 0", "rm"), (2 * _SIDE + 8, most, "lm")):
        pen.text((x, _SIDE + 34), text, "#e3e5e8", anchor=anchor, font_size=20)
    return sheet


def _render(points: Array, faces: Array, values: Array) -> Array:
    """The `values` of the nearest face at each pixel, blended between its corners; 0 where there is none."""
    numbers = Picture.new("I", (_SIDE, _SIDE), -1)
    pen, corners = ImageDraw.Draw(numbers), points[faces]
    outlines = corners[..., :2].reshape(-1, 6).tolist()
    for face in np.argsort(-corners[..., 2].sum(1)).tolist():
        pen.polygon(outlines[face], fill=face)
    rows, columns = np.nonzero(np.asarray(numbers) >= 0)
    seen = faces[np.asarray(numbers)[rows, columns]]
    x, y = points[seen, 0] - columns[:, None] - 0.5, points[seen, 1] - rows[:, None] - 0.5
    # Each corner weighs as much as the triangle between the pixel and the other two.
    weights = np.cross(x, y)
    weights = np.maximum(weights * np.sign(weights.sum(1, keepdims=True)), 1e-9)
    view = np.zeros((_SIDE, _SIDE, values.shape[1]))
    view[rows, columns] = np.einsum("pc,pcv->pv", weights / weights.sum(1, keepdims=True), values[seen])
    return view
