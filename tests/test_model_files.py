"""`models/` holds a model of each kind in each format, with the landmarks that it found when it was made."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from skiagraph import InputError, load_model, phantom_cases
from skiagraph.io.archive import read_archive, write_archive
from skiagraph.metrics import compare_masks
from skiagraph.shapes.storage import FORMAT

MODELS = sorted((Path(__file__).parent / "models").glob("*.model"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_stored_model_gives_its_outline(path):
    model = load_model(path)
    case = phantom_cases(1, size=48 if model.axes == 3 else 96, seed=9, axes=model.axes).cases[0]
    outline, known = model.segment(case.image), np.load(path.with_suffix(".npz"))
    # Another processor rounds otherwise, and may break a tie the other way.
    assert np.abs(outline.landmarks.points - known["points"]).mean() < 0.1
    for name, mask in outline.masks.items():
        assert (mask ^ known[name]).sum() <= 0.01 * mask.sum()


def test_a_small_organ_is_told_from_the_spine_by_its_surroundings():
    model = load_model(MODELS[0].with_name(f"{FORMAT}-volume.model"))
    case = phantom_cases(1, size=48, seed=10, axes=3).cases[0]
    assert compare_masks(model.segment(case.image).masks["kidney"], case.masks["kidney"]).jaccard > 0.8


def test_the_present_format_has_its_models():
    assert len([path for path in MODELS if path.name.startswith(f"{FORMAT}-")]) == 3


def test_saving_changes_nothing_and_names_no_case(chest_model, tmp_path):
    load_model(chest_model).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == chest_model.read_bytes()
    with zipfile.ZipFile(chest_model) as archive:
        assert not any(b"chest_0" in archive.read(name) for name in archive.namelist())


def test_newer_and_damaged_files(chest_model, tmp_path):
    header, arrays = read_archive(chest_model)
    write_archive(tmp_path / "newer", header | {"format": FORMAT + 1}, arrays)
    with pytest.raises(InputError, match=r"newer: A newer Skiagraph.*Upgrade"):
        load_model(tmp_path / "newer")
    write_archive(
        tmp_path / "short", header, {name: array[:1] for name, array in arrays.items() if name != "3"}
    )
    write_archive(tmp_path / "other", {"format": FORMAT, "model": [1]}, {})
    (tmp_path / "cut").write_bytes(chest_model.read_bytes()[:-999])
    for name in ("short", "other", "cut"):
        with pytest.raises(InputError, match=f"{name}: .*damaged"):
            load_model(tmp_path / name)
