import gc
import json
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch

from increhar import Clip, IncreharError, Recognizer
from increhar.skeleton.figure import generate, join
from increhar.skeleton.span import Span, compute_iou
from tests.support import (
    CLIP_ONLY_RECIPE,
    TINY_PAPER_RECIPE,
    collect_stream_events,
    create_tiny_model,
    flip_bit,
    generate_class_clips,
    generate_recording,
    get_blob_file,
    get_event_labels,
)

RECORDING, SPANS = generate_recording("wave", "squat", "kick", "clap", "bow")
FRAMES = RECORDING.points[0]
TAUGHT_SPANS = dict(zip(("wave", "squat", "clap", "bow"), SPANS[:2] + SPANS[3:], strict=True))


def test_each_taught_activity_gives_one_event_that_overlaps_its_span(open_set_model):
    events = open_set_model.segment(RECORDING)
    assert get_event_labels(events) == list(TAUGHT_SPANS)
    for event, (start, end) in zip(events, TAUGHT_SPANS.values(), strict=True):
        assert compute_iou(event, Span(start, end, None)) >= 0.5
        assert (event.start_seconds, event.person) == (round(event.start / 30, 3), 0)
        assert event.end <= event.reported <= end + 45
    assert {event.start_seconds for event in open_set_model.segment(FRAMES)} == {None}


def test_push_and_segment_give_the_same_events(open_set_model):
    def summarize_events(events):
        return [(event.label, event.start, event.end, event.reported, event.repeats) for event in events]

    frames_with_gaps = FRAMES.copy()
    frames_with_gaps[60:66] = np.nan
    frames_with_gaps[150:200] = np.nan
    frames_with_gaps[300:330, 4:9] = np.nan
    for frames in (FRAMES, frames_with_gaps):
        assert summarize_events(collect_stream_events(open_set_model.stream(fps=30), frames)) == summarize_events(
            open_set_model.segment(frames, fps=30)
        )


@pytest.mark.parametrize("batch_size", [2, 50, 5000])
@pytest.mark.integration
def test_batched_frames_give_the_same_events_with_the_last_frame_of_the_batch(open_set_model, batch_size):
    recording = generate_recording("wave", "kick", "bow")[0].points[0]
    frames = [*recording, *[None] * 40, *recording]
    expected = collect_stream_events(open_set_model.stream(fps=30), frames)
    stream = open_set_model.stream(fps=30)
    actual = []
    for index, frame in enumerate(frames, 1):
        events = stream.push(frame, more=(more := index % batch_size > 0))
        assert not (more and events)
        actual += events
    actual += stream.finish()
    assert get_event_labels(expected) == ["wave", "bow"] * 2
    keys = [
        [(event.id, event.label, event.person, event.repeats, event.reported) for event in events]
        for events in (actual, expected)
    ]
    assert keys[0] == keys[1]


def test_flush_returns_the_events_of_an_incomplete_batch(open_set_model):
    stream = open_set_model.stream(fps=30)
    assert not any(stream.push(frame, more=True) for frame in generate_recording("wave", gap_frames=60)[0].points[0])
    assert (get_event_labels(stream.flush()), stream.flush(), stream.finish()) == (["wave"], [], [])


def test_ongoing_includes_the_frames_of_an_incomplete_batch(open_set_model):
    recording, ((start, end),) = generate_recording("wave")
    stream = open_set_model.stream(fps=30)
    for frame in recording.points[0, :end]:
        stream.push(frame, more=True)
    assert [(event.label, abs(event.start - start) < 15) for event in stream.ongoing.values()] == [("wave", True)]


def test_events_are_detected_at_other_frame_rates(open_set_model):
    slow = generate_recording("squat", "bow")[0].points[0]
    assert get_event_labels(open_set_model.segment(Clip.from_array(np.repeat(slow, 4, 0), fps=120))) == ["squat", "bow"]
    assert get_event_labels(open_set_model.segment(slow[::3], fps=10)) == ["squat", "bow"]


