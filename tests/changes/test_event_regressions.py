"""A change reports, or prevents, a loss of detected events."""

import numpy as np
import pytest

from increhar import IncreharError, write_npz
from increhar.changes.background import MAX_WINDOWS_PER_FRAME
from increhar.changes.background_filter import BackgroundFilter
from increhar.evaluation.validation_metrics import ValidationComparison, ValidationOutcome
from increhar.skeleton.figure import generate, join
from increhar.skeleton.span import Span, count_overlap_frames
from tests.support import generate_recording, get_event_labels, read_directory_contents, write_labelled_recording

ACTIVITY_SEQUENCE = ("march", "squat", "punch", "squat", "kick", "squat", "squat")


@pytest.mark.integration
def test_background_excludes_and_reports_taught_activities(open_set_model, cli, tmp_path):
    recording, spans = generate_recording(*ACTIVITY_SEQUENCE, seed=40)
    write_npz(recording, tmp_path / "day.npz")
    result = cli("add-clips", "--background", "--data", "day.npz", "--max-drop", 0)
    assert result.exit_code == 0 and result.stderr.count("squat in day.npz, 0:") == 4
    assert "found as events 100.0% before, now 100.0%" in result.stdout
    open_set_model.refresh()
    squats = [Span(*span) for name, span in zip(ACTIVITY_SEQUENCE, spans, strict=True) if name == "squat"]
    for record in open_set_model.stored_gaps() + open_set_model.stored_clips()["(background)"]:
        assert not any(count_overlap_frames(record.origin, squat) for squat in squats)
    assert get_event_labels(open_set_model.segment(generate_recording(*["squat"] * 12, seed=60)[0])) == ["squat"] * 12


@pytest.mark.integration
def test_max_drop_detects_rejections_and_missed_events_at_equal_accuracy(open_set_model, tmp_path):
    # The very performances that are held out are labelled as no activity.
    held_out = {record.source for record in open_set_model.stored_clips()["squat"] if record.held_out}
    (tmp_path / "day").mkdir()
    write_npz(join([clip for clip in generate("squat", 30) if clip.source in held_out])[0], tmp_path / "day/day.npz")
    (tmp_path / "day/day.csv").write_text("start_frame,end_frame,label")
    before = read_directory_contents(".increhar")
    scores = open_set_model.add_background("day", dry_run=True).scores
    assert scores.old_after.accuracy == scores.old_before.accuracy
    assert scores.old_after.known < scores.old_before.known and scores.old_after.found < scores.old_before.found
    with pytest.raises(IncreharError, match=r"points of (clips that are right and known|events found)"):
        open_set_model.add_background("day", max_drop=2)
    assert read_directory_contents(".increhar") == before


@pytest.mark.integration
def test_background_excludes_an_activity_that_the_detector_misses(open_set_model, monkeypatch):
    recording, spans = generate_recording("march", "squat", "punch", seed=40)
    monkeypatch.setattr(BackgroundFilter, "detect_events", lambda *_: [])
    change = open_set_model.add_background(recording)
    assert change.notes[0].count("squat in recording, ") == 1
    assert change.scores.recording_events.after >= 1 and "squat" not in change.scores.recording_events.lost
    squat = Span(*spans[1])
    windows = open_set_model.stored_clips()["(background)"]
    for record in open_set_model.stored_gaps() + windows:
        assert count_overlap_frames(record.origin, squat) < (squat.end - squat.start) / 4
    frames = np.concatenate([range(record.origin.start, record.origin.end) for record in windows])
    assert np.bincount(frames).max() == MAX_WINDOWS_PER_FRAME


@pytest.mark.integration
def test_scores_report_events_lost_in_the_background_recording(open_set_model, tmp_path):
    # The header-only label file teaches squats as background, and the other recording has squats to lose.
    # The very performances that are held out are labelled as no activity.
    held_out = {record.source for record in open_set_model.stored_clips()["squat"] if record.held_out}
    (tmp_path / "day").mkdir()
    write_npz(join([clip for clip in generate("squat", 30) if clip.source in held_out])[0], tmp_path / "day/day.npz")
    (tmp_path / "day/day.csv").write_text("start_frame,end_frame,label")
    write_npz(generate_recording(*["squat"] * 4, seed=44)[0], tmp_path / "other.npz")
    scores = open_set_model.add_background(["day", "other.npz"]).scores
    events = scores.recording_events
    assert events.tested == events.before == 4 > events.after and events.lost == {"squat": 4 - events.after}
    assert scores.drop_points == 25 * events.lost["squat"]
    assert scores.worst_metric[-1] == "4 activities in the recordings"


def test_class_that_loses_events_is_named_although_the_total_rises():
    before, after = (
        {
            str(index): ValidationOutcome(name, name, known=True, found=index not in missed)
            for index, name in enumerate(["squat"] * 3 + ["walk"] * 3)
        }
        for missed in ({3, 4}, {0})
    )
    scores = ValidationComparison.compare_outcomes(before, after, [])
    assert scores.old_after.found > scores.old_before.found and scores.worse_classes == ["squat"]


def test_threshold_change_reports_its_scores(open_set_model):
    scores = open_set_model.set_threshold(1, "wave").scores
    assert (scores.old_before.found, scores.old_after.found, scores.old_after.known) == (1, 0.75, 0.75)


@pytest.mark.integration
def test_label_file_that_omits_an_existing_class_does_not_store_it_as_gaps(open_set_model, tmp_path):
    names = ("kick", "wave", "wave", "kick", "wave", "wave")
    _, spans = write_labelled_recording(tmp_path / "day", "day", *names, unlabelled=["wave"])
    (note,) = open_set_model.add_class("kick", open_set_model.takes("day/day.npz", "day/day.csv", "kick")["kick"]).notes
    assert note.count("wave in day.npz, 0:") == 4
    waves = [Span(*span) for name, span in zip(names, spans, strict=True) if name == "wave"]
    assert open_set_model.stored_gaps() and not any(
        count_overlap_frames(record.origin, wave) for record in open_set_model.stored_gaps() for wave in waves
    )
