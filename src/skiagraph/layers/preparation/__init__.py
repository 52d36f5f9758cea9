"""From a run as it was recorded to additive attenuation that a static layer can be estimated from."""

from skiagraph.core.arrays import Array
from skiagraph.core.progress import announce
from skiagraph.core.values import Run
from skiagraph.layers.preparation.prepared import Prepared, as_given
from skiagraph.layers.preparation.survey import Survey, ranges

__all__ = ["Prepared", "prepare"]


def prepare(run: Run, valid: Array) -> Prepared:
    """Only the `valid` pixels are looked at."""
    lows, highs = ranges(run, valid)
    if run.encoding == "attenuation":
        return as_given(run, valid, lows.min(), highs.max())
    announce("Preparing the frames")
    return Survey(run, valid, lows, highs).prepared()
