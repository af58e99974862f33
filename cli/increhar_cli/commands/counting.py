"""The command count."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import increhar
from increhar_cli import options, terminal
from increhar_cli.option_groups import StreamReadGroup, expand_option_groups
from increhar_cli.terminal import format_count, print_json, print_stdout, print_table


@expand_option_groups
def count_repeats(
    *,
    paths: options.RecordingsArgument,
    like: Annotated[
        Path | None, Option(metavar="CLIP", description="A demonstration of the exercise, or a directory of them.")
    ] = None,
    name: Annotated[
        str | None, Option(metavar="CLASS", description="Take the registry's clips of this class as the demonstration.")
    ] = None,
    read_group: StreamReadGroup,
    version: options.VersionOption = None,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    as_json: options.JsonOption = False,
) -> None:
    """Count the repeats of an exercise, and compare each with a demonstration.

    Example: increhar count session.mp4 --like squat.mp4
    """
    if like is not None and name is None:
        results = increhar.count_repeats(paths, like, progress=terminal.show_progress, **read_group.to_keywords())
    elif name is not None and like is None:
        results = options.create_recognizer(registry, version=version).count_repeats(
            paths, name, **read_group.to_keywords()
        )
    else:
        raise BadParameter("Name the exercise with either --like CLIP or --name CLASS.")
    for result in results:
        if as_json:
            print_json(result)
            continue
        print_stdout(f"{result.source}: {format_count(result.count, 'repeat')}")
        rows = [
            (
                number,
                f"{repeat.start}-{repeat.end}",
                f"{repeat.seconds:.1f}",
                f"{repeat.range:.0%}",
                f"{repeat.similarity:.0%}",
                ", ".join(f"{item.angle} {item.degrees:+.0f}" for item in repeat.deviations),
            )
            for number, repeat in enumerate(result.repeats, 1)
        ]
        if rows:
            numeric_columns = ["Repeat", "Frames", "Seconds", "Range", "Similarity"]
            print_table([*numeric_columns, "Degrees from the demonstration"], rows, numeric_columns)