@pytest.mark.parametrize(("name", "gap_frames"), [("squat", 0), ("squat", 10), ("bow", 20), ("wave", 0), ("wave", 70)])
def test_every_repeat_is_counted_and_a_pause_makes_another_event(open_set_model, name, gap_frames):
    recording, spans = join(generate(name, 1, seed=5) * 4, gap_frames)
    events = open_set_model.segment(recording)
    assert (
        set(get_event_labels(events)) == {name}
        and (gap_frames < 70 or len(events) == 4)
        and (gap_frames or len(events) == 1)
    )
    repeats = [repeat for event in events for repeat in event.repeats]
    for repeat, (start, end) in zip(repeats, spans, strict=True):
        assert compute_iou(repeat, Span(start, end)) >= 0.5
    assert all((event.start, event.end) == (event.repeats[0].start, event.repeats[-1].end) for event in events)


def test_a_long_set_is_one_event_with_every_repeat(open_set_model):
    (event,) = open_set_model.segment(join(generate("squat", 1, seed=5) * 148, rest=0)[0])
    assert len(event.repeats) == 148


@pytest.mark.parametrize("absent_frames", [35, 80, 200])
def test_a_movement_repeated_after_an_absence_is_never_dropped(open_set_model, absent_frames):
    squat = generate_recording("squat", gap_frames=5)[0].points[0]
    frames = np.concatenate([squat, np.zeros((absent_frames, 20, 3), np.float32)] * 4)
    for events in (
        open_set_model.segment(frames, fps=30),
        collect_stream_events(open_set_model.stream(fps=30), frames),
    ):
        assert [(event.label, len(event.repeats)) for event in events] == [("squat", 1)] * 4
        assert [event.person for event in events] == ([0] * 4 if absent_frames <= 80 else [0, 1, 2, 3])


