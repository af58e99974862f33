"""A registry stores no directory name above the data that the user passed."""

import pytest

from increhar import Clip, read_clips, read_data_set
from increhar.skeleton.figure import generate
from tests.support import read_directory_contents, save_npy_clips


@pytest.mark.parametrize(
    ("teach", "expected_source"),
    [
        (lambda model, directory: model.add_classes(directory), "patients/yawn/0.npy"),
        (
            lambda model, directory: model.add_classes(f"../{directory.parent.parent.name}/ann-smith/patients"),
            "patients/yawn/0.npy",
        ),
        (lambda model, directory: model.add_classes(read_data_set(directory)), "patients/yawn/0.npy"),
        (lambda model, directory: model.add_class("yawn", directory / "yawn"), "yawn/0.npy"),
        (lambda model, directory: model.add_class("yawn", read_clips(directory / "yawn")), "yawn/0.npy"),
        (lambda model, directory: model.add_class("yawn", list(directory.glob("*/*"))), "0.npy"),
        (
            lambda model, directory: model.add_class(
                "yawn", [Clip.from_array(clip.points, source=clip.source) for clip in read_clips(directory)]
            ),
            "0.npy",
        ),
    ],
)
def test_no_parent_directory_of_the_data_is_stored(model, registry, tmp_path, teach, expected_source):
    save_npy_clips(tmp_path / "ann-smith" / "patients" / "yawn", generate("yawn", 3))
    teach(model, tmp_path / "ann-smith" / "patients")
    assert min(record.source for record in model.stored_clips()["yawn"]) == expected_source
    assert not any(b"ann-smith" in content for content in read_directory_contents(registry).values())


@pytest.mark.integration
def test_full_path_removes_only_its_clips_among_those_of_the_same_name(model, tmp_path):
    for seed, person in enumerate(("ann", "bob"), 1):
        model.add_clips("wave", save_npy_clips(tmp_path / person / "wave", generate("wave", 2, seed)))
    assert model.remove_clips(str(tmp_path / "ann" / "wave" / "0.npy")).clips == {"wave": -1}
    assert model.remove_clips("bob").clips == {"wave": -2}
    assert generate("wave", 2, 1)[1].digest in {record.digest for record in model.stored_clips()["wave"]}
