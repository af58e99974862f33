"""One registry with still poses and a movement."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from increhar import Clip, Recognizer, read_clips
from increhar.skeleton.figure import generate, join
from tests.support import CLIP_ONLY_RECIPE, OPEN_SET_RECIPE, collect_stream_events, create_tiny_model, get_event_labels

pytestmark = pytest.mark.integration
POSES = ("bow", "squat", "yawn")


def generate_poses(name, count=20, seed=0):
    """Return the middle frame of each generated movement, as (count, joints, coordinates)."""
    return np.stack([clip.points[0, clip.frame_count // 2] for clip in generate(name, count, seed)])


def generate_held_pose(name, frame_count, seed):
    pose = generate_poses(name, 1, seed)
    return Clip.from_array(
        pose + np.random.default_rng(seed).normal(0, 0.005, (frame_count, 20, 3)), "kinect-v1", fps=30
    )


@pytest.fixture(scope="module")
def mixed_registry_template(build_cached_registry):
    def build_registry(path):
        stills = {name: read_clips(generate_poses(name), "kinect-v1", stills=True) for name in POSES[1:]}
        recipe = replace(OPEN_SET_RECIPE, detector_effort=2 * OPEN_SET_RECIPE.detector_effort)
        model = create_tiny_model(path, stills | {"wave": generate("wave", 15)}, recipe=recipe)
        model.add_class("bow", generate_poses("bow"), stills=True)

    return build_cached_registry("stills-and-movement", build_registry)


@pytest.fixture
def mixed_model(mixed_registry_template, tmp_path):
    return Recognizer.open(shutil.copytree(mixed_registry_template, tmp_path / ".increhar"), device="cpu")


def test_stills_and_movements_are_both_predicted(mixed_model):
    rows = np.concatenate([generate_poses(name, 2, seed=9) for name in POSES])
    predictions = mixed_model.predict(rows, stills=True) + mixed_model.predict(generate("wave", 2, seed=9))
    assert get_event_labels(predictions) == [name for name in (*POSES, "wave") for _ in range(2)]
    assert all(prediction.known for prediction in predictions)
    assert not mixed_model.predict(generate_poses("stretch", 1)[0], stills=True)[0].known


def test_every_row_gets_a_prediction_and_an_empty_row_is_unknown(mixed_model, cli, tmp_path):
    np.save(
        tmp_path / "rows.npy", [generate_poses("bow", 1, 9)[0], np.zeros((20, 3)), generate_poses("squat", 1, 9)[0]]
    )
    first, empty, last = cli("predict", "rows.npy", "--stills", "--threshold", "0", "--json").json_lines
    assert (first["label"], last["label"], empty["known"], empty["familiarity"]) == ("bow", "squat", False, 0)


def test_held_pose_is_one_event_with_its_duration(mixed_model):
    recording, spans = join(
        [generate_held_pose("squat", 45, 7), *generate("wave", 1, 7), generate_held_pose("yawn", 400, 8)], rest=12
    )
    events = [event for event in mixed_model.segment(recording) if event.end - event.start > 20]
    assert [(event.label, len(event.repeats)) for event in events] == [("squat", 1), ("wave", 1), ("yawn", 1)]
    assert [(event.start, event.end) for event in events] == [pytest.approx(span, abs=18) for span in spans]


def test_held_pose_gives_early_events(mixed_model):
    events = collect_stream_events(mixed_model.stream(fps=30, early=True), generate_held_pose("yawn", 150, 8).points[0])
    assert [(event.state, event.label) for event in events] == [
        ("started", "yawn"),
        ("repeat", "yawn"),
        ("ended", "yawn"),
    ]
    assert events[0].reported < 45


def test_cli_teaches_a_table_of_stills(cli, tmp_path, tiny_recipe_path):
    header = ",".join(["label", *(f"{axis}{joint}" for joint in range(20) for axis in "xyz")])
    rows = [",".join([name, *map(str, pose.ravel())]) for name in POSES for pose in generate_poses(name, 12)]
    (tmp_path / "poses.csv").write_text("\n".join([header, *rows]))
    command = ("init", "--data", "poses.csv", "--layout", "kinect-v1", "--recipe", tiny_recipe_path, "--json")
    assert all(option in cli(*command).stderr for option in ("--stills", "--window", "--times"))
    assert cli(*command, "--stills").json["clips"] == dict.fromkeys(POSES, 12)
    assert cli("report", "--out", "report.html").exit_code == 0
    assert cli(*command, "--window", "0.1", "--registry", "other").json["clips"] == dict.fromkeys(POSES, 4)


def test_file_of_stills_is_removed_by_content(mixed_model, tmp_path):
    np.save(tmp_path / "renamed.npy", generate_poses("bow")[:3])
    assert mixed_model.remove_clips(str(tmp_path / "renamed.npy"), dry_run=True).clips == {"bow": -3}


def test_stills_support_background_and_rebuild(mixed_model):
    mixed_model.add_background(join([generate_held_pose("stretch", 60, seed) for seed in range(3)])[0])
    mixed_model.rebuild(recipe=replace(CLIP_ONLY_RECIPE, frames=8))
    assert get_event_labels(mixed_model.predict(generate_poses("squat", 3, seed=9), stills=True)) == ["squat"] * 3