@pytest.mark.parametrize("fps", [10, 120])
def test_the_track_timeout_is_one_second_at_any_frame_rate(open_set_model, fps):
    squat = generate_recording("squat", gap_frames=5)[0].points[0]
    frames = squat[(np.arange(len(squat) * fps // 30) * 30 // fps)]
    (event,) = collect_stream_events(open_set_model.stream(fps=fps), [*frames, *[None] * 3 * fps])
    assert event.reported == len(frames) + fps


def test_half_a_movement_is_no_event(open_set_model):
    recording, [(start, end)] = generate_recording("squat")
    half = recording.points[0, : start + (end - start) // 5]
    assert open_set_model.segment(np.concatenate([half, half[::-1]])) == []


@pytest.mark.parametrize("lost_range", [(0.4, 0.55), (0.85, 3)])
def test_lost_tracking_neither_splits_nor_drops_an_event(open_set_model, lost_range):
    recording, [(start, end)] = generate_recording("squat", gap_frames=150)
    frames = recording.points[0].copy()
    frames[slice(*(start + round(fraction * (end - start)) for fraction in lost_range))] = np.nan
    stream = open_set_model.stream()
    assert get_event_labels(event for frame in frames for event in stream.push(frame)) == ["squat"]
    assert stream.finish() == []


def generate_two_person_frames():
    other = generate_recording("bow", "clap", gap_frames=70, seed=9)[0].points[0]
    return np.stack([FRAMES[: len(other)], other + np.array([4, 0, 0], np.float32)], 1)


def test_people_are_tracked_separately_in_any_input_order(open_set_model):
    shuffled = np.random.default_rng(0).permuted(np.tile([0, 1], (len(generate_two_person_frames()), 1)), axis=1)
    shuffled[0] = 0, 1
    events = collect_stream_events(
        open_set_model.stream(),
        [poses[order] for poses, order in zip(generate_two_person_frames(), shuffled, strict=True)],
    )
    assert [get_event_labels(event for event in events if event.person == person) for person in (0, 1)] == [
        ["wave", "squat"],
        ["bow", "clap"],
    ]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tensor: tensor,
        lambda tensor: tensor[None],
        lambda tensor: [tensor],
        lambda tensor: {torch.tensor(3.0): tensor},
    ],
)
def test_push_accepts_tensors(open_set_model, wrap):
    assert get_event_labels(
        collect_stream_events(open_set_model.stream(), map(wrap, torch.from_numpy(FRAMES[: SPANS[1][0]])))
    ) == ["wave"]


def test_overlapping_people_with_ids_are_both_tracked(open_set_model):
    stream = open_set_model.stream()
    stream.push({"adult": FRAMES[0], "child": (FRAMES[0] + FRAMES[0].mean(0)) / 2})
    assert list(stream.ongoing) == ["adult", "child"]


def test_events_use_the_callers_person_ids(open_set_model):
    events = collect_stream_events(
        open_set_model.stream(), [{"left": left, np.int64(7): right} for left, right in generate_two_person_frames()]
    )
    assert {(event.person, event.label) for event in events} == {
        ("left", "wave"),
        ("left", "squat"),
        (7, "bow"),
        (7, "clap"),
    }


def test_segment_keeps_all_people_of_a_table_and_ignores_its_label_column(open_set_model, cli, tmp_path):
    people = np.concatenate([generate_two_person_frames(), generate_two_person_frames()[:, :1] - 5], 1)
    joints = [f"{joint}_{axis}" for joint in open_set_model.input_spec.layout.joints for axis in "xyz"]
    rows = [
        [frame, person, f"part {frame // 7}", *body.ravel().tolist()]
        for frame, bodies in enumerate(people)
        for person, body in enumerate(bodies)
    ]
    (tmp_path / "room.csv").write_text(
        "\n".join(",".join(map(str, row)) for row in [["frame", "person", "label", *joints], *rows])
    )
    events = cli("segment", "room.csv", "--json").json_lines
    assert sorted((event["person"], event["label"]) for event in events) == [
        (0, "squat"), (0, "wave"), (1, "bow"), (1, "clap"), (2, "squat"), (2, "wave"),
    ]  # fmt: skip
    assert "frame" in cli("segment", "room.csv").stdout


@pytest.mark.integration
def test_a_two_person_class_is_detected_only_in_pairs(open_set_model):
    def make_pair(points):
        return np.stack([points, points + np.array([0.8, 0, 0], np.float32)])

    change = open_set_model.add_class("march together", [make_pair(clip.points[0]) for clip in generate("march", 15)])
    assert "only in pairs: march together" in change.notes[-1]
    events = open_set_model.segment(make_pair(generate_recording("march")[0].points[0]))
    assert [(event.label, event.person, event.partner) for event in events] == [("march together", 0, 1)]
    assert get_event_labels(open_set_model.segment(generate_recording("march", "wave")[0])) == ["wave"]
    frames = make_pair(generate_recording("march", gap_frames=20)[0].points[0]).swapaxes(0, 1)
    renamed = [{0: first, 1 + (index > 2): second} for index, (first, second) in enumerate(frames)]
    assert [(event.label, event.partner) for event in collect_stream_events(open_set_model.stream(), renamed)] == [
        ("march together", 2)
    ]


@pytest.mark.parametrize(
    "invalid_frame",
    [FRAMES[0][:17], FRAMES[0][:, :2], FRAMES[:3, None], 1e12 * FRAMES[0], "joints", [[1, 2], [3]], {"a": 1}, 5],
)
def test_an_invalid_frame_is_rejected_and_leaves_the_stream_unchanged(open_set_model, invalid_frame):
    stream = open_set_model.stream()
    stream.push(FRAMES[0])
    with pytest.raises(IncreharError):
        stream.push(invalid_frame)
    assert (stream.frame_count, list(stream.ongoing)) == (1, [0])


def test_frame_indices_may_skip_but_not_decrease(open_set_model):
    stream = open_set_model.stream()
    events = [event for index in range(0, len(FRAMES), 3) for event in stream.push(FRAMES[index], 10**9 + index)]
    assert get_event_labels(events + stream.finish()) == list(TAUGHT_SPANS)
    with pytest.raises(IncreharError, match="in order"):
        stream.push(FRAMES[0], 5)


@pytest.mark.integration
def test_a_stream_reloads_new_versions_unless_pinned(open_set_model):
    messages = []
    reloading = open_set_model.stream(notify=messages.append)
    pinned = Recognizer.open(".increhar", 1).stream()
    kick = generate_recording("kick", gap_frames=60)[0].points[0]
    actual = [reloading.push(frame) for frame in kick[:80]]
    open_set_model.add_class("kick", generate("kick", 15))  # in the middle of the kick
    actual += [reloading.push(frame) for frame in kick[80:]]
    assert get_event_labels(event for events in actual for event in events) == ["kick"]
    assert collect_stream_events(pinned, kick) == []
    open_set_model.rollback()
    open_set_model.set_threshold(0.45)
    open_set_model.gc(keep=1)
    assert (collect_stream_events(reloading, kick), reloading.version, len(messages)) == ([], 4, 2)


@pytest.mark.integration
def test_a_stream_keeps_its_version_if_the_new_one_is_damaged(open_set_model, tmp_path):
    messages = []
    stream = open_set_model.stream(notify=messages.append)
    cluster = open_set_model.add_class("kick", generate("kick", 3)).clusters["kick"]
    flip_bit(get_blob_file(tmp_path / ".increhar", open_set_model.show().experts[cluster].hash))
    assert get_event_labels(collect_stream_events(stream, FRAMES)) == list(TAUGHT_SPANS)
    assert len(messages) == 1 and "damaged" in messages[0]


def test_a_recreated_registry_with_another_input_spec_is_not_loaded(open_set_model, tmp_path):
    messages = []
    stream = open_set_model.stream(notify=messages.append)
    shutil.rmtree(tmp_path / ".increhar")
    classes_2d = {
        name: [clip.points[..., :2] for clip in clips]
        for name, clips in generate_class_clips(["wave", "bow"], 3).items()
    }
    create_tiny_model(tmp_path / ".increhar", classes_2d, layout="kinect-v1", recipe=CLIP_ONLY_RECIPE)
    assert get_event_labels(collect_stream_events(stream, FRAMES)) == list(TAUGHT_SPANS)
    assert len(messages) == 1 and "another registry" in messages[0]


@pytest.mark.integration
def test_memory_does_not_grow_with_the_number_of_ended_tracks(open_set_model):
    stream = open_set_model.stream()
    sizes = []
    tracemalloc.start()
    for person in range(6):
        for frame in FRAMES[:200]:
            stream.push({person: frame})
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[2] < 20_000  # the frames of one person take ten times this


@pytest.mark.integration
def test_background_suppresses_false_alarms_and_is_never_predicted(open_set_model, cli, tmp_path):
    def generate_nods(seed):
        bows = generate("bow", 6, seed)
        return join([replace(bow, points=0.48 * bow.points + 0.52 * bow.points[:, :1]) for bow in bows])[0]

    assert len(open_set_model.segment(generate_nods(1), threshold=0.1)) >= 3
    np.save(tmp_path / "life.npy", generate_nods(2).points[0])
    assert cli("add-clips", "--background", "--data", "life.npy", "--json").json["classes"] == []
    open_set_model.refresh()
    assert open_set_model.segment(generate_nods(1), threshold=0.1) == []
    assert get_event_labels(open_set_model.segment(RECORDING)) == list(TAUGHT_SPANS)
    (prediction,) = open_set_model.predict(FRAMES[:40], top=9)
    assert (prediction.known, sorted(score.label for score in prediction.top)) == (False, open_set_model.classes)
    assert "background" not in json.dumps(cli("versions", "--json").json[-1]["classes"])
    assert "(background)" in cli("show").stdout
    assert cli("report", "--out", "page.html").exit_code == cli("rebuild").exit_code == 0
    assert "no background" in cli("rebuild", "--recipe", "paper-small").stderr
    assert cli("remove-class", "--name", "(background)", "--dry-run").exit_code == 0
    assert cli("remove-clips", "life.npy", "--json").json["removed"] == ["(background)"]
    assert cli("add-class", "--name", "(Background)", "--data", "life.npy").exit_code == 1


def test_a_model_without_an_arbiter_is_rejected(tmp_path):
    model = create_tiny_model(
        tmp_path,
        generate_class_clips(["wave", "bow"], 3),
        recipe=replace(TINY_PAPER_RECIPE, encoder_steps=1, expert_steps=1),
    )
    with pytest.raises(IncreharError, match="no arbiter"):
        model.segment(RECORDING)


@pytest.mark.integration
def test_the_buffer_of_a_long_track_is_bounded(open_set_model):
    stream = open_set_model.stream(fps=30)
    buffer_sizes = []
    for _ in range(8):
        for frame in FRAMES:
            stream.push(frame)
        buffer_sizes.append(len(stream._track_states[0].decoder.track.frame_indices))
    assert max(buffer_sizes) < 2 * len(FRAMES) + 200


@pytest.mark.integration
def test_expert_rollback_and_version_rollback_restore_the_events(open_set_model):
    def segment_recording():
        return [replace(event, version=0) for event in open_set_model.segment(RECORDING)]

    before = segment_recording()
    cluster = open_set_model.add_class("kick", generate("kick", 15)).clusters["kick"]
    after = segment_recording()
    assert get_event_labels(after) == ["wave", "squat", "kick", "clap", "bow"]
    open_set_model.rollback(expert=cluster)
    assert segment_recording() == before
    open_set_model.rollback(to=2)
    assert segment_recording() == after
