"""Print the results of changes and evaluations."""

import os
import shlex
from pathlib import Path

from increhar import Change
from increhar.class_names import BACKGROUND
from increhar.evaluation.accuracy import ClassificationMetrics
from increhar.evaluation.event_metrics import EventEvaluation
from increhar.evaluation.validation_metrics import ValidationComparison, ValidationMetrics
from increhar_cli.options import DEFAULT_REGISTRY
from increhar_cli.terminal import format_count, format_percent, print_json, print_stderr, print_stdout, print_table

_FULL_TRAINING_ACTIONS = ("init", "rebuild", "adapt")
_MAX_CONFUSION_ROWS = 5


def print_change(change: Change, registry: Path, as_json: bool, name: str | None = None) -> None:
    """Print what `change` did, its metrics and the command that undoes it. `name` is the taught class, if only one."""
    if as_json:
        class_fields = (
            {"class": name, "cluster": change.clusters[name], "votes": change.votes.get(name, {})} if name else {}
        )
        print_json(vars(change) | class_fields)
    else:
        _print_change_summary(change)
        if change.action != "set-threshold":
            _print_accuracy(change.scores)
        _print_open_set_metrics(change.scores)
        if change.version is None:
            print_stdout("This was a dry run: nothing was changed.", style="bold")
        elif change.previous not in (None, change.restored):
            target_option = f" --to {change.previous}" if change.action == "rollback" else ""
            print_stdout(f"To undo: increhar rollback{target_option}{_format_registry_option(registry)}")
    for note in change.notes:
        print_stderr(note, style="yellow")


def print_classification_metrics(
    metrics: ClassificationMetrics, title: str, clip_noun: str, refused_by_class: dict[str, float] | None = None
) -> None:
    """Print the accuracy by class, the most frequent confusions, and a summary line that starts with `title`."""
    columns = {"Accuracy": metrics.per_class} | ({"Refused": refused_by_class} if refused_by_class else {})
    rows = [
        (name, clip_count, *(format_percent(fractions[name]) for fractions in columns.values()))
        for name, clip_count in metrics.clips_per_class.items()
    ]
    print_table(["Class", "Clips", *columns], rows, numeric_columns=["Clips", *columns])
    if metrics.confusions:
        print_stdout("\nWorst confusions")
        confusion_rows = [
            (confusion.truth, confusion.label, confusion.clips)
            for confusion in metrics.confusions[:_MAX_CONFUSION_ROWS]
        ]
        print_table(["Class", "Taken for", "Clips"], confusion_rows, numeric_columns=["Clips"])
    clips = format_count(metrics.clips, clip_noun)
    print_stdout(f"\n{title}: accuracy {format_percent(metrics.accuracy)} on {clips}.", style="bold")


def print_event_scores(events: EventEvaluation) -> None:
    """Print the event metrics by class, with the suggested thresholds."""
    if events.taught_recordings:
        print_stdout(f"Left out {format_count(events.taught_recordings, 'recording')} that the model was taught with.")
    if not events.recordings:
        return
    rows = [
        (
            name,
            f"{score.found} of {score.spans}",
            score.false,
            _format_number(score.f1, ".2f"),
            _format_number(score.false_per_hour, ".1f"),
            _format_number(score.median_delay, ".1f"),
            _format_number(score.threshold, ".3f"),
            format_percent(score.recall_at_threshold),
        )
        for name, score in (*events.per_class.items(), ("all", events))
    ]
    numeric_columns = ["Found", "False", "F1", "False an hour", "Delay (s)", "Threshold", "Then found"]
    print_stdout()
    print_table(["Events", *numeric_columns], rows, numeric_columns)
    if events.hours:
        rate = f"{events.false_per_hour_wanted:g} an hour"
        minutes = f"{60 * events.hours:.1f} minutes"
        print_stdout(f"Each threshold keeps its row's false events within {rate}, going by these {minutes}.")
    else:
        print_stdout("The figures of time need a frame rate. Pass --fps.")
    print_stdout(f"The current activity is right on {format_percent(events.frame_accuracy)} of the frames.")
    print_stdout(
        f"Event F1 {_format_number(events.f1, '.2f')} on {format_count(events.recordings, 'recording')}.", style="bold"
    )


def format_held_out_accuracy(score: ValidationMetrics) -> str:
    if score.accuracy is None:
        return f"no figure, as too few clips are held out ({score.clips})"
    return f"{format_percent(score.accuracy)} on {score.clips} held-out clips"


