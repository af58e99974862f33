"""Errors whose message is written for the user: the file, the cause and the next step."""

from collections.abc import Sequence

from increhar_registry.references import Command as Command
from increhar_registry.references import Parameter as Parameter
from increhar_registry.references import Reference, find_references


class IncreharError(Exception):
    """A request that cannot be carried out. The registry is unchanged."""

    @property
    def references(self) -> list[Reference]:
        """The parameters and commands that the message names."""
        return find_references(str(self))


class NoPersonError(IncreharError):
    """A file contains no person. It is invalid as a clip, but may be valid as a recording of an empty room."""

    def __init__(self, source: object) -> None:
        super().__init__(f"{source} contains no person. Remove it, or record it again.")


class BadClipsError(IncreharError):
    """All validation failures of a set of clips, with one message per failure in `problems`."""

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__(problems)
        self.problems = tuple(problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n  ".join([f"{len(self.problems)} problems with the clips:", *self.problems])
