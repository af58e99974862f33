"""The page of `discover`: it plays each group, and gives the command that teaches it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from increhar.errors import Command
from increhar.readers.formats.numpy_files import read_npz
from increhar.reports.svg_geometry import build_skeleton_animation
from increhar.reports.templates import write_page
from increhar.shell_syntax import format_command_line

MAX_PLAYED_CLIPS = 8  # of each group
MAX_PLAYED_GROUPS = 50


def write_group_index(
    directory: Path, groups: Mapping[str, Sequence[tuple[str, str]]], movement_count: int, registry_path: Path | None
) -> None:
    """Write `index.html`. `groups` has the path and the caption of each clip, by the name of its subdirectory."""
    registry = {"path": str(registry_path)} if registry_path and registry_path != Path(".increhar") else {}
    sections = [
        {
            "name": name,
            "size": len(clips),
            "command": format_command_line(Command("add_class", name=name, data=str(directory / name), **registry)),
            "animations": [
                build_skeleton_animation(read_npz(Path(path)), Path(path).name, caption)
                for path, caption in clips[:: -(-len(clips) // MAX_PLAYED_CLIPS)]
                if index < MAX_PLAYED_GROUPS
            ],
        }
        for index, (name, clips) in enumerate(groups.items())
    ]
    first_command = None if registry_path else format_command_line(Command("init", data=str(directory)))
    write_page(
        directory / "index.html", "groups.html.jinja", groups=sections, movement_count=movement_count,
        first_command=first_command,
    )  # fmt: skip
