from dataclasses import replace

import pytest

from increhar import write_npz
from increhar.skeleton.figure import generate
from tests.support import (
    CLIP_ONLY_RECIPE,
    OPEN_SET_RECIPE,
    create_tiny_model,
    generate_class_clips,
    generate_recording,
    get_event_labels,
    make_mirrored_clip,
)

WAVES = generate("wave", 6, seed=1)
MIRRORED_WAVES = list(map(make_mirrored_clip, WAVES))


def test_a_mirrored_clip_is_recognised_and_flagged(open_set_model):
    assert {
        (prediction.label, prediction.known, prediction.mirrored)
        for prediction in open_set_model.predict(MIRRORED_WAVES)
    } == {("wave", True, True)}
    assert not any(prediction.mirrored for prediction in open_set_model.predict(WAVES))
    assert not any(
        prediction.known or prediction.mirrored for prediction in open_set_model.predict(MIRRORED_WAVES, mirror=False)
    )


def test_a_threshold_changes_no_label(open_set_model):
    assert {
        get_event_labels(open_set_model.predict(MIRRORED_WAVES, threshold=threshold)).count("wave")
        for threshold in (0, 1)
    } == {6}


def test_a_mirrored_camera_gives_the_same_events(open_set_model):
    recording, _ = generate_recording("wave", "bow", "wave")
    events = open_set_model.segment(make_mirrored_clip(recording))
    assert get_event_labels(events) == ["wave", "bow", "wave"]
    assert [event.mirrored for event in events[::2]] == [True, True]
    assert not any(event.mirrored for event in open_set_model.segment(recording))
    assert get_event_labels(open_set_model.segment(make_mirrored_clip(recording), mirror=False)) == ["bow"]


def test_the_commands_report_mirroring_and_accept_no_mirror(open_set_model, cli, tmp_path):
    write_npz(MIRRORED_WAVES[0], tmp_path / "wave.npz")
    write_npz(make_mirrored_clip(generate_recording("wave")[0]), tmp_path / "day.npz")
    for command in (("predict", "wave.npz"), ("segment", "day.npz"), ("watch", "day.npz")):
        assert "wave (mirrored)" in cli(*command).stdout
        assert cli(*command, "--json").json["mirrored"] is True
        assert not any(line["mirrored"] for line in cli(*command, "--json", "--no-mirror").json_lines)


@pytest.mark.integration
def test_classes_that_mirror_each_other_stay_distinct(tmp_path):
    classes = generate_class_clips(["wave", "kick", "bow"]) | {
        "left-wave": list(map(make_mirrored_clip, generate("wave", 15, seed=2)))
    }
    model = create_tiny_model(tmp_path, classes, recipe=replace(OPEN_SET_RECIPE, detector_effort=0, encoder_steps=150))
    has_mirror_pair = dict(zip(model.classes, model._get_model().parameters.arbiter.mirror_pair_mask, strict=True))
    assert has_mirror_pair == {"wave": True, "left-wave": True, "kick": False, "bow": False}
    predictions = model.predict([*WAVES, *MIRRORED_WAVES])
    assert get_event_labels(predictions) == ["wave"] * 6 + ["left-wave"] * 6
    assert not any(prediction.mirrored for prediction in predictions)


@pytest.mark.integration
def test_a_mirrored_movement_taught_as_background_is_rejected(open_set_model, tmp_path):
    (directory := tmp_path / "nothing").mkdir()
    write_npz(make_mirrored_clip(generate_recording(*["wave"] * 8, gap_frames=10)[0]), directory / "day.npz")
    (directory / "day.csv").write_text("start,end,label")
    open_set_model.add_background(directory)
    assert not any(prediction.known for prediction in open_set_model.predict(MIRRORED_WAVES))
    assert open_set_model.segment(make_mirrored_clip(generate_recording("wave", seed=50)[0])) == []
    assert get_event_labels(open_set_model.segment(generate_recording("wave", seed=50)[0])) == ["wave"]


@pytest.mark.parametrize("recipe", [CLIP_ONLY_RECIPE, replace(CLIP_ONLY_RECIPE, routing="cluster")])
@pytest.mark.integration
def test_either_side_is_recognised_even_with_mirroring_off(tmp_path, recipe):
    model = create_tiny_model(tmp_path, generate_class_clips(["bow", "clap", "wave"]), recipe=recipe, clusters=1)
    change = model.add_class("kick", generate("kick", 15), either_side=True)
    assert (sum(change.votes["kick"].values()), change.scores.taught[0].score.clips) == (15, 3)
    model.add_class("march", generate("march", 15))
    model.add_clips("kick", generate("kick", 2, seed=2))
    mirrored_kicks = list(map(make_mirrored_clip, generate("kick", 6, seed=1)))
    assert model.evaluate({"kick": mirrored_kicks}, mirror=False).accuracy == 1
    assert not any(
        prediction.mirrored and prediction.label != "kick" for prediction in model.predict(MIRRORED_WAVES, mirror=False)
    )
