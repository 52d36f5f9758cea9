"""Where kernels run. One source serves the CPU and a GPU, and only its launch differs.

Such a kernel starts with the arguments `start` and `stop`, and loops with the names below. On the CPU,
a thread takes a band of rows, and the waits are empty. On a GPU, blocks of threads share the rows, and
a block's threads share the columns. A thread may then touch what another has written or read only after
a wait that holds both, and every thread must come to each wait.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from skiagraph.core.arrays import Array
from skiagraph.core.errors import InputError
from skiagraph.core.kernels import helper
from skiagraph.core.threads import in_bands

Value = TypeVar("Value")

each_row = range  # takes a start and a stop
each_column = range  # takes a stop


@helper
def own_row(start: int) -> int:
    """The first of `each_row` that falls to this band or block, to index scratch space by."""
    return start


@helper
def wait_for_row() -> None:
    """Until all the threads on this row are here."""


@helper
def wait_for_all() -> None:
    """Until all threads are here. The CPU must run such a kernel in one band."""


class Device:
    """The CPU, where arrays stay as they are."""

    def put(self, value: Value) -> Value:
        """A contiguous array, or a named tuple with some, for this device's kernels."""
        return value

    def get(self, array: Array) -> Array:
        """What kernels have written, to be read before they run again."""
        return array

    def write(self, array: Array, values: Array) -> None:
        array[...] = values

    def run(self, kernel: Callable[..., None], rows: int, *arguments: Any, elements_each: int = 0) -> None:
        """Start `kernel` on `rows` rows. It gets one band unless `elements_each` says that more would pay."""
        if elements_each:
            in_bands(lambda start, stop: kernel(start, stop, *arguments), rows, elements_each)
        else:
            kernel(0, rows, *arguments)


CPU = Device()


@functools.cache
def device_named(name: str) -> Device:
    if name == "cpu":
        return CPU
    if name != "cuda":
        raise InputError(f"Unknown device {name!r}; choose cpu or cuda.")
    from skiagraph.core.gpu import open_gpu

    return open_gpu()
