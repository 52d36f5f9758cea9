"""Runs a frame at a time, for those that are too long to hold."""

import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from skiagraph.core.arrays import Array
from skiagraph.core.errors import InputError
from skiagraph.core.limits import check_size
from skiagraph.core.values import Image, Run
from skiagraph.io import folder
from skiagraph.io.contents import list_contents, named_series
from skiagraph.io.dicom_encoding import encoding_fields
from skiagraph.io.formats import explaining_faults, format_of, read_file, reader
from skiagraph.io.frames import coloured_pixels, cut_off, stack_frames
from skiagraph.io.slices import are_slices

MOST_STREAMED_FRAMES = 1_000_000
NOT_A_RUN = "It is a volume, not a run. To make a run from a CT, use `simulate`."

Stream = tuple[int, Iterator[Run]]  # the number of frames, and each as a run of its own with the file's tags


@contextmanager
def streaming(path: Path) -> Iterator[Stream]:
    """Formats that cannot be read in parts are read whole. Messages do not name `path`."""
    with ExitStack() as stack:
        with explaining_faults():
            count, runs = stack.enter_context(_opened(path))
        if count > MOST_STREAMED_FRAMES:
            raise InputError(f"{count:,} frames is past the limit of {MOST_STREAMED_FRAMES:,}. Split it.")
        yield count, _checked(count, runs)


def _checked(count: int, runs: Iterator[Run]) -> Iterator[Run]:
    for index in range(count):
        with explaining_faults():
            run = next(runs, None)
        if run is None:
            raise cut_off(index, count)
        kind = run.frames.shape, run.frames.dtype, run.encoding
        if not index:
            first = kind
        if kind != first:
            raise InputError(
                f"Frames 0 and {index} differ in size, depth or encoding. Keep one run, saved alike."
            )
        yield run


def _opened(path: Path) -> AbstractContextManager[Stream]:
    series = named_series(path)
    if series is None and path.is_dir():
        found = list_contents(folder.innermost(path))
        series = found.main_series()
        if found.damaged or not (series or found.others or found.series or len(found.multiframe) == 1):
            return _whole(folder.read_folder(path))
        if series is None and (found.others or found.series):
            return _files(folder._frame_files(found))
        path = next(iter(found.multiframe), path)
    if series is not None:
        if series.is_volume:
            return _whole(folder.read_series(series))
        numbered = all(header.number is not None for header in series.files.values())
        return _files(sorted(series.files, key=lambda file: (series.files[file].number or 0) * numbered))
    kind = format_of(path)
    if kind == "tiff":
        return reader(kind).stream(path)
    opener = {"dicom": _dicom, "npy": _npy, "video": _video}.get(kind or "")
    return (opener and opener(path)) or _whole(read_file(path))


def _whole(value: Run | Image) -> AbstractContextManager[Stream]:
    if isinstance(value, Image):
        if value.pixels.ndim == 3:
            raise InputError(NOT_A_RUN)
        value = Run(value.pixels[None])
    marks = ({0: value.marks[index]} if index in value.marks else {} for index in itertools.count())
    runs = (
        replace(value, frames=frame[None], marks=own) for frame, own in zip(value.frames, marks, strict=False)
    )
    return nullcontext((len(value.frames), runs))


def _files(paths: list[Path]) -> AbstractContextManager[Stream]:
    return nullcontext((len(paths), map(folder._read_frame, paths)))


def _npy(path: Path) -> AbstractContextManager[Stream] | None:
    def frame(index: int) -> Array:
        # Mapped afresh, because all that a map has shown counts against memory.
        return np.lib.format.open_memmap(path, "r")[index]

    mapped = np.lib.format.open_memmap(path, "r")
    if mapped.ndim != 3 or not mapped.flags.c_contiguous:
        return None
    return nullcontext((len(mapped), (stack_frames([frame(index)], 1) for index in range(len(mapped)))))


def _dicom(path: Path) -> AbstractContextManager[Stream] | None:
    from pydicom.pixels import iter_pixels

    from skiagraph.io import dicom

    with dicom._opened(path, stop_before_pixels=True) as data:
        syntax, planes = data.file_meta.get("TransferSyntaxUID"), dicom._planes(data)
        grey = data.get("PhotometricInterpretation", "").startswith("MONOCHROME")
        if not (grey and data.preamble and syntax) or syntax.is_deflated or are_slices(planes):
            return None
        check_size((data.Rows, data.Columns))
        fields = encoding_fields(
            str(dicom._find(data, "PixelIntensityRelationship") or "").upper(),
            dicom._find(data, "PixelIntensityRelationshipSign"),
            data.get("PhotometricInterpretation") == "MONOCHROME1",
            *dicom._ramp(data),
        )
        fields |= {"geometry": dicom._geometry(data, planes[0]), "frame_time": dicom._frame_time(data)}
        count, frames = dicom._count(data), iter_pixels(path, decoding_plugin=dicom._plugin_for(syntax))

    def runs() -> Iterator[Run]:
        for index in range(count):
            with dicom.quietly():
                if (frame := next(frames, None)) is None:
                    return
                frame = dicom._rescaled(frame, data, index)
            yield Run(frame[None], **fields)

    return nullcontext((count, runs()))


def _video(path: Path) -> AbstractContextManager[Stream] | None:
    from skiagraph.io import video

    try:
        import av
    except ImportError:
        return None
    location = str(path.resolve())
    with av.open(location, container_options=video._SAFE) as container:
        if not container.streams.video:
            return None
        stream = container.streams.video[0]
        rate = float(stream.average_rate or stream.guessed_rate or 0)
        check_size((stream.height, stream.width))
        count = video._count_frames(container, stream, rate)

    def runs() -> Iterator[Run]:
        with av.open(location, container_options=video._SAFE) as container:
            for index, frame in enumerate(container.decode(video=0)):
                if frame.is_corrupt:
                    raise InputError(f"Frame {index} is damaged. Copy or export the file again.")
                found = (
                    coloured_pixels(frame.to_ndarray(format="rgb24")) if video._may_have_colour(frame) else ()
                )
                grey = frame.to_ndarray(format="gray16le" if frame.format.components[0].bits > 8 else "gray")
                yield Run(
                    grey[None],
                    frame_time=1 / rate if rate else None,
                    marks={0: np.asarray(found)} if len(found) else {},
                )

    return nullcontext((count, runs()))


class RawFrames:
    """The frames of an uncompressed file, read when they are asked for."""

    def __init__(self, path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._path, self._offset, self.shape, self.dtype = path, offset, shape, dtype
        self.size = shape[0] * shape[1] * shape[2]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> Array:
        pixels = self.size // len(self)
        place = self._offset + range(len(self))[index] * pixels * self.dtype.itemsize
        return np.fromfile(self._path, self.dtype, pixels, offset=place).reshape(self.shape[1:])