def _print_change_summary(change: Change) -> None:
    classes = ", ".join(change.classes)
    clip_count = sum(change.clips.values())
    summary = {
        "init": f"learned {format_count(len(change.clusters.keys() - {BACKGROUND}), 'class')}",
        "rebuild": f"rebuilt {format_count(len(change.clusters.keys() - {BACKGROUND}), 'class')}",
        "adapt": f"adapted to {format_count(clip_count, 'clip')} of {format_count(len(change.classes), 'class')}",
        "add-class": f"learned {classes}",
        "add-clips": f"added clips to {classes}",
        "add-background": f"learned {format_count(clip_count, 'window')} of background",
        "set-threshold": "set the threshold",
        "remove-class": f"removed {', '.join(change.removed)}",
        "remove-clips": f"removed {format_count(len(change.removed_clips), 'clip')}",
        "rollback": f"restored version {change.restored}",
        "rollback-expert": f"restored expert {_join_numbers(change.experts)} as it was in version {change.restored}",
    }[change.action]
    version = "Dry run" if change.version is None else f"Version {change.version}"
    print_stdout(f"{version}: {summary} in {change.seconds:.1f} s.", style="bold")
    for source in change.removed_clips:
        print_stdout(f"  {source}")
    if change.action in _FULL_TRAINING_ACTIONS:
        print_table(["Expert", "Classes"], [(cluster, ", ".join(names)) for cluster, names in change.members.items()])
        if change.removed:
            print_stdout(f"Classes lost: {', '.join(change.removed)}.")
    elif change.restored is not None:
        if change.previous is not None:
            print_stdout(f"Classes removed: {', '.join(change.removed) or 'none'}.")
            if change.classes:
                print_stdout(f"Classes brought back: {classes}.")
            for name, clip_delta in change.clips.items():
                if name not in (*change.classes, *change.removed):
                    verb = "has back" if clip_delta > 0 else "loses"
                    print_stdout(f"{name} {verb} {format_count(abs(clip_delta), 'clip')}.")
    elif change.experts:
        for name, votes in change.votes.items():
            tally = ", ".join(f"{count} for cluster {cluster}" for cluster, count in votes.items())
            print_stdout(f"The vote of {name}'s clips: {tally}.")
        trained = [cluster for cluster in change.experts if cluster in change.members]
        if trained:
            print_stdout(
                f"Trained expert {_join_numbers(trained)}. "
                "The encoder, the clusters and the other experts are unchanged."
            )
        else:
            print_stdout(f"Dropped expert {_join_numbers(change.experts)}, which had no other class.")


def _print_accuracy(scores: ValidationComparison) -> None:
    for taught in scores.taught:
        before = "" if taught.before.accuracy is None else f"{format_held_out_accuracy(taught.before)} before, now "
        confused = f" Confused with: {', '.join(taught.confused_with)}." if taught.confused_with else ""
        print_stdout(f"Accuracy of {taught.name}: {before}{format_held_out_accuracy(taught.score)}.{confused}")
    if scores.old_after.accuracy is not None:
        before = format_percent(scores.old_before.accuracy)
        print_stdout(
            f"Accuracy of the earlier classes: {before} before, now {format_held_out_accuracy(scores.old_after)}."
        )
    elif scores.taught:
        print_stdout(f"Accuracy of the earlier classes: {format_held_out_accuracy(scores.old_after)}.")
    else:
        print_stdout(f"Accuracy: {format_held_out_accuracy(scores.overall)}.")
    if (score := scores.leave_one_out) and score.accuracy is not None:
        print_stdout(
            f"Leaving one out, in classes with few clips: {format_percent(score.accuracy)} of {score.clips} clips. "
            "This shows that the takes are consistent. It says little about other people."
        )


def _print_open_set_metrics(scores: ValidationComparison) -> None:
    """Print the metrics that accuracy omits: the fractions of clips accepted as known and detected as events."""
    rows = [(taught.name, taught.before, taught.score) for taught in scores.taught]
    if scores.old_after.clips:
        rows.append(("the earlier classes", scores.old_before, scores.old_after))
    for name, before, after in rows or [("all classes", ValidationMetrics(0, None), scores.overall)]:
        metrics = {"right and known": (before.known, after.known), "found as events": (before.found, after.found)}
        phrases = [
            f"{title} {'' if old is None else f'{format_percent(old)} before, now '}{format_percent(new)}"
            for title, (old, new) in metrics.items()
            if new is not None
        ]
        if phrases:
            print_stdout(f"Of {name}: {'; '.join(phrases)}.")
    if scores.worse_classes:
        print_stdout(f"Worse than before on held-out clips: {', '.join(scores.worse_classes)}.")
    if events := scores.recording_events:
        lost = ", ".join(f"{count} of {name}" for name, count in events.lost.items())
        print_stdout(
            f"Of {format_count(events.tested, 'taught movement')} in the recordings: {events.before} found as events "
            f"before, now {events.after}.{f' Lost: {lost}.' if lost else ''}"
        )


def _format_number(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)


def _join_numbers(clusters: list[int]) -> str:
    return ", ".join(map(str, clusters))


def _format_registry_option(registry: Path) -> str:
    """Return the option that selects `registry`, or "" if it is the default."""
    default_registry = Path(os.environ.get("INCREHAR_REGISTRY") or DEFAULT_REGISTRY)
    return "" if registry == default_registry else f" --registry {shlex.quote(str(registry))}"
