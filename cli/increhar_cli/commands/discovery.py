"""The commands discover, search and audit."""

from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import Annotated

from typer import Option

import increhar
from increhar.discovery.context import NoEncoderError
from increhar.streaming.events import format_timestamp
from increhar_cli import options, terminal
from increhar_cli.option_groups import StreamReadGroup, expand_option_groups
from increhar_cli.terminal import format_count, print_json, print_stdout, print_table
from increhar_registry import Registry


@expand_option_groups
def discover_movements(
    *,
    data: Annotated[Path, Option(description="A recording, or a directory of recordings or clips.")],
    out: Annotated[Path, Option(metavar="DIR", description="A new directory, for a directory of clips per group.")],
    read_group: StreamReadGroup,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Group the movements that recur in unlabelled footage.

    If there is a registry, what it knows is left out.

    Example: increhar discover --data recordings/ --out found/
    """
    if Registry(registry).list_version_numbers():
        spans = options.create_recognizer(registry, device).discover(data, out, **read_group.to_keywords())
    else:
        spans = increhar.discover(data, out, device=device, progress=terminal.show_progress, **read_group.to_keywords())
    if as_json:
        for span in spans:
            print_json(span)
    elif spans:
        groups = {name: list(members) for name, members in groupby(spans, lambda span: span.group)}
        rows = [
            (out / name, len(members), Counter(span.closest or "-" for span in members).most_common(1)[0][0])
            for name, members in groups.items()
        ]
        print_table(["Group", "Clips", "Closest class"], rows, ["Clips"])
        print_stdout(f"Open {out / 'index.html'} to see {format_count(len(groups), 'group')}, and to teach any.")
    else:
        print_stdout("No new movement recurs three times or more.")


@expand_option_groups
def search_recordings(
    *,
    paths: options.RecordingsArgument,
    like: Annotated[Path, Option(metavar="CLIP", description="A clip of the movement, or a directory of them.")],
    top: Annotated[int, Option(ge=1, metavar="N", description="How many matches to list.")] = 10,
    read_group: StreamReadGroup,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Find more like one clip, at other speeds and from either side.

    The registry is used only for a layout that no bundled encoder suits.

    Example: increhar search recordings/ --like yawn.npz
    """
    keywords = read_group.to_keywords()
    try:
        matches = increhar.search(paths, like, top=top, device=device, progress=terminal.show_progress, **keywords)
    except NoEncoderError:
        if not Registry(registry).list_version_numbers():
            raise
        matches = options.create_recognizer(registry, device).search(paths, like, top=top, **keywords)
    if as_json:
        for match in matches:
            print_json(match)
    elif matches:
        rows = [
            (
                match.source,
                format_timestamp(match.start, match.start_seconds),
                format_timestamp(match.end, match.end_seconds),
                f"{match.similarity:.2f}{' (mirrored)' * match.mirrored}",
                match.person,
            )
            for match in matches
        ]
        print_table(["Recording", "Start", "End", "Similarity", "Person"], rows, ["Start", "End", "Person"])
    else:
        print_stdout("Nobody is in these recordings.")


def audit_clips(
    version: options.VersionOption = None,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """List the stored clips that are probably under the wrong class, or badly tracked.

    Example: increhar audit
    """
    suspects = options.create_recognizer(registry, device, version=version).audit()
    if as_json:
        for suspect in suspects:
            print_json(suspect)
    elif suspects:
        rows = [(item.id, item.clip, item.label, item.problem, f"{item.score:.2f}") for item in suspects]
        print_table(["Id", "Clip", "Class", "Problem", "Score"], rows, ["Score"])
        print_stdout("`increhar report` plays them, and `increhar remove-clips ID` removes one.")
    else:
        print_stdout("No stored clip seems to be under the wrong class or badly tracked.")
