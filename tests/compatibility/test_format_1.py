"""A registry that release 0.1.0 wrote: init, add-class, background, a threshold, add-class and a rollback."""

import json
import shutil
from pathlib import Path

import pytest

from increhar import Recognizer, write_npz
from increhar.skeleton.figure import generate
from tests.support import generate_recording, get_event_labels, read_directory_contents

FIXTURE_DIRECTORY = Path(__file__).parent / "format_1"
EXPECTED_PREDICTIONS = json.loads((FIXTURE_DIRECTORY / "answers.json").read_text())


@pytest.fixture
def released_registry(tmp_path):
    return shutil.copytree(FIXTURE_DIRECTORY / "registry", tmp_path / "registry")


def assert_matches_version(model, version):
    for prediction, expected in zip(
        model.predict(FIXTURE_DIRECTORY / "probes", mirror=False), EXPECTED_PREDICTIONS[str(version)], strict=True
    ):
        assert (prediction.label, prediction.known, prediction.cluster) == (
            expected["label"],
            expected["known"],
            expected["cluster"],
        )
        assert (prediction.confidence, prediction.familiarity) == pytest.approx(
            (expected["confidence"], expected["familiarity"]), abs=1e-3
        )


@pytest.mark.usefixtures("force_float32")
def test_every_version_gives_its_released_predictions(released_registry):
    files_before = read_directory_contents(released_registry)
    for version in EXPECTED_PREDICTIONS:
        assert_matches_version(Recognizer.open(released_registry, int(version), device="cpu"), version)
    model = Recognizer.open(released_registry)
    assert model.verify().versions == len(model.versions()) == 6
    assert (model.show().thresholds["wave"], model.show().clips["yawn"]) == (0.3, 10)
    assert read_directory_contents(released_registry) == files_before


@pytest.mark.usefixtures("force_float32")
@pytest.mark.integration
def test_add_class_and_rollback_rewrite_no_file(released_registry):
    model = Recognizer.open(released_registry, device="cpu")
    files_before = read_directory_contents(released_registry)
    change = model.add_class("stretch", generate("stretch", 10))
    assert change.scores.old_before.clips == 8
    assert [prediction.label for prediction in model.predict(FIXTURE_DIRECTORY / "probes")[-4:]] == [
        "squat",
        "stretch",
        "wave",
        "yawn",
    ]
    model.rollback(expert=change.clusters["stretch"])
    assert_matches_version(model, 6)
    model.rollback(to=2)
    assert_matches_version(model, 2)
    model.rollback()
    assert_matches_version(model, 1)
    assert files_before.items() <= read_directory_contents(released_registry).items()


@pytest.mark.integration
def test_rebuild_trains_from_the_stored_clips(released_registry):
    model = Recognizer.open(released_registry, device="cpu")
    clips = model.show().clips
    model.rebuild()
    model.gc(keep=1)
    assert (model.show().clips, model.predict(FIXTURE_DIRECTORY / "probes" / "yawn.npz")[0].label) == (clips, "yawn")


@pytest.mark.integration
def test_first_segment_trains_and_caches_a_detector(released_registry, cli, tmp_path):
    write_npz(generate_recording("wave", "punch", "yawn", "squat")[0], tmp_path / "day.npz")
    files_before = read_directory_contents(released_registry)
    first, second = (
        cli(command, "day.npz", "--registry", released_registry, "--json") for command in ("segment", "watch")
    )
    assert [event["label"] for event in first.json_lines] == ["wave", "yawn", "squat"]
    assert [event["repeats"] for event in second.json_lines] == [event["repeats"] for event in first.json_lines]
    assert ("no detector yet" in first.stderr, "no detector yet" in second.stderr) == (True, False)
    assert [path.parent.name for path in read_directory_contents(released_registry).keys() - files_before.keys()] == [
        "detectors"
    ]
    assert files_before.items() <= read_directory_contents(released_registry).items()


@pytest.mark.integration
def test_segment_works_on_a_read_only_mount(released_registry, simulate_read_only_mount):
    files_before = read_directory_contents(released_registry)
    simulate_read_only_mount()
    assert get_event_labels(
        Recognizer.open(released_registry, device="cpu").segment(generate_recording("bow", "wave")[0])
    ) == [
        "bow",
        "wave",
    ]
    assert read_directory_contents(released_registry) == files_before


@pytest.mark.integration
def test_first_change_stores_a_detector(released_registry):
    model = Recognizer.open(released_registry, device="cpu")
    assert model.add_clips("bow", generate("bow", 2, seed=3)).scores.overall.found >= 0.75
    assert model.show().detector and not model.show(6).detector
