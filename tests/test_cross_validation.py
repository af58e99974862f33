"""Cross-validation and validation splits by subject."""

from dataclasses import replace

import pytest
import yaml

from increhar import IncreharError, cross_validate, write_npz
from increhar.skeleton.figure import generate
from tests.support import CLIP_ONLY_RECIPE, create_tiny_model, generate_class_clips

CLASS_NAMES = ("bow", "squat", "wave")


def generate_subject_clips(name, people, clips_per_person=3):
    return [
        replace(clip, subject=f"p{person}", source=f"{name}_p{person}_t{index}")
        for person in people
        for index, clip in enumerate(generate(name, clips_per_person, seed=person))
    ]


def write_data_set(directory, classes):
    for name, clips in classes.items():
        for clip in clips:
            (directory / name / (clip.subject or "")).mkdir(parents=True, exist_ok=True)
            write_npz(clip, directory / name / (clip.subject or "") / f"{clip.source}.npz")


@pytest.mark.integration
def test_each_subject_is_tested_by_a_model_trained_without_them(cli, tmp_path):
    classes = {name: generate_subject_clips(name, range(3)) for name in CLASS_NAMES}
    classes["bow"] += [
        replace(clip, subject="p9") for clip in generate_subject_clips("squat", [9])
    ]  # this subject's clips are mislabelled
    classes["kick"] = generate_subject_clips("kick", [0])
    write_data_set(tmp_path / "clips", classes)
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(CLIP_ONLY_RECIPE.to_dict()))
    result = cli("cross-validate", "--data", "clips", "--recipe", "recipe.yaml", "--json").json
    assert sorted(result["folds"]) == [["p0"], ["p1"], ["p2"], ["p9"]]
    assert (result["per_person"]["p9"], result["per_class"]["wave"], result["untested"]) == (0, 1, {"kick": 3})
    assert result["clips_per_person"] == {"p0": 9, "p1": 9, "p2": 9, "p9": 3}
    assert not (tmp_path / ".increhar").exists()
    output = cli("cross-validate", "--data", "clips", "--recipe", "recipe.yaml", "--folds", "2").stdout
    assert all(text in output for text in ("p9", "wave", "in 2 folds", "Left out 3 clips of kick"))


@pytest.mark.integration
def test_the_group_pattern_prefers_file_names_to_parent_directories(tmp_path):
    write_data_set(
        tmp_path / "_p7_",
        {
            name: [replace(clip, subject=None) for clip in generate_subject_clips(name, range(2))]
            for name in CLASS_NAMES[:2]
        },
    )
    assert sorted(cross_validate(tmp_path / "_p7_", group=r"_p(\d+)_", recipe=CLIP_ONLY_RECIPE).folds) == [["0"], ["1"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "subject of .* is unknown"),
        ({"group": "("}, "not a valid regular expression"),
        ({"group": "x{9}"}, "matches nothing"),
        ({"group": "-0-"}, "one person"),
        ({"group": "^[a-z]+"}, "fewer than two classes"),
    ],
)
def test_unusable_subject_groups_are_rejected(options, message):
    with pytest.raises(IncreharError, match=message):
        cross_validate(generate_class_clips(CLASS_NAMES[:2], 3), **options)


@pytest.mark.integration
def test_validation_is_split_by_subject_if_there_are_enough_subjects(tmp_path):
    model = create_tiny_model(
        tmp_path, {name: generate_subject_clips(name, range(5)) for name in CLASS_NAMES}, recipe=CLIP_ONLY_RECIPE
    )
    model.add_class("kick", generate_subject_clips("kick", range(5)))
    model.add_class("clap", generate_subject_clips("clap", range(2), clips_per_person=8))
    validation_subjects = {
        name: [record.subject for record in records if record.held_out]
        for name, records in model.stored_clips().items()
    }
    assert len(validation_subjects.pop("clap")) == 3
    assert list(validation_subjects.values()) == [validation_subjects["bow"][:1] * 3] * 4


@pytest.mark.integration
def test_clips_are_held_out_even_if_every_subject_has_training_clips(tmp_path):
    model = create_tiny_model(
        tmp_path,
        {name: generate_subject_clips(name, range(5), clips_per_person=1) for name in CLASS_NAMES},
        recipe=CLIP_ONLY_RECIPE,
    )
    model.add_clips("bow", [clip for clip in generate_subject_clips("bow", range(5)) if not clip.source.endswith("t0")])
    assert sum(record.held_out for record in model.stored_clips()["bow"]) == 3


@pytest.mark.integration
def test_classes_and_people_may_have_the_same_numbers(tmp_path):
    classes = {
        f"{index}": [
            replace(clip, subject=clip.subject[1:]) for clip in generate_subject_clips(CLASS_NAMES[index], range(2))
        ]
        for index in range(2)
    }
    write_data_set(tmp_path, classes)
    assert cross_validate(tmp_path, recipe=CLIP_ONLY_RECIPE).clips_per_person == {"0": 6, "1": 6}


def test_add_class_rejects_class_directories_as_subject_directories(model, tmp_path):
    write_data_set(tmp_path / "clips", generate_class_clips(["bow", "kick"], 2, seed=4))
    with pytest.raises(IncreharError, match="named after the class bow"):
        model.add_class("yawn", tmp_path / "clips")
