"""Read the small YAML files that users write: layouts and recipes."""

from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from increhar.errors import IncreharError

MAX_SETTINGS_BYTES = 1_000_000


def format_suggestion(word: str, choices: Collection[str]) -> str:
    """Return a sentence that suggests the closest match to `word`, or lists all `choices` if none is close."""
    close_matches = get_close_matches(word.casefold(), choices, n=1)
    return f"Did you mean {close_matches[0]}?" if close_matches else f"Choose from: {', '.join(choices)}."


def read_settings(path: Path, allowed_keys: Collection[str]) -> dict[str, Any]:
    """Return the YAML mapping in `path`, whose case-folded keys must be in `allowed_keys`.

    Every scalar stays a string, so that a joint named `no` is not parsed as false.
    """
    import yaml

    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise IncreharError(f"{path} is larger than {MAX_SETTINGS_BYTES:,} bytes. Is it the right file?")
        settings = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise IncreharError(f"{path} cannot be read as YAML: {error}") from error
    if not isinstance(settings, dict):
        raise IncreharError(f"{path} must hold `key: value` lines. The keys are: {', '.join(allowed_keys)}.")
    settings = {key.casefold(): value for key, value in settings.items()}
    for key in settings:
        if key not in allowed_keys:
            raise IncreharError(f"{path} has an unknown key, {key}. {format_suggestion(key, allowed_keys)}")
    return settings
