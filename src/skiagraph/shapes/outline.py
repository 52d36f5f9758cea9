"""What a model makes of an image."""

from dataclasses import dataclass
from typing import Literal

from skiagraph import mrf
from skiagraph.core.arrays import Array
from skiagraph.core.cases import Landmarks, Surface
from skiagraph.core.values import Image
from skiagraph.shapes.orientation import Orientation


@dataclass(frozen=True, eq=False, repr=False)
class Outline:
    """`masks`, `surfaces` and `landmarks` are on the image's own grid, in array order.

    An `absent` structure has an empty mask, and no surface or landmarks. `confidences`, from 0 to 1, estimate
    each structure's overlap with the truth, and `confidence` is that of the whole. `reason` says why the
    `status` is "doubtful". `graphs` are the labelling problems solved, and `energy` sums their results.
    """

    image: Image
    masks: dict[str, Array]
    surfaces: dict[str, Surface]
    landmarks: Landmarks
    confidence: float
    confidences: dict[str, float]
    reason: str
    graphs: list[mrf.GraphEnergy]
    energy: float
    orientation: Orientation | None = None

    @property
    def status(self) -> Literal["ok", "doubtful"]:
        return "doubtful" if self.reason else "ok"

    @property
    def absent(self) -> tuple[str, ...]:
        return tuple(name for name in self.masks if name not in self.surfaces)

    def _repr_html_(self) -> str:
        from skiagraph.report.notebook import outline_html

        return outline_html(self)

    def __repr__(self) -> str:
        return (
            f"<Outline of {len(self.surfaces)} structures: {self.status}, confidence {self.confidence:.2f}>"
        )
