"""The commands verify and gc."""

from typing import Annotated

import typer
from typer import Option

from increhar import IncreharError
from increhar_cli import options
from increhar_cli.terminal import format_count, print_json, print_stderr, print_stdout
from increhar_registry import Garbage


def verify_registry(
    registry: options.RegistryOption = options.DEFAULT_REGISTRY, as_json: options.JsonOption = False
) -> None:
    """Check every hash and reference in the registry.

    Example: increhar verify --registry /backup/robot
    """
    summary = options.create_recognizer(registry).verify()
    if as_json:
        print_json(summary)
    else:
        counts = f"{format_count(summary.versions, 'version')} and {format_count(summary.blobs, 'blob')}"
        print_stdout(f"{registry} is intact: {counts} checked.")


def collect_garbage(
    keep: Annotated[
        int | None, Option(ge=1, metavar="N", description="Also drop all but the newest N versions.")
    ] = None,
    damaged: Annotated[bool, Option("--damaged", description="Also drop the damaged versions, and no others.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", description="Do not ask before dropping versions.")] = False,
    dry_run: options.DryRunOption = False,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    wait: options.WaitOption = options.DEFAULT_WAIT_SECONDS,
    as_json: options.JsonOption = False,
) -> None:
    """Free the space that no version uses.

    Example: increhar gc --keep 10
    """
    garbage = options.create_recognizer(registry, wait=wait).gc(
        keep, damaged=damaged, dry_run=dry_run, confirm=None if yes else _confirm_removal
    )
    if as_json:
        print_json(
            {
                "versions": garbage.versions,
                "files": len(garbage.files),
                "bytes": garbage.size,
                "dry_run": dry_run,
            }
        )
    else:
        print_stdout(f"{'Would remove' if dry_run else 'Removed'} {_describe_garbage(garbage)}.")


def _confirm_removal(garbage: Garbage) -> bool:
    print_stderr(
        f"This removes {_describe_garbage(garbage)}, with the weights and clips that only they hold. "
        "This cannot be undone."
    )
    try:
        return typer.confirm("Go on?", err=True)
    except typer.Abort:
        raise IncreharError("There was no answer, so nothing was removed. In a script, pass --yes.") from None


def _describe_garbage(garbage: Garbage) -> str:
    numbers = garbage.versions
    versions_text = "no version"
    if numbers:
        is_consecutive = numbers[-1] - numbers[0] == len(numbers) - 1 > 0
        versions_text = f"{numbers[0]} to {numbers[-1]}" if is_consecutive else ", ".join(map(str, numbers))
        versions_text = f"version{'s' * (len(numbers) > 1)} {versions_text}"
    return f"{versions_text} and {format_count(len(garbage.files), 'file')} ({garbage.size / 1e6:.1f} MB)"
