"""Callbacks through which long operations report progress and notifications."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

NotifyCallback = Callable[[str], None]


class ProgressTracker(Protocol):
    """Yields `items` and displays the progress. `rich.progress.track` and `tqdm.tqdm` both satisfy it."""

    def __call__[Item](self, items: Sequence[Item], description: str, /) -> Iterable[Item]: ...


def iter_without_progress[Item](items: Sequence[Item], description: str, /) -> Iterable[Item]:
    """Return `items` unchanged. This is the default `ProgressTracker`."""
    return items


def discard_notification(notification: object, /) -> None:
    """Ignore `notification`. This is the default `NotifyCallback`."""
