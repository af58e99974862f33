"""`remove_class` and `remove_clips`."""

from dataclasses import replace

import pytest

from increhar import IncreharError
from increhar.skeleton.figure import generate
from tests.support import generate_recording, read_directory_contents


def is_on_disk(registry, clip):
    traces = (clip.points[0, 5].tobytes(), f'"{clip.source}"'.encode())
    return any(trace in content for content in read_directory_contents(registry).values() for trace in traces)


@pytest.mark.integration
def test_gc_erases_removed_clips_with_the_old_versions(model, registry):
    waves = generate("wave", 15)
    bows = generate("bow", 15)
    assert model.remove_clips(["wave-0-1?"]).removed_clips == [clip.source for clip in waves[10:]]
    model.remove_class("bow")
    model.gc()
    assert all(is_on_disk(registry, clip) for clip in waves + bows)
    model.gc(keep=1)
    assert [clip for clip in waves + bows if is_on_disk(registry, clip)] == waves[:10]
    assert model.rebuild().clusters.keys() == {"clap", "squat", "wave"}


def write_subject_table(path, clips_by_subject):
    joints = generate("wave", 1)[0].layout.joints
    lines = [",".join(["subject", "take", *(f"{joint}_{axis}" for joint in joints for axis in "xyz")])]
    for subject, clips in clips_by_subject.items():
        for take, clip in enumerate(clips):
            lines += [",".join(map(str, [subject, take, *pose.ravel()])) for pose in clip.points[0]]
    path.write_text("\n".join(lines))
    return path


@pytest.mark.integration
def test_subject_removes_every_clip_and_gap_of_a_person(model, registry, cli, tmp_path):
    takes = {"ann": generate("wave", 2, seed=1), "7": generate("wave", 2, seed=2)}
    model.add_clips("wave", write_subject_table(tmp_path / "takes.csv", takes))
    recordings = {"ann": [generate_recording("kick")[0]], "7": [generate_recording("march")[0]]}
    model.add_background(write_subject_table(tmp_path / "idle.csv", recordings))

    def list_subjects():
        model.refresh()
        clip_sets = model.stored_clips()
        return [
            {record.subject for record in records}
            for records in (clip_sets["wave"], clip_sets["(background)"], model.stored_gaps())
        ]

    assert list_subjects() == [{None, "ann", "7"}, {"ann", "7"}, {"ann", "7"}]
    assert cli("remove-clips", "--subject", "ann", "--json").json["clips"]["wave"] == -2
    assert list_subjects() == [{None, "7"}, {"7"}, {"7"}]
    model.gc(keep=1)
    assert not any(b'"ann"' in content for content in read_directory_contents(registry).values())
    with pytest.raises(IncreharError, match=r"No stored clip has the subject ann\. .*7"):
        model.remove_clips(subject="ann")
    with pytest.raises(IncreharError, match="No stored clip matches wave-0-1"):
        model.remove_clips("wave-0-1", subject=7)


def test_removal_needs_a_pattern_or_a_stored_subject(model, cli):
    assert "or --subject" in cli("remove-clips").stderr
    with pytest.raises(IncreharError, match="None has a subject"):
        model.remove_clips(subject="None")


def test_expert_without_classes_is_dropped_and_can_be_restored(model):
    before = model.show()
    cluster, (name,) = next(
        (index, expert.classes) for index, expert in before.experts.items() if len(expert.classes) == 1
    )
    model.remove_class(name)
    assert model.show().experts == {index: expert for index, expert in before.experts.items() if index != cluster}
    assert model.predict(generate(name, 1, seed=1))[0].label != name
    assert model.rollback(expert=cluster).classes == [name]
    assert model.show().experts == before.experts


def test_two_classes_and_two_clips_must_remain(model):
    with pytest.raises(IncreharError, match="remove_class"):
        model.remove_clips("wave-*")
    with pytest.raises(IncreharError, match="No stored clip matches wave-0-1"):
        model.remove_clips("wave-0-1", name="bow")
    model.remove_class("wave")
    model.remove_class("bow")
    with pytest.raises(IncreharError, match="needs two classes"):
        model.remove_class("clap")


def test_class_left_with_only_held_out_clips_trains_on_them(model):
    model.remove_clips([record.source for record in model.stored_clips()["wave"] if not record.held_out])
    assert (model.show().clips["wave"], model.show().held_out["wave"]) == (3, 0)
    assert model.predict(generate("wave", 1, seed=1))[0].label == "wave"


@pytest.mark.parametrize(
    ("pattern", "removed"),
    [
        ("[ab].npy", ["day1/[ab].npy"]),
        ("[abc].npy", ["day1/a.npy", "day2/a.npy"]),
        ("./day1/a.npy", ["day1/a.npy"]),
        ("a", ["day1/a.npy", "day2/a.npy"]),
        ("*ann*", ["ann/kick/1.npy", "day2/ann-2.npy"]),
        ("ann", ["ann/kick/1.npy"]),
        ("day2/*", ["day2/a.npy", "day2/ann-2.npy"]),
    ],
)
def test_pattern_matches_a_name_then_a_directory_then_a_glob(model, pattern, removed):
    sources = ["day1/[ab].npy", "day1/a.npy", "day2/a.npy", "day2/ann-2.npy", "ann/kick/1.npy"]
    model.add_clips(
        "wave", [replace(clip, source=source) for clip, source in zip(generate("wave", 5, 1), sources, strict=True)]
    )
    assert model.remove_clips(pattern).removed_clips == removed


def test_id_distinguishes_clips_of_the_same_name(model):
    clips = [replace(clip, source="take.npy") for clip in generate("wave", 2, seed=1)]
    model.add_clips("wave", clips)
    assert model.remove_clips(clips[0].digest[:8]).clips == {"wave": -1}
    assert [record.digest for record in model.stored_clips()["wave"] if record.source == "take.npy"] == [
        clips[1].digest
    ]
    assert model.rollback().clips == {"wave": 1}
