"""The commands prepare and inspect."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import increhar
from increhar.datasets.preparation import PUBLIC_DATASETS
from increhar.skeleton.layout_catalog import find_layout_names
from increhar_cli import options
from increhar_cli.option_groups import ClipReadGroup, expand_option_groups
from increhar_cli.terminal import (
    format_count,
    format_percent,
    print_json,
    print_stderr,
    print_stdout,
    print_table,
    show_progress,
)


def prepare_data_set(
    name: Annotated[str, Argument(metavar="SET", description=f"One of: {', '.join(PUBLIC_DATASETS)}.")],
    source: Annotated[Path, Argument(metavar="SOURCE", description="The directory of the unpacked download.")],
    destination: Annotated[Path, Argument(metavar="DEST", description="Where train/ and test/ go.")],
    fold: Annotated[int | None, Option(description="The fold of sbu-kinect that tests, 1 to 5. By default 1.")] = None,
    split: Annotated[
        str | None, Option(description="For NTU and PKU-MMD: cross-subject (the default), cross-view or cross-setup.")
    ] = None,
    shared_actions: Annotated[
        bool,
        Option("--shared-actions", description="Only the 50 actions that NTU and PKU-MMD share, under the same names."),
    ] = False,
    keep_twins: Annotated[
        bool,
        Option(
            "--keep-twins",
            description="Keep training clips that copy test clips, as nw-ucla's published split does.",
        ),
    ] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Turn a public data set into train/ and test/ directories.

    Example: increhar prepare utd-mhad Skeleton/ utd/
    """
    prepared = increhar.prepare(
        name,
        source,
        destination,
        fold=fold,
        split=split,
        shared_actions=shared_actions,
        keep_twins=keep_twins,
        progress=show_progress,
    )
    for reason in prepared.skipped:
        print_stderr(f"Skipped: {reason}", style="yellow")
    if as_json:
        print_json(prepared)
        return
    classes = format_count(len(prepared.classes), "class")
    print_stdout(f"Wrote {prepared.train:,} training and {prepared.test:,} test clips of {classes} to {destination}.")
    if prepared.twins:
        duplicates = format_count(len(prepared.twins), "training clip")
        print_stdout(f"Dropped {duplicates} that copy test clips; --keep-twins keeps them.")
    print_stdout(f"Next: increhar init --data {shlex.quote(str(destination / 'train'))}")


@expand_option_groups
def inspect_files(
    *,
    paths: Annotated[list[Path], Argument(metavar="PATH", description="Clips, or directories of clips.")],
    out: Annotated[
        Path | None, Option(description="Draw the clip into this .gif: left is blue, right is orange.")
    ] = None,
    read_group: ClipReadGroup,
    as_json: options.JsonOption = False,
) -> None:
    """Say how a file is read, and draw it.

    Example: increhar inspect take.csv --out take.gif
    """
    summaries = increhar.inspect(paths, out, progress=show_progress, **read_group.to_keywords())
    if as_json:
        for summary in summaries:
            print_json(summary)
    else:
        numeric_columns = ["Frames", "People", "Joints", "Missing"]
        rows = [
            (
                summary.clip, summary.format, f"{summary.layout or '?'}, {summary.dimensions}D", summary.frames,
                summary.people, summary.joints, format_percent(summary.missing), summary.label or "",
            )
            for summary in summaries
        ]  # fmt: skip
        print_table(["Clip", "Format", "Layout", *numeric_columns, "Label"], rows, numeric_columns)
    for joint_count in sorted({summary.joints for summary in summaries if summary.layout is None}):
        choices = " or ".join(find_layout_names(joint_count)) or "a YAML file"
        print_stderr(
            f"The order of {joint_count} joints is not in the file. Name it with --layout: {choices}.", style="yellow"
        )
