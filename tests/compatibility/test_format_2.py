"""A registry and an exported stream file that release 0.2.0 wrote. `write_format_2.py` lists the eight versions."""

import json
import shutil
from pathlib import Path

import pytest

import increhar
from increhar import Recognizer
from increhar.skeleton.figure import generate
from tests.support import read_directory_contents

FIXTURE_DIRECTORY = Path(__file__).parent / "format_2"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())
RECORDING = FIXTURE_DIRECTORY / "recording.npz"
pytestmark = pytest.mark.usefixtures("force_float32")


@pytest.fixture
def released_registry(tmp_path):
    return shutil.copytree(FIXTURE_DIRECTORY / "registry", tmp_path / "registry")


def assert_events_match(events, expected_events, tolerance_frames=0):
    assert expected_events
    for event, expected in zip(events, expected_events, strict=True):
        assert (event.label, event.mirrored) == (expected["label"], expected["mirrored"])
        edges = [edge for repeat in event.repeats for edge in (repeat.start, repeat.end)]
        expected_edges = [repeat[key] for repeat in expected["repeats"] for key in ("start", "end")]
        assert edges == pytest.approx(expected_edges, abs=tolerance_frames)
        assert event.familiarity == pytest.approx(expected["familiarity"], abs=0.1 if tolerance_frames else 1e-3)


def assert_matches_version(model, version):
    predictions = model.predict(FIXTURE_DIRECTORY / "probes")
    predictions += model.predict(FIXTURE_DIRECTORY / "still.npz", stills=True)
    for prediction, expected in zip(predictions, EXPECTED["predictions"][str(version)], strict=True):
        keys = ["label", "known", "cluster"]
        # The release may have selected the other view of a clip that it rejected in both.
        keys += ["mirrored", "confidence", "familiarity"] * prediction.known
        assert [getattr(prediction, key) for key in keys] == pytest.approx([expected[key] for key in keys], abs=0.01)
    assert_events_match(model.segment(RECORDING), EXPECTED["events"][str(version)], tolerance_frames=3)


def test_every_version_gives_its_released_predictions_and_events(released_registry):
    files_before = read_directory_contents(released_registry)
    for version in range(1, 9):
        assert_matches_version(Recognizer.open(released_registry, version, device="cpu"), version)
    model = Recognizer.open(released_registry)
    assert model.verify().versions == len(model.versions()) == 8
    summary = model.show()
    assert (summary.thresholds["wave"], summary.clips["(background)"], summary.gap_frames) == (0.3, 38, 795)
    assert read_directory_contents(released_registry) == files_before


@pytest.mark.integration
def test_add_class_and_rollback_rewrite_no_file(released_registry):
    model = Recognizer.open(released_registry, device="cpu")
    files_before = read_directory_contents(released_registry)
    change = model.add_class("march", generate("march", 10))
    assert change.scores.old_before.clips == change.scores.old_after.clips > 0
    for name in ("bow", "drop", "march", "sink", "wave"):
        assert model.predict(next((FIXTURE_DIRECTORY / "probes").glob(f"{name}*")))[0].label == name
    model.rollback(expert=change.clusters["march"])
    assert_matches_version(model, 8)
    model.rollback(to=3)
    assert_matches_version(model, 3)
    model.rollback()
    assert_matches_version(model, 2)
    assert files_before.items() <= read_directory_contents(released_registry).items()


@pytest.mark.integration
def test_exported_stream_file_gives_its_released_events():
    pytest.importorskip("onnxruntime")
    events = increhar.load(FIXTURE_DIRECTORY / "stream.onnx").segment(RECORDING)
    assert_events_match(events, EXPECTED["exported_events"])


@pytest.mark.integration
def test_damage_to_an_exported_file_without_a_checksum_gives_a_message(tmp_path, caplog):
    pytest.importorskip("onnxruntime")
    content = (FIXTURE_DIRECTORY / "stream.onnx").read_bytes()
    offset = content.index(b"clip_graph") + 20  # in the embedded clip graph, which is loaded on first use
    (path := tmp_path / "bad.onnx").write_bytes(content[:offset] + bytes(512) + content[offset + 512 :])
    model = increhar.load(path)
    assert "has no checksum" in caplog.text
    with pytest.raises(increhar.IncreharError, match="is damaged"):
        model.predict(generate("wave", 1))
