"""References to parameters and commands inside messages, which each interface spells in its own syntax.

A reference formats as Python in backticks: `fps=`, `stills=True` or `rollback(to=3)`. It therefore survives
f-strings, joined messages, JSON and pickling, and `find_references` recovers it from any of them.
"""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass

type Value = str | int | float | bool | None

_VALUE = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|True|False|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"""
_PARAMETER = rf"([a-z_]+)=({_VALUE})?"
_REFERENCE = re.compile(rf"`(?:(?P<command>[a-z_]+)\((?:{_PARAMETER}(?:, )?)*\)|{_PARAMETER})`")


@dataclass(frozen=True)
class Parameter:
    """A keyword of the Python API, with the `value` to pass if the message recommends one."""

    name: str
    value: Value = None

    def __str__(self) -> str:
        return f"`{self.name}={'' if self.value is None else repr(self.value)}`"


@dataclass(frozen=True, init=False)
class Command:
    """A call of the Python API, such as `Command("rollback", to=3)`."""

    name: str
    parameters: tuple[Parameter, ...]

    def __init__(self, name: str, /, **values: Value) -> None:
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "parameters", tuple(Parameter(key, value) for key, value in values.items()))

    def __str__(self) -> str:
        return f"`{self.name}({', '.join(str(parameter)[1:-1] for parameter in self.parameters)})`"


type Reference = Parameter | Command


def find_references(message: str) -> list[Reference]:
    """Return the parameters and commands that `message` refers to, in order."""
    return [_parse_reference(match) for match in _REFERENCE.finditer(message)]


def format_references(message: str, format_reference: Callable[[Reference], str]) -> str:
    """Return `message` with each reference replaced by the result of `format_reference`."""
    return _REFERENCE.sub(lambda match: format_reference(_parse_reference(match)), message)


def _parse_reference(match: re.Match[str]) -> Reference:
    values = {name: ast.literal_eval(text) if text else None for name, text in re.findall(_PARAMETER, match[0])}
    return Command(match["command"], **values) if match["command"] else Parameter(*values.popitem())
