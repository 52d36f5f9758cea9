"""Teach the networks, on the true borders disturbed as the graphs disturbed held-out ones."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from skiagraph.core.arrays import Array
from skiagraph.core.progress import announce
from skiagraph.core.threads import in_threads
from skiagraph.imaging.pyramid import Pyramid
from skiagraph.imaging.sampling import blurred
from skiagraph.imaging.surfaces import unit
from skiagraph.imaging.transforms import fitted_map, radius_of, scale_of
from skiagraph.shapes.band import Band
from skiagraph.shapes.correspondence import Shapes
from skiagraph.shapes.erasing import erased
from skiagraph.shapes.examples import Example
from skiagraph.shapes.hierarchy import farthest_first
from skiagraph.shapes.looks import UP, Pixels, features_of, frames_along, patterns, tones_of
from skiagraph.shapes.network import Lesson, Network, trained
from skiagraph.shapes.regions import Regions, Rim

_VIEWS = {2: 80, 3: 50}  # disturbed borders of each structure, in all
_ZONES = {2: 8, 3: 40}  # of each structure
_LESSONS = {2: 28, 3: 36}
_POOL, _LESSON = 600_000, 100_000  # pixels
_SMALL = 0.3  # of the radius of the whole


@dataclass(frozen=True, eq=False)
class _Pool:
    """The pixels of one case that are looked at with one size of cell."""

    pyramid: Pyramid
    cell: float
    pixels: Pixels
    labels: Array

    def lesson(self, random: np.random.Generator) -> Lesson:
        """Some of them, each turned, stretched and overlaid in a way of its own."""
        rows = np.flatnonzero(random.random(len(self.labels)) < _LESSON / _POOL)
        some = self.pixels.some(rows)
        count, axes = some.normals.shape
        normals = unit(some.normals + random.normal(0, 0.2, (count, axes)))
        frames = frames_along(normals, UP + random.normal(0, 0.3, (count, 3)))
        frames *= np.exp(random.normal(0, 0.12, (count, axes, 1)))
        values = patterns(self.pyramid, some.positions, frames, self.cell * np.exp(random.normal(0, 0.1)))
        # Another place's pattern stands in for whatever else may lie across this one.
        others = values[:, random.permutation(count)]
        others -= others[-1:].mean(2, keepdims=True)
        values += random.normal(0, 0.6 if axes == 2 else 0.15, (count, 1)).astype(np.float32) * others
        tones = some.tones * np.c_[np.ones(count), np.exp(random.normal(0, 0.3, (count, 2)))]
        tones[:, 0] += random.normal(0, 0.3, count) * tones[:, 1]
        return features_of(values, tones, some.facts), some.zones, self.labels[rows]


def learn_regions(
    examples: list[Example], shapes: Shapes, estimates: dict[int, Array], networks: int, seed: int
) -> Regions:
    """`estimates` holds what the graphs made of each held-out case."""
    announce("Learning the borders, pixel by pixel")
    frames = [fitted_map(shapes.mean, truth) for truth in shapes.points]
    errors = {c: (e - shapes.points[c]) @ np.linalg.inv(frames[c][:-1, :-1]).T for c, e in estimates.items()}
    rims = _rims(examples, shapes, estimates, frames)

    def pools_of(case: int) -> list[_Pool]:
        return _pools(
            examples, shapes, case, frames[case], errors, rims, np.random.default_rng([seed, 0, case])
        )

    pools = [pool for own in in_threads(pools_of, range(len(examples))) for pool in own]

    def learn(number: int) -> Network:
        random = np.random.default_rng([seed, 1, number])

        def lesson() -> Lesson:
            features, zones, labels = map(
                np.concatenate, zip(*(pool.lesson(random) for pool in pools), strict=True)
            )
            return features, zones, labels

        return trained(lesson, _LESSONS[shapes.mean.shape[1]], int(rims[-1].zones.max()) + 1, random)

    return Regions(rims, in_threads(learn, range(networks)))


def _rims(
    examples: list[Example], shapes: Shapes, estimates: dict[int, Array], frames: list[Array]
) -> list[Rim]:
    rims, zones = [], 0
    for index, part in enumerate(shapes.structures):
        mean = shapes.mean[part.landmarks]
        cell, gaps = max(0.75 * shapes.pixel, radius_of(mean) / 40), [np.zeros(1)]
        for case, estimate in estimates.items():
            if region := examples[case].regions[index]:
                gaps.append(KDTree(region.border).query(estimate[part.landmarks])[0] / scale_of(frames[case]))
        misses = np.concatenate(gaps)
        width = (1.3 if mean.shape[1] == 2 else 2.2) * float(np.quantile(misses, 0.98)) + 2 * cell
        centres = mean[farthest_first(mean, 0, _ZONES[mean.shape[1]])]
        rims.append(Rim(cell, width, float(misses.mean()) + cell / 2, zones + cdist(mean, centres).argmin(1)))
        zones += len(centres)
    return rims


def _pools(
    examples: list[Example],
    shapes: Shapes,
    case: int,
    frame: Array,
    errors: dict[int, Array],
    rims: list[Rim],
    random: np.random.Generator,
) -> list[_Pool]:
    example, scale, axes = examples[case], scale_of(frame), shapes.mean.shape[1]
    views = -(-_VIEWS[axes] // len(examples))
    each = max(_POOL // (views * len(examples) * len(rims)), 1)
    # Small structures are also shown painted out, so that one that is not there is not invented.
    small = [
        radius_of(shapes.mean[part.landmarks]) < _SMALL * radius_of(shapes.mean) for part in shapes.structures
    ]
    gone = small & (random.random(len(rims)) < 0.4)
    ghost = erased(
        example.pyramid, [r for r, out in zip(example.regions, gone, strict=True) if r and out], random
    )
    groups: dict[tuple[Pyramid, float], list[tuple[Array, ...]]] = {}
    for part, rim, real, out in zip(shapes.structures, rims, example.regions, gone, strict=True):
        for view in range(views + out * -(-views // 6)):
            pyramid, region = (example.pyramid, real) if view < views else (ghost, None)
            # A case's own errors show what misleads the graphs. Those of the others add variety.
            own = case in errors and view < views / 4
            error = errors[case if own else random.choice(list(errors))][part.landmarks]
            error = (
                error
                * np.exp(random.normal(-0.15, 0.25 if axes == 2 else 0.35))
                * (1 if own else random.choice([-1, 1]))
            )
            error += random.normal(0, 0.2 * rim.error, axes)
            points, cell = shapes.points[case, part.landmarks] + error @ frame[:-1, :-1].T, rim.cell * scale
            step = cell * (1 + rim.wide)
            band = Band.around(
                pyramid.space, points, part.cells, rim.width * scale, step, random.random(axes)
            )
            if not band.cells.size:
                continue
            truth = (
                region.sample(band.grid, band.inside.shape)
                if region
                else np.zeros(band.inside.shape, np.float32)
            )
            # Pixels near either border are the ones that matter most.
            soft = blurred(truth, 2 * cell / step).ravel()[band.cells]
            weights = (
                0.15 + 4 * soft * (1 - soft) + np.exp(-((band.depths / scale / rim.error / 2) ** 2)) / 2
            ).cumsum()
            rows = np.searchsorted(weights, np.sort(random.random(each)) * weights[-1])
            tones = tones_of(pyramid, band.positions, band.depths > 0, cell)
            pixels = rim.pixels(band, frame, rim.zones, tones).some(rows)
            groups.setdefault((pyramid, cell), []).append((*pixels, truth.ravel()[band.cells[rows]]))
    joined = {key: [*map(np.concatenate, zip(*parts, strict=True))] for key, parts in groups.items()}
    return [_Pool(*key, Pixels(*columns[:-1]), columns[-1]) for key, columns in joined.items()]
