from dataclasses import replace

import pytest

from increhar import Event, Repeat
from increhar.evaluation.event_metrics import Timeline, match_events, score_events
from increhar.skeleton.span import Span
from tests.support import write_labelled_recording


def make_event(label, *boundaries, familiarity=0.9):
    repeats = tuple(map(Repeat, boundaries, boundaries[1:]))
    return Event(
        label,
        boundaries[0],
        boundaries[-1],
        1,
        familiarity,
        0,
        None,
        None,
        None,
        boundaries[-1] + 5,
        1,
        "",
        repeats,
        "ended",
        0,
    )


def score_recording(events, true_spans, max_false_per_hour=1, fps=10):
    timeline = Timeline("an hour", 36_000, fps, true_spans, match_events(events, true_spans), {"a": 0.5, "b": 0.5})
    return score_events([timeline], ["a", "b"], max_false_per_hour, 0)


def test_event_metrics_match_a_manual_calculation():
    true_spans = [Span(0, 10, "a"), Span(20, 30, "a"), Span(40, 50, "b"), Span(60, 70, "untaught"), Span(80, 90, "a")]
    events = [
        make_event("a", 0, 12),
        make_event("a", 1, 10, familiarity=0.8),  # the same span again
        make_event("a", 26, 40, familiarity=0.7),  # too little overlap
        make_event("b", 40, 50, familiarity=0.6),
        make_event("b", 60, 70, familiarity=0.55),
        make_event("a", 80, 90, familiarity=0.2),  # below the threshold
    ]
    scores = score_recording(events, true_spans)
    assert (scores.spans, scores.found, scores.false, scores.false_per_hour) == (4, 2, 3, 3)
    assert (scores.precision, scores.recall, scores.f1, scores.median_delay) == pytest.approx((0.4, 0.5, 4 / 9, 0.6))
    assert (scores.threshold, scores.recall_at_threshold) == (pytest.approx(0.701, abs=0.0011), 0.25)
    assert (scores.per_class["b"].threshold, scores.per_class["b"].recall) == (0, 1)
    assert score_recording(events, true_spans, fps=None) == replace(
        scores, false_per_hour=None, median_delay=None, threshold=None, recall_at_threshold=None, hours=None,
        per_class=score_recording(events, true_spans, fps=None).per_class,
    )  # fmt: skip


def test_spans_may_label_each_repeat_or_the_entire_event():
    repeated_event = [make_event("a", 0, 10, 20, 30)]
    assert score_recording(repeated_event, [Span(0, 30, "a")]).f1 == 1
    assert score_recording(repeated_event, [Span(start, start + 10, "a") for start in (0, 10, 20)]).f1 == 1
    assert score_recording(repeated_event, [Span(0, 10, "a")]).false == 2
    assert score_recording(repeated_event, []).false == 1


@pytest.mark.integration
def test_evaluate_scores_events_and_recommends_a_threshold_that_meets_the_rate(open_set_model, cli, tmp_path):
    write_labelled_recording(tmp_path / "days", "one", "wave", "squat", "bow", "kick", unlabelled=["bow"])
    write_labelled_recording(tmp_path / "days", "two", "clap", seed=9)
    events = cli("evaluate", "--data", "days", "--false-per-hour", 0, "--json").json["events"]
    assert (events["recall"], events["precision"], events["per_class"]["bow"]["false"]) == (1, 0.75, 1)
    assert events["false_per_hour"] == pytest.approx(1 / events["hours"]) and 0 < events["median_delay"] < 1.2
    thresholded_metrics = open_set_model.evaluate("days", threshold=events["threshold"]).events
    assert (thresholded_metrics.false, thresholded_metrics.recall) == (0, events["recall_at_threshold"])
    assert "Event F1 0.86 on 2 recordings" in cli("evaluate", "--data", "days").stdout

    open_set_model.report("page.html", "days")
    page = (tmp_path / "page.html").read_text()
    assert (page.count("<rect"), page.count('class="wrong"'), "days/one.npz" in page) == (8, 2, True)

    open_set_model.add_clips("clap", "days/two.npz")
    assert (
        open_set_model.evaluate("days").events.recordings,
        open_set_model.evaluate("days").events.taught_recordings,
    ) == (1, 1)
