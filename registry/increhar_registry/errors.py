"""Registry errors. Their messages are written for the user."""

from collections.abc import Sequence

from increhar_registry.references import Reference, find_references


class RegistryError(Exception):
    """A registry operation failed, and the registry is unchanged."""

    @property
    def references(self) -> list[Reference]:
        """The parameters and commands that the message names."""
        return find_references(str(self))


class NoSuchVersionError(RegistryError):
    """The version was never created, or garbage collection dropped it."""


class BusyError(RegistryError):
    """Another writer held the lock for longer than the timeout."""


class DamagedError(RegistryError):
    """Files are missing or fail their checksum.

    `problems` has one message per file. `whole` is the number of the newest intact version, or None. `advice` is the
    recovery step.
    """

    def __init__(self, problems: Sequence[str], intact_version_number: int | None, advice: str) -> None:
        super().__init__(problems, intact_version_number, advice)
        self.problems = tuple(problems)
        self.whole = intact_version_number
        self.advice = advice

    def __str__(self) -> str:
        return "\n".join([*self.problems, self.advice])
