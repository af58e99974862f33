import errno
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from increhar import Recognizer, RegistryError
from increhar.skeleton.figure import generate
from increhar.store.snapshot import Snapshot
from increhar_registry import Registry, StagedBlobs, blobs
from increhar_registry.atomic_files import write_atomically
from tests.support import (
    INITIAL_CLASSES,
    create_tiny_model,
    generate_class_clips,
    get_blob_file,
    make_os_error_stub,
    predict_probe_clips,
    read_directory_contents,
)


def test_a_copied_registry_is_self_contained_and_needs_no_hard_links(model, registry, tmp_path, monkeypatch):
    copy = shutil.copytree(registry, tmp_path / "elsewhere")
    shutil.rmtree(registry)
    monkeypatch.setattr(os, "link", make_os_error_stub(errno.EPERM))
    copied_model = Recognizer.open(copy, device="cpu")
    assert predict_probe_clips(copied_model) == predict_probe_clips(model)
    assert copied_model.add_class("yawn", generate("yawn", 3)).version == 2


def test_gc_keeps_user_files_in_the_registry_directory(tmp_path):
    user_files = [
        tmp_path / name for name in ("cache/features/user.npy", "cache/raw/take1.mp4", "blobs/model.safetensors")
    ]
    for path in user_files:
        path.parent.mkdir(parents=True)
        path.write_text("user data")
    create_tiny_model(tmp_path, generate_class_clips(INITIAL_CLASSES, 2)).gc(keep=1)
    assert all(path.exists() for path in user_files)


def test_a_read_only_registry_supports_everything_except_commits(model, registry, simulate_read_only_mount):
    expected = predict_probe_clips(model)
    simulate_read_only_mount()
    reader = Recognizer.open(registry, device="cpu")
    assert predict_probe_clips(reader) == expected
    assert reader.verify().versions == len(reader.versions()) == 1
    assert reader.evaluate(generate_class_clips(INITIAL_CLASSES, 1, seed=1)).clips == 4
    assert reader.add_class("yawn", generate("yawn", 3), dry_run=True).version is None
    with pytest.raises(RegistryError, match="Read-only file system"):
        reader.add_class("yawn", generate("yawn", 3))


def test_add_class_writes_one_expert_the_arbiter_the_detector_and_the_new_clips(model, registry):
    before = read_directory_contents(registry)
    cluster = model.add_class("yawn", generate("yawn", 15)).clusters["yawn"]
    after = read_directory_contents(registry)
    state = Snapshot(Registry(registry)).state
    yawn = state.classes["yawn"]
    new_blobs = (
        state.experts[cluster].weights,
        state.arbiter,
        state.open_set,
        state.detector,
        state.validation_predictions,
        yawn.index,
        *yawn.shards,
    )
    assert after.keys() - before.keys() == {
        registry / "log/00000002.yaml",
        *(get_blob_file(registry, name) for name in new_blobs),
    }
    assert before.items() <= after.items()


@pytest.mark.integration
def test_opening_reads_as_many_files_with_a_thousand_versions_as_with_one(registry, monkeypatch):
    read_paths = []
    original = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_paths.append(path) or original(path))
    Recognizer.open(registry)
    initial_read_count = len(read_paths)
    store = Registry(registry)
    first_version = Registry(registry).read_version(1)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for _ in range(999):
        with store.open_writer(timeout=0) as writer:
            writer.commit_version("init", None, first_version.content, first_version.blobs, StagedBlobs())
    read_paths.clear()
    model = Recognizer.open(registry)
    assert (model.version, len(read_paths)) == (1000, initial_read_count)
    assert [info.version for info in model.versions(last=3)] == [998, 999, 1000]
    assert len(read_paths) == initial_read_count + 3


def test_a_version_file_is_plain_yaml_and_accepts_crlf(registry):
    path = registry / "log" / "00000001.yaml"
    document = yaml.safe_load(path.read_text())
    assert (document["format"], document["version"], document["parent"]) == (3, 1, None)
    assert document["content"] == Registry(registry).read_version(1).content
    assert set(document["blobs"]) == {blob_path.stem for blob_path in (registry / "blobs").iterdir()}
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert Recognizer.open(registry).classes == list(INITIAL_CLASSES)


def test_a_blob_round_trips_a_non_contiguous_array():
    array = np.arange(12, dtype=np.float32).reshape(3, 4).T
    np.testing.assert_array_equal(blobs.decode_blob(blobs.encode_blob({"a": array}))["a"], array)


def test_gc_frees_unused_blobs_and_leaves_other_files(model, registry):
    (registry / "blobs" / "notes.txt").write_text("user data")
    before = read_directory_contents(registry)
    get_blob_file(registry, "0" * 64).write_bytes(b"12345")
    assert model.gc(dry_run=True).size == 5
    assert model.gc().files == (get_blob_file(registry, "0" * 64),)
    assert read_directory_contents(registry) == before


@pytest.mark.parametrize(("failure", "expected_calls"), [(None, ["full"]), (errno.ENOTSUP, ["full", "plain"])])
def test_macos_uses_fullfsync_and_falls_back_to_fsync(tmp_path, monkeypatch, failure, expected_calls):
    fcntl = pytest.importorskip("fcntl")
    calls = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", "full", raising=False)
    monkeypatch.setattr(
        fcntl, "fcntl", lambda _, command: calls.append(command) or (failure and make_os_error_stub(failure)())
    )
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("plain"))
    write_atomically(tmp_path / "file", b"content")
    assert calls == expected_calls
