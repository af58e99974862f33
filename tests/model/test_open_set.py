from dataclasses import replace

import numpy as np
import pytest

from increhar import IncreharError
from increhar.skeleton.figure import generate
from tests.support import (
    ADDED_CLASSES,
    INITIAL_CLASSES,
    OPEN_SET_RECIPE,
    create_tiny_model,
    generate_class_clips,
    read_directory_contents,
    save_npy_clips,
)


def compute_known_fraction(model, clips, **options):
    return np.mean([prediction.known for prediction in model.predict(clips, **options)])


def generate_test_clips(names):
    return [clip for clips in generate_class_clips(names, 10, seed=3).values() for clip in clips]


def generate_still_clips(seed=0, jitter=0.008):
    noise = np.random.default_rng(seed).normal(0, jitter, (10, 50, 20, 3))
    return [clip.points[0, :1] + clip_noise for clip, clip_noise in zip(generate("bow", 10, seed), noise, strict=True)]


def test_taught_movements_are_known_and_others_are_not(open_set_model):
    assert compute_known_fraction(open_set_model, generate_test_clips(INITIAL_CLASSES)) >= 0.9
    assert compute_known_fraction(open_set_model, generate_test_clips(ADDED_CLASSES)) <= 0.25


@pytest.mark.integration
def test_rejection_follows_add_remove_and_rollback(open_set_model):
    kicks = generate_test_clips(["kick"])
    open_set_model.add_class("kick", generate("kick", 15))
    assert compute_known_fraction(open_set_model, kicks) >= 0.9
    open_set_model.remove_class("kick")
    assert compute_known_fraction(open_set_model, kicks) <= 0.2
    open_set_model.rollback()
    assert compute_known_fraction(open_set_model, kicks) >= 0.9


@pytest.mark.integration
def test_a_two_class_model_rejects_untaught_movements(tmp_path):
    model = create_tiny_model(
        tmp_path, generate_class_clips(["wave", "squat"]), recipe=replace(OPEN_SET_RECIPE, detector_effort=0)
    )
    assert compute_known_fraction(model, generate_test_clips(["wave", "squat"])) >= 0.9
    assert compute_known_fraction(model, generate_test_clips(["bow", "stretch", "march"])) <= 0.25


@pytest.mark.integration
def test_standing_still_is_an_activity_only_if_it_was_taught(open_set_model):
    assert compute_known_fraction(open_set_model, generate_still_clips() + generate_still_clips(jitter=0)) == 0
    open_set_model.add_class("stand", generate_still_clips(1))
    assert {(prediction.label, prediction.known) for prediction in open_set_model.predict(generate_still_clips())} == {
        ("stand", True)
    }


def test_a_threshold_can_be_given_for_all_classes_or_for_one(open_set_model):
    clips = generate_test_clips(["wave", "bow"])
    assert compute_known_fraction(open_set_model, generate_test_clips(ADDED_CLASSES), threshold=0) == 1
    assert compute_known_fraction(open_set_model, clips, threshold=1) == 0
    assert {
        prediction.label
        for prediction in open_set_model.predict(clips, threshold={"": 1, "bow": 0})
        if prediction.known
    } == {"bow"}
    for threshold, message in (
        ({"bough": 0.1}, "no class called bough"),
        (1.5, "between 0"),
        (float("nan"), "between 0"),
    ):
        with pytest.raises(IncreharError, match=message):
            open_set_model.predict(clips, threshold=threshold)


@pytest.mark.integration
def test_a_stored_threshold_persists_until_reset_or_class_removal(open_set_model, cli):
    assert cli("set-threshold", "1", "--name", "wave").exit_code == 0
    open_set_model.add_clips("bow", generate("bow", 2, seed=8))
    assert cli("show", "--json").json["thresholds"] == {"bow": 0.5, "clap": 0.5, "squat": 0.5, "wave": 1}
    assert (
        compute_known_fraction(open_set_model, generate_test_clips(["wave"])),
        compute_known_fraction(open_set_model, generate_test_clips(["wave"]), threshold={"wave": 0}),
    ) == (0, 1)
    open_set_model.set_threshold(None, "wave")
    assert compute_known_fraction(open_set_model, generate_test_clips(["wave"])) >= 0.9
    open_set_model.set_threshold(0.1, "clap")
    cluster = open_set_model.remove_class("clap").experts[0]
    open_set_model.rollback(expert=cluster)
    assert open_set_model.show().thresholds["clap"] == 0.1
    open_set_model.remove_class("clap")
    open_set_model.add_class("clap", generate("clap", 4))
    assert open_set_model.show().thresholds["clap"] == 0.5
    before = read_directory_contents(".increhar")
    assert [cli("set-threshold", *arguments).exit_code for arguments in ([], ["2"], ["--reset"])] == [2, 1, 1]
    assert read_directory_contents(".increhar") == before


def test_the_commands_report_rejected_clips(open_set_model, cli, tmp_path):
    for name in ("wave", "kick"):
        save_npy_clips(tmp_path / "test" / name, generate(name, 4, seed=3))
    assert "unknown (closest: " in cli("predict", "test/kick").stdout
    assert "unknown" not in cli("predict", "test/kick", "--threshold", "0").stdout
    assert cli("predict", "test/kick", "--threshold", "low").exit_code == 2
    result = cli("evaluate", "--data", "test", "--untaught", "--json").json
    assert (result["refused"], result["untaught_refused"]) == ({"wave": 0}, {"kick": 1})
    strict = cli("evaluate", "--data", "test", "--threshold", "wave=1", "--json").json
    assert (strict["accuracy"], strict["refused"]) == (1, {"wave": 1})
    assert "Refused" in cli("evaluate", "--data", "test").stdout
