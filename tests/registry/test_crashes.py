import shutil
import signal
from dataclasses import replace
from functools import partial

import pytest

from increhar import Recognizer, RegistryError
from increhar.skeleton.figure import generate
from tests.registry import faults
from tests.support import (
    INITIAL_CLASSES,
    TINY_RECIPE,
    create_tiny_model,
    generate_class_clips,
    make_interrupting_progress,
    predict_probe_clips,
    read_directory_contents,
    start_process,
)

FAULTS = ["error", "disk full", "interrupted", "killed"]
# Seven blobs and then the version file, with a directory sync after each group.
FILE_WRITE = ["create", "write", "fsync", "replace"]
COMMIT_OPERATIONS = [*FILE_WRITE * 7, "open", "fsync", *FILE_WRITE, "open", "fsync"]
VERSION_RENAME_INDEX = len(COMMIT_OPERATIONS) - 3


def run_until_fault(operation, registry, fault, operation_index):
    if fault == "killed":
        process = start_process(operation, registry, fault, operation_index)
        process.join(120)
        assert process.exitcode == -signal.SIGKILL
    else:
        with pytest.raises(KeyboardInterrupt if fault == "interrupted" else RegistryError):
            operation(registry, fault, operation_index)


def assert_consistent_after_fault(operation, registry, fault, operation_index, expected_predictions):
    """Make `operation` fail, check that `registry` is exactly version 1 or 2, and return the opened model."""
    initial_contents = read_directory_contents(registry)
    run_until_fault(operation, registry, fault, operation_index)
    model = Recognizer.open(registry, device="cpu")
    assert model.verify().versions == model.version
    assert predict_probe_clips(model) == expected_predictions[model.version]
    if model.version == 1:
        if fault == "killed":
            model.gc()
        assert read_directory_contents(registry) == initial_contents
    return model


@pytest.fixture(scope="module")
def histories(build_cached_registry):
    """Registries with every kind of blob and minimal training, named after the classes added since version 1."""

    def build_registries(path):
        recipe = replace(TINY_RECIPE, encoder_steps=1, expert_steps=1, detector_effort=0.01)
        create_tiny_model(path / "initial", generate_class_clips(INITIAL_CLASSES[:2], 10), recipe=recipe, clusters=2)
        assert faults.add_class_with_fault(shutil.copytree(path / "initial", path / "yawn")) == COMMIT_OPERATIONS
        for parent, child in (("initial", "kick"), ("yawn", "yawn-kick")):
            model = Recognizer(shutil.copytree(path / parent, path / child), device="cpu")
            model.add_class("kick", generate("kick", 2))

    return build_cached_registry("crash-histories", build_registries)


@pytest.fixture(scope="module")
def expected_predictions(histories):
    return {
        version: predict_probe_clips(Recognizer.open(histories / "yawn", version, device="cpu")) for version in (1, 2)
    }


@pytest.mark.integration
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_commit_operation_leaves_the_old_or_the_new_version(
    histories, expected_predictions, tmp_path, fault
):
    commit = partial(faults.replay_commit_with_fault, source_registry=histories / "yawn")
    assert commit(shutil.copytree(histories / "initial", tmp_path / "no-fault")) == COMMIT_OPERATIONS
    versions = []
    for index in range(len(COMMIT_OPERATIONS)):
        registry = shutil.copytree(histories / "initial", tmp_path / str(index))
        version = assert_consistent_after_fault(commit, registry, fault, index, expected_predictions).version
        versions.append(version)
        faults.replay_commit(registry, histories / {1: "kick", 2: "yawn-kick"}[version])
        assert Recognizer(registry).verify().versions == version + 1
    assert versions == sorted(versions) and set(versions) == {1, 2}


@pytest.mark.integration
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("index", "expected_version"), [(VERSION_RENAME_INDEX, 1), (VERSION_RENAME_INDEX + 1, 2)])
def test_add_class_recovers_from_a_fault_on_either_side_of_the_version_rename(
    histories, expected_predictions, tmp_path, fault, index, expected_version
):
    """A replayed commit skips the code around it, so both outcomes are also tested with real training."""
    registry = shutil.copytree(histories / "initial", tmp_path / "registry")
    model = assert_consistent_after_fault(faults.add_class_with_fault, registry, fault, index, expected_predictions)
    assert model.version == expected_version
    assert model.add_class("kick", generate("kick", 2)).version == expected_version + 1


def test_every_blob_and_its_directory_are_synced_before_the_version_is_written(registry):
    assert faults.add_class_with_fault(registry) == COMMIT_OPERATIONS


@pytest.mark.integration
def test_gc_killed_at_any_operation_damages_no_version(extended_registry_template, tmp_path):
    operations = faults.run_gc_with_fault(shutil.copytree(extended_registry_template, tmp_path / "no-fault"))
    for index in range(len(operations)):
        registry = shutil.copytree(extended_registry_template, tmp_path / str(index))
        run_until_fault(faults.run_gc_with_fault, registry, "killed", index)
        assert Recognizer.open(registry).verify().versions >= 2


def test_keyboard_interrupt_during_training_writes_no_file(registry, tmp_path):
    before = read_directory_contents(registry)
    with pytest.raises(KeyboardInterrupt):
        Recognizer(registry, progress=make_interrupting_progress(5)).add_class("yawn", generate("yawn", 3))
    with pytest.raises(KeyboardInterrupt):
        create_tiny_model(
            tmp_path / "new", generate_class_clips(INITIAL_CLASSES, 3), progress=make_interrupting_progress(5)
        )
    assert read_directory_contents(registry) == before
    assert not (tmp_path / "new").exists()
    assert Recognizer(registry, wait=0).add_class("yawn", generate("yawn", 3)).version == 2
