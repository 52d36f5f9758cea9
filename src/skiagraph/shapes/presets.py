"""The settings of the pipeline.

Lengths are in model units. The landmarks of every model have a root mean square radius of `RADIUS`,
unless the preset has a `width`: then a unit is a pixel of a picture that wide.
"""

from dataclasses import dataclass
from functools import partial

from skiagraph.core.errors import InputError

RADIUS = 64
PROFILES = ("circular", "spherical", "linear", "grid")


@dataclass(frozen=True)
class Level:
    """One stage of the hierarchy. Features and candidates lie on a grid of `cell` units."""

    radius: float  # of the profiles
    cell: float
    margin: float  # added to the search regions
    candidates: int
    profile: str
    gammas: tuple[float, ...]  # to choose from, times (n - 1) / t
    apart: float = 0.0  # if set, one graph holds all the structures, by landmarks about this far apart
    scales: tuple[float, ...] = ()  # of Gaussian derivatives, in cells; without them, oriented edges
    order: int = 2  # of those derivatives
    relax: bool = False  # whether outliers are moved to where their neighbours want them
    softens: tuple[float, ...] = (0.0,)  # to choose from: see `Graph`
    trusts: tuple[float, ...] = (1.0,)


@dataclass(frozen=True)
class Preset:
    levels: tuple[Level, ...]
    solver: str
    stretch: float  # how freely the graphs' frames depart from rotation and scale
    views: int  # at least this many turned and scaled copies of the cases
    folds: int
    held_out: int  # cases, at most
    points: tuple[int, int]  # the least and most on a structure
    density: float  # points on a structure of the model's radius, before those limits
    width: int = 0
    pixels: bool = False  # whether networks judge each pixel near the borders, as a last stage

    def points_for(self, radius: float, pixels: float, axes: int) -> int:
        """For a structure of `radius` units, whose cross-section has about `pixels`."""
        least, most = self.points
        return int(min(max(min(self.density * (radius / RADIUS) ** (axes - 1), 1.5 * pixels), least), most))


_edges = partial(Level, profile="grid", gammas=(0.15, 0.5, 1.5), softens=(0.6, 2), trusts=(0.65, 1))
_circles = partial(Level, profile="circular", gammas=(3, 10, 30, 100), scales=(1, 2, 4, 8))
_lines = partial(Level, profile="linear", gammas=(1.5, 5, 15), scales=(0.7, 2), order=1, relax=True)
_SURFACES = (
    _lines(16, 6, 16, 40, apart=14),
    _lines(12.5, 4, 8, 20),
    _lines(6, 2.5, 6, 20),
    _lines(2.5, 1.7, 4, 20),
)

_PRESETS = {
    ("default", 2): Preset(
        levels=(_edges(22, 3, 18, 40, apart=10), _edges(11, 1.5, 6, 24, apart=7), _edges(5.5, 0.75, 3, 20)),
        solver="auto",
        stretch=1,
        views=50,
        folds=5,
        held_out=10,
        points=(16, 64),
        density=100,
        pixels=True,
    ),
    ("default", 3): Preset(
        levels=_SURFACES[:3],
        solver="trws",
        stretch=10,
        views=20,
        folds=5,
        held_out=10,
        points=(300, 1200),
        density=1200,
        pixels=True,
    ),
    ("paper", 2): Preset(
        levels=(_circles(8, 2, 12, 60, apart=12), _circles(3, 1, 4, 30), _circles(1, 0.5, 2, 30)),
        solver="iterative-dp",
        stretch=1,
        views=40,
        folds=10,
        held_out=10,
        points=(20, 40),
        density=140,
        width=256,
    ),
    ("paper", 3): Preset(
        levels=_SURFACES,
        solver="iterative-dp",
        stretch=10,
        views=10,
        folds=3,
        held_out=3,
        points=(300, 3300),
        density=3400,
    ),
}


def preset_named(name: str, axes: int = 2) -> Preset:
    if (name, axes) not in _PRESETS:
        raise InputError(f"Unknown preset {name!r}; choose default or paper.")
    return _PRESETS[name, axes]
