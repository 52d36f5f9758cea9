"""A model as JSON and arrays. Only the classes listed here are ever made from a file."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from skiagraph.core.arrays import Array
from skiagraph.core.errors import InputError, naming
from skiagraph.io import Location
from skiagraph.io.archive import read_archive, write_archive
from skiagraph.shapes.migration import upgraded

FORMAT = 2


def save(path: Location, model: object) -> None:
    arrays: dict[str, Array] = {}
    names: dict[int, str] = {}  # an array that several parts share is stored once

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[names.setdefault(id(value), str(len(names)))] = value
            return {"array": names[id(value)]}
        if dataclasses.is_dataclass(value):
            fields = {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
            return {"kind": type(value).__name__, "fields": fields}
        if isinstance(value, Mapping):
            return {"items": plain(list(value.items()))}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return value.item() if isinstance(value, np.generic) else value

    write_archive(path, {"format": FORMAT, "model": plain(model)}, arrays)


def load(path: Location, kinds: tuple[type, ...]) -> Any:
    header, arrays = read_archive(path)
    by_name = {kind.__name__: kind for kind in kinds}

    def built(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(built, value))
        if not isinstance(value, dict):
            return value
        if "array" in value:
            return arrays[value["array"]]
        if "items" in value:
            return dict(built(value["items"]))
        fields = {name: built(field) for name, field in value["fields"].items()}
        return by_name[value["kind"]](**upgraded(value["kind"], fields, header["format"]))

    with naming(path):
        if isinstance(version := header.get("format"), int) and version > FORMAT:
            raise InputError(
                f"A newer Skiagraph wrote it (format {version}; this one reads {FORMAT}). Upgrade."
            )
        try:
            model = built(header["model"])
            if version not in range(1, FORMAT + 1) or not isinstance(model, kinds[0]):
                raise ValueError
            return model
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise InputError("It is damaged, or not a model. Copy it again, or train a new one.") from error
