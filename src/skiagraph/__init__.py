"""Split X-ray runs into layers, and outline anatomy from a few examples, with Markov random fields."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skiagraph import metrics, mrf
    from skiagraph.cohort.measuring import measure
    from skiagraph.cohort.motion import track_file
    from skiagraph.cohort.outlines import segment_files
    from skiagraph.cohort.runs import separate_files
    from skiagraph.cohort.scores import Scores
    from skiagraph.cohort.scoring import score
    from skiagraph.cohort.validation import validate
    from skiagraph.core.cases import Case, Dataset, Landmarks, MaskLayout, Surface
    from skiagraph.core.errors import InputError, OutputError, SkiagraphError
    from skiagraph.core.values import Geometry, Image, Run
    from skiagraph.io import read, write
    from skiagraph.io.dataset import read_dataset, read_image
    from skiagraph.io.describe import describe
    from skiagraph.io.landmarks import read_landmarks, write_landmarks
    from skiagraph.layers.live import LiveSeparation, LiveSeparator
    from skiagraph.layers.motion import Motion, Signal
    from skiagraph.layers.result import Separation
    from skiagraph.layers.separation import separate
    from skiagraph.layers.simulation import Simulation, simulate
    from skiagraph.layers.tracking import Tracks, track
    from skiagraph.shapes.model import Model, load_model
    from skiagraph.shapes.outline import Outline
    from skiagraph.shapes.phantom import phantom_cases
    from skiagraph.shapes.training import train

__version__ = "0.2.0"
__all__ = [
    "Case",
    "Dataset",
    "Geometry",
    "Image",
    "InputError",
    "Landmarks",
    "LiveSeparation",
    "LiveSeparator",
    "MaskLayout",
    "Model",
    "Motion",
    "Outline",
    "OutputError",
    "Run",
    "Scores",
    "Separation",
    "Signal",
    "Simulation",
    "SkiagraphError",
    "Surface",
    "Tracks",
    "describe",
    "load_model",
    "measure",
    "metrics",
    "mrf",
    "phantom_cases",
    "read",
    "read_dataset",
    "read_image",
    "read_landmarks",
    "score",
    "segment_files",
    "separate",
    "separate_files",
    "simulate",
    "track",
    "track_file",
    "train",
    "validate",
    "write",
    "write_landmarks",
]

# Names load on first use, so that `--help` does not wait for NumPy and Numba.
_HOMES = {
    "cohort.measuring": ("measure",),
    "cohort.motion": ("track_file",),
    "cohort.outlines": ("segment_files",),
    "cohort.runs": ("separate_files",),
    "cohort.scores": ("Scores",),
    "cohort.scoring": ("score",),
    "cohort.validation": ("validate",),
    "core.cases": ("Case", "Dataset", "Landmarks", "MaskLayout", "Surface"),
    "core.errors": ("InputError", "OutputError", "SkiagraphError"),
    "core.values": ("Geometry", "Image", "Run"),
    "io": ("read", "write"),
    "io.dataset": ("read_dataset", "read_image"),
    "io.describe": ("describe",),
    "io.landmarks": ("read_landmarks", "write_landmarks"),
    "layers.live": ("LiveSeparation", "LiveSeparator"),
    "layers.motion": ("Motion", "Signal"),
    "layers.result": ("Separation",),
    "layers.separation": ("separate",),
    "layers.simulation": ("Simulation", "simulate"),
    "layers.tracking": ("Tracks", "track"),
    "shapes.model": ("Model", "load_model"),
    "shapes.outline": ("Outline",),
    "shapes.phantom": ("phantom_cases",),
    "shapes.training": ("train",),
}


def __getattr__(name: str) -> Any:
    if name in ("metrics", "mrf"):
        return importlib.import_module(f"skiagraph.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"skiagraph.{home}"), name)
    raise AttributeError(f"module 'skiagraph' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
