"""The commands versions, show and rollback."""

from collections import Counter
from typing import Annotated

from typer import Argument, Option

from increhar import DamagedError
from increhar.reports.version_history import VersionInfo
from increhar.skeleton.clip import strip_frame_range
from increhar.store.clip_records import CLIP_ID_LENGTH
from increhar_cli import options
from increhar_cli.option_groups import ChangeGroup, expand_option_groups
from increhar_cli.result_output import format_held_out_accuracy, print_change
from increhar_cli.terminal import format_count, format_percent, print_json, print_stderr, print_stdout, print_table

_DEFAULT_ROW_COUNT = 50
_MAX_NAMES_PER_CELL = 4


def list_versions(
    expert: Annotated[
        int | None, Option(metavar="N", description="Only the versions that changed this expert.")
    ] = None,
    last: Annotated[
        int | None,
        Option(
            ge=1, metavar="N", description=f"Only the newest N. The table shows {_DEFAULT_ROW_COUNT}, and JSON all."
        ),
    ] = None,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    as_json: options.JsonOption = False,
) -> None:
    """List the model's history, oldest first.

    Example: increhar versions --expert 2
    """
    model = options.create_recognizer(registry)
    max_rows = last or (None if as_json else _DEFAULT_ROW_COUNT)
    print_versions = print_json if as_json else _print_history_table
    try:
        version_infos = model.versions(expert, last=max_rows)
    except DamagedError:
        # The user needs the intact versions to choose a rollback target.
        print_versions(model.versions(expert, last=max_rows, skip_damaged=True))
        raise
    print_versions(version_infos)
    if last is None and len(version_infos) == max_rows:
        print_stderr(f"These are the newest {max_rows}. See more with --last.")


def show_version(
    version: Annotated[int | None, Argument(metavar="V", description="By default, the current version.")] = None,
    clips: Annotated[bool, Option("--clips", description="List the stored clips too.")] = False,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    as_json: options.JsonOption = False,
) -> None:
    """Show a version's clusters, classes and clip counts.

    Example: increhar show 3 --clips
    """
    model = options.create_recognizer(registry)
    info = model.show(version)
    stored_clips = [
        {
            "class": name,
            "id": record.digest[:CLIP_ID_LENGTH],
            "source": record.source,
            "frames": record.frames,
            "held_out": record.held_out,
        }
        for name, records in (model.stored_clips(info.version) if clips else {}).items()
        for record in sorted(records, key=lambda record: record.source)
    ]
    gap_frames_by_source = Counter[str]()
    for record in model.stored_gaps(info.version) if clips else ():
        gap_frames_by_source[strip_frame_range(record.source)] += record.frames
    if as_json:
        print_json(vars(info) | ({"stored_clips": stored_clips, "stored_gaps": gap_frames_by_source} if clips else {}))
        return
    print_stdout(f"Version {info.version}: {_summarize_version(info)}, {info.created}", style="bold")
    clip_count = sum(info.clips.values())
    print_stdout(f"{format_count(len(info.classes), 'class')} and {format_count(clip_count, 'clip')} in {info.layout}.")
    if info.gap_frames:
        print_stdout(f"{format_count(info.gap_frames, 'frame')} of gaps, from around the takes and from background.")
    print_stdout(f"Accuracy: {format_held_out_accuracy(info.scores.overall)}.\n")
    rows: list[tuple[object, ...]] = []
    for cluster in range(info.cluster_count):
        if expert := info.experts.get(cluster):
            for index, name in enumerate(expert.classes):
                expert_cells = ("", "") if index else (cluster, f"version {expert.version}")
                rows.append((*expert_cells, name, info.clips[name], info.held_out[name], info.thresholds.get(name, "")))
        else:
            rows.append((cluster, "none yet", "", "", "", ""))
    print_table(
        ["Cluster", "Expert from", "Class", "Clips", "Held out", "Threshold"],
        rows,
        numeric_columns=["Cluster", "Clips", "Held out", "Threshold"],
    )
    if clips:
        print_stdout()
        clip_rows = [
            (clip["class"], clip["id"], clip["source"], clip["frames"], "yes" * bool(clip["held_out"]))
            for clip in stored_clips
        ]
        print_table(["Class", "Id", "Clip", "Frames", "Held out"], clip_rows, numeric_columns=["Frames"])
    if gap_frames_by_source:
        print_stdout()
        print_table(["Gaps from", "Frames"], sorted(gap_frames_by_source.items()), numeric_columns=["Frames"])


@expand_option_groups
def roll_back_change(
    *,
    to: Annotated[
        int | None, Option(metavar="V", description="The version to go to. By default, one change back.")
    ] = None,
    expert: Annotated[
        int | None, Option(metavar="N", description="Only this expert, with its classes and clips.")
    ] = None,
    change_group: ChangeGroup,
) -> None:
    """Undo a change, for the whole model or one expert. No version is lost.

    Example: increhar rollback --expert 2 --to 5
    """
    change = change_group.create_recognizer().rollback(to, expert=expert, **change_group.to_keywords())
    print_change(change, change_group.registry, change_group.as_json)


def _print_history_table(version_infos: list[VersionInfo]) -> None:
    rows = [
        (
            info.version,
            info.created[:16].replace("T", " "),
            _summarize_version(info),
            ", ".join(map(str, info.changed_experts)),
            len(info.classes),
            format_percent(info.scores.overall.accuracy),
        )
        for info in version_infos
    ]
    print_table(
        ["Version", "Created (UTC)", "Change", "Experts", "Classes", "Held-out"],
        rows,
        ["Version", "Classes", "Held-out"],
    )


def _summarize_version(info: VersionInfo) -> str:
    if info.restored is not None:
        return f"{info.action} to {info.restored}"
    names = info.taught or info.removed
    if info.action == "init" or len(names) > _MAX_NAMES_PER_CELL:
        return f"{info.action} ({format_count(len(names), 'class')})"
    return f"{info.action} {', '.join(names)}".rstrip()
