from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from increhar import CurrentActivity, Recognizer, write_npz
from increhar.evaluation.event_metrics import count_correct_frames
from increhar.skeleton.figure import generate, join
from increhar.skeleton.span import Span
from tests.support import (
    OPEN_SET_RECIPE,
    collect_stream_events,
    create_tiny_model,
    generate_class_clips,
    generate_recording,
    write_labelled_recording,
)

RECORDING, SPANS = generate_recording("wave", "bow")


def collect_current_labels(stream, frames):
    labels = []
    for frame in frames:
        stream.push(frame)
        labels.append(stream.current[0].label)
    return labels


def generate_held_pose(clip, frame_count, seed):
    """Return the middle pose of `clip`, held with a tracker's jitter."""
    jitter = np.random.default_rng(seed).normal(0, 0.008, (1, frame_count, 20, 3)).astype(np.float32)
    return replace(clip, points=clip.points[:, [clip.frame_count // 2]] + jitter)


def test_the_current_label_is_right_during_a_movement_and_none_between(open_set_model):
    labels = collect_current_labels(open_set_model.stream(fps=30), RECORDING.points[0])
    for name, (start, end) in zip(("wave", "bow"), SPANS, strict=True):
        assert labels[start:end].count(name) > 0.7 * (end - start)
    assert {*labels[10 : SPANS[0][0]], *labels[-25:]} == {None}


def test_only_people_in_view_are_listed(open_set_model):
    stream = open_set_model.stream(fps=30)
    assert stream.current == {}
    stream.push({"ann": RECORDING.points[0, 0], "bob": RECORDING.points[0, 0] + 2})
    assert {*stream.current} == {"ann", "bob"}
    for _ in range(20):
        stream.push({"ann": RECORDING.points[0, 0]})
    assert {*stream.current} == {"ann"} and 0 < stream.current["ann"].confidence <= 1


def test_watch_prints_each_change_at_the_frame_where_a_stream_shows_it(open_set_model, cli, tmp_path):
    write_npz(RECORDING, tmp_path / "day.npz")
    lines = cli("watch", "day.npz", "--current", "--json").json_lines
    labels = collect_current_labels(open_set_model.stream(fps=30), RECORDING.points[0])
    expected = [(label, next(rows)[0]) for label, rows in groupby(enumerate(labels), lambda row: row[1])][1:]
    assert [(line["label"], line["frame"]) for line in lines if line["state"] == "current"] == expected != []
    assert "now wave: person 0" in cli("watch", "day.npz", "--current").stdout
    assert all(line["state"] == "ended" for line in cli("watch", "day.npz", "--json").json_lines)


def test_a_person_who_leaves_during_an_activity_ends_with_none(open_set_model):
    stream = open_set_model.stream(fps=30, current=True)
    collect_stream_events(stream, [*RECORDING.points[0, : sum(SPANS[0]) // 2], *[None] * 40])
    assert [update.label for update in stream.pop_updates()][-2:] == ["wave", None]


def test_evaluate_scores_the_frames(open_set_model, cli, tmp_path):
    write_labelled_recording(tmp_path / "days", "monday", "wave", "bow")
    assert 0.8 < cli("evaluate", "--data", "days", "--json").json["events"]["frame_accuracy"] < 1


def test_a_frame_is_correct_if_it_has_the_label_of_a_span_or_neither_has_one():
    changes = [CurrentActivity(label, 1, 0, frame) for label, frame in (("a", 2), ("b", 5), (None, 8))]
    assert count_correct_frames(changes, [Span(1, 6, "a")], 10) == len([0, 2, 3, 4, 8, 9])


@pytest.mark.integration
def test_a_lasting_activity_is_current_while_it_lasts_and_is_one_event(tmp_path):
    sitting = [generate_held_pose(clip, 90, seed) for seed, clip in enumerate(generate("squat", 4))]
    classes = generate_class_clips(["wave", "bow"], 4) | {"sitting": sitting}
    model = create_tiny_model(tmp_path, classes, recipe=OPEN_SET_RECIPE)
    assert Recognizer.open(tmp_path)._get_model().detector.lasting == [False, True, False]
    minute = generate_held_pose(generate("squat", 1, seed=9)[0], 1800, 9)
    recording, (_, (start, end), _) = join([*generate("wave", 1, 9), minute, *generate("bow", 1, 9)], rest=25)
    stream = model.stream(fps=30, early=True)
    events = []
    labels = []
    for frame in recording.points[0]:
        events += stream.push(frame)
        labels.append(stream.current[0].label)
    assert {*labels[start + 30 : end]} == {"sitting"}
    sitting_events = [event for event in events + stream.finish() if event.label == "sitting"]
    assert [event.state for event in sitting_events] == ["started", "repeat", "ended"]
    assert abs(sitting_events[-1].start - start) < 30 and abs(sitting_events[-1].end - end) < 30
