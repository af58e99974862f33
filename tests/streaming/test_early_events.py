from itertools import groupby

import numpy as np
import pytest

from increhar.backends.torch_stream import TorchEventBackend
from increhar.skeleton.figure import generate, join
from tests.support import collect_stream_events, generate_recording, get_event_labels


def group_by_event_id(events):
    return [list(group) for _, group in groupby(sorted(events, key=lambda event: event.id), lambda event: event.id)]


def test_early_events_report_the_start_and_each_repeat_before_the_end(open_set_model):
    squats = np.concatenate([generate("squat", 1, seed=5)[0].points[0]] * 3)
    frames = np.concatenate([np.repeat(squats[:1], 40, 0), squats, np.repeat(squats[-1:], 60, 0)])
    events = collect_stream_events(open_set_model.stream(fps=30, early=True), frames)
    assert [event.state for event in events] == ["started", "repeat", "repeat", "repeat", "ended"]
    assert {(event.id, event.label) for event in events} == {(0, "squat")}
    assert [len(event.repeats) for event in events] == [1, 1, 2, 3, 3]
    assert events[0].reported < 40 + len(squats) / 3 and events[2].reported < 40 + len(squats)
    assert events[-1:] == collect_stream_events(open_set_model.stream(fps=30), frames)


@pytest.mark.parametrize("threshold", [None, 0, {"wave": 0.9999}])
def test_every_alarm_is_ended_or_withdrawn_and_ended_events_match_the_default_mode(open_set_model, threshold):
    frames = generate_recording("wave", "kick", "punch", "bow", "stretch", "march", "clap", gap_frames=15)[0].points[0][
        :-30
    ]
    events = collect_stream_events(open_set_model.stream(fps=30, early=True, threshold=threshold), frames)
    for first, *middle, last in group_by_event_id(events):
        assert first.state == "started" and last.state in ("ended", "withdrawn")
        assert {event.state for event in middle} <= {"repeat"} and {*get_event_labels([first, *middle, last])} == {
            first.label
        }
    final_events = collect_stream_events(open_set_model.stream(fps=30, threshold=threshold), frames)
    assert [(event.label, event.start, event.end) for event in events if event.state == "ended"] == [
        (event.label, event.start, event.end) for event in final_events
    ]


def test_an_alarm_that_fails_verification_is_withdrawn(open_set_model, monkeypatch):
    monkeypatch.setattr(TorchEventBackend, "_classify_samples", lambda *_: (np.zeros(4, np.float32), 0, 0))
    frames = generate_recording("bow", gap_frames=60)[0].points[0]
    stream = open_set_model.stream(fps=30, early=True)
    assert [event.state for event in collect_stream_events(stream, frames)] == ["started", "withdrawn"]


def test_watch_prints_early_events(open_set_model, cli, tmp_path):
    np.save(tmp_path / "room.npy", join(generate("bow", 1, seed=5))[0].points[0])
    assert [event["state"] for event in cli("watch", "room.npy", "--early", "--json").json_lines] == [
        "started",
        "repeat",
        "ended",
    ]
    assert "bow: person 0 has started" in cli("watch", "room.npy", "--early").stdout
