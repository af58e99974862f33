"""Validation and normalisation of class names."""

import unicodedata
from collections.abc import Iterable, Sequence

from increhar.errors import Command, IncreharError
from increhar.settings_file import format_suggestion

MAX_CLASS_NAME_LENGTH = 200
# The class of untaught everyday movement. It is stored and trained like any other class, but never predicted.
BACKGROUND = "(background)"
# The storage key of the idle intervals around labelled segments. It is not a class: only the detector uses it.
GAPS = "(gaps)"


def normalise_class_name(name: str) -> str:
    """Return a comparison key for `name` that ignores case, whitespace and Unicode normalisation form."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def validate_new_class_names(names: Iterable[str], known_names: Iterable[str]) -> None:
    """Raise IncreharError if one of `names` is invalid, reserved, or collides with another or with `known_names`."""
    names_by_key = {normalise_class_name(name): name for name in known_names}
    for name in names:
        if not isinstance(name, str) or not name.strip() or len(name) > MAX_CLASS_NAME_LENGTH:
            raise IncreharError(f"A class name must have 1 to {MAX_CLASS_NAME_LENGTH} characters, got {name!r:.60}.")
        if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in name):
            raise IncreharError(f"The name {name!r} holds a control character. Choose one that can be printed.")
        if normalise_class_name(name) == BACKGROUND:
            raise IncreharError(
                f"{BACKGROUND} is reserved for the clips of {Command('add_background')}. Choose another name."
            )
        if normalise_class_name(name) == GAPS:
            raise IncreharError(f"{GAPS} is reserved for the intervals between takes. Choose another name.")
        if (colliding_name := names_by_key.get(normalise_class_name(name))) == name:
            raise IncreharError(
                f"There is already a class called {name}. Add clips to it with {Command('add_clips')}, "
                "or choose another name."
            )
        if colliding_name is not None:
            raise IncreharError(
                f'"{name}" differs from the class "{colliding_name}" only by case or spaces. '
                "If they are one class, use one spelling; if not, choose another name."
            )
        names_by_key[normalise_class_name(name)] = name


def require_known_class(name: str, known_names: Sequence[str]) -> None:
    """Raise IncreharError, with a suggested spelling, unless `name` is in `known_names`."""
    if name not in known_names:
        equivalent_names = [
            known_name for known_name in known_names if normalise_class_name(known_name) == normalise_class_name(name)
        ]
        suggestion = (
            f"Did you mean {equivalent_names[0]}?" if equivalent_names else format_suggestion(name, known_names)
        )
        raise IncreharError(f"There is no class called {name}. {suggestion}")
