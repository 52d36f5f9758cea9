"""A folder of single frames as one run, and one of slices as a volume."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skiagraph.core.arrays import Array
from skiagraph.core.errors import InputError, naming
from skiagraph.core.limits import check_size
from skiagraph.core.values import Image, Run
from skiagraph.io.contents import Contents, Series, entries, list_contents
from skiagraph.io.formats import read_file, reader
from skiagraph.io.frames import decoded, stack_frames

STILLS = ("pictures", "tiff", "npy")  # formats of single frames, beside which the others are passed over
_SEVERAL = "It holds more than one frame. Give such files by name, not by their folder."


def read_folder(folder: Path) -> Run | Image:
    found = list_contents(folder := innermost(folder))
    if found == Contents() and (inner := next(filter(Path.is_dir, entries(folder)), None)):
        raise InputError(
            f"It holds no frames, but folders such as {inner.name}. Give the file or folder of one image or "
            "run. Only separate and segment search a whole study."
        )
    for path, fault in found.damaged.items():
        raise InputError(f"{path.name}: {fault}")
    if series := found.main_series():
        return read_series(series)
    if len(found.multiframe) == 1 and not found.series and not found.others:
        (path,) = found.multiframe
        with naming(path.name):
            return read_file(path)
    return _read_frames(_frame_files(found))


def innermost(folder: Path) -> Path:
    """Exports wrap a series in folders for its patient and study, which hold nothing else of use."""
    while len(inner := [path for path in entries(folder) if path.is_dir()]) == 1:
        if inner[0].is_symlink() or list_contents(folder) != Contents():
            break
        folder = inner[0]
    return folder


def read_series(series: Series) -> Run | Image:
    if series.is_volume:
        return reader("dicom").read_series(series.files)
    if any(header.number is None for header in series.files.values()):
        return _read_frames(list(series.files))
    return _read_frames(sorted(series.files, key=lambda path: series.files[path].number or 0))


def _read_frames(paths: list[Path]) -> Run:
    check_size((len(paths), 1, 1))
    first, marks = _read_frame(paths[0]), {}

    def frames() -> Iterator[Array]:
        for index, run in enumerate(itertools.chain([first], decoded(_read_frame, paths[1:]))):
            if run.encoding != first.encoding:
                raise InputError(
                    f"{paths[0].name} and {paths[index].name} differ in encoding. Keep one run in a folder."
                )
            if run.marks:
                marks[index] = run.marks[0]
            yield run.frames[0]

    stack = stack_frames(frames(), len(paths), [path.name for path in paths])
    return replace(first, frames=stack.frames, marks=marks, colours=None)


def _read_frame(path: Path) -> Run:
    with naming(path.name):
        run = read_file(path)
        if isinstance(run, Image) and run.pixels.ndim == 2:
            return Run(run.pixels[None], geometry=run.geometry)
        if not isinstance(run, Run) or len(run.frames) > 1:
            raise InputError(_SEVERAL)
    return run


def _frame_files(found: Contents) -> list[Path]:
    if (count := len(found.series) + len(found.multiframe)) > 1 and found.series:
        raise InputError(f"It holds {count} DICOM series. Give each one's file or folder by name.")
    for path in found.multiframe:
        raise InputError(f"{path.name}: {_SEVERAL}")
    dicom = [path for series in found.series.values() for path in series.files]
    groups = {"DICOM": dicom} if dicom else {}
    for path in [path for path, kind in found.others.items() if kind in STILLS] or found.others:
        groups.setdefault(path.suffix.lower().replace("jpeg", "jpg").replace("tiff", "tif"), []).append(path)
    if not groups:
        raise InputError("It holds no frames. Give a folder of PNG, JPEG, TIFF or DICOM frames, or a file.")
    if len(groups) > 1:
        listed = " and ".join(
            f"{len(paths)} {kind} (such as {paths[0].name})" for kind, paths in groups.items()
        )
        raise InputError(f"It mixes formats: {listed}. Keep only the frames of one run in it.")
    return next(iter(groups.values()))
