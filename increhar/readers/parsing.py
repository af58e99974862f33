"""Steps that the parsers share: frame indices, layouts, building the clip, and errors for malformed files."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from increhar.errors import IncreharError
from increhar.readers.frame_numbering import compute_frame_indices, rank_by_first_occurrence, split_last_number
from increhar.readers.options import ReadConfig
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import Clip
from increhar.skeleton.layout import Layout
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS

# Raised by indexing a document that does not have the structure of its format.
MALFORMED_DOCUMENT_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def infer_frame_indices(frame_numbers: ArrayLike, config: ReadConfig) -> list[int]:
    """Convert a file's `frame_numbers` to zero-based indices. With `config.stills`, the indices have no gaps."""
    if config.stills:
        return rank_by_first_occurrence(np.ravel(frame_numbers).tolist())
    return compute_frame_indices(frame_numbers, config.all_people)[0]


def infer_frame_indices_from_names(names: Sequence[str], config: ReadConfig) -> list[int]:
    """Return each name's frame index: from its number if `names` differ only in that, else by first occurrence."""
    stems, numbers = zip(*map(split_last_number, names), strict=True)
    if len(set(stems)) == 1 and None not in numbers:
        return infer_frame_indices(numbers, config)
    return rank_by_first_occurrence(names)


def infer_layout_name(joint_count: int, layout_names: Mapping[int, str], expected_layout: Layout | None) -> str | None:
    """Return `layout_names[joint_count]`, or None if a custom `expected_layout` of that size takes precedence."""
    if expected_layout and expected_layout.name not in BUILTIN_LAYOUTS and len(expected_layout.joints) == joint_count:
        return None
    return layout_names.get(joint_count)


def build_clip(
    people: Floats,
    layout: Layout | str | None,
    format: str,
    source: Path | str,
    label: str | None = None,
    **clip_options: Any,
) -> Clip:
    """Build a clip without validating its content, which is left to the caller.

    Args:
        people: (people, frames, joints, coordinates + confidence). Confidences that are NaN for every detected
            joint mean that there are none.
        layout: A layout, the name of a built-in one, or None if unknown.
        format: The name of the file's format.
        source: The clip's name in messages.
        label: The class that the file assigns.
        clip_options: Passed to `Clip.from_array`. `up` defaults to that of `layout`.
    """
    layout = BUILTIN_LAYOUTS[layout] if isinstance(layout, str) else layout
    clip_options = {"up": layout.up if layout else None} | clip_options
    scores = None if np.isnan(people[..., -1]).any() and not np.nan_to_num(people[..., -1]).any() else people[..., -1]
    clip = Clip.from_array(people[..., :-1], layout, confidence=scores, source=str(source), check=False, **clip_options)
    return replace(clip, format=format, label=label)


@contextmanager
def wrap_parse_errors(expected_content: str, path: Path) -> Iterator[None]:
    """Convert errors from parsing `path` to an `IncreharError` that says the file is not `expected_content`."""
    try:
        yield
    except UnicodeError as error:
        raise IncreharError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except MALFORMED_DOCUMENT_ERRORS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise IncreharError(f"{path} is not {expected_content} ({cause}). Check how it was saved.") from error


def load_json(path: Path) -> Any:
    """Return the JSON document in `path`, with all keys in lower case."""
    with wrap_parse_errors("JSON", path):
        try:
            return parse_json(path.read_bytes())
        except json.JSONDecodeError as error:
            if error.msg == "Extra data":
                raise IncreharError(
                    f"{path} holds several JSON values. If each line is a frame, rename it to .jsonl."
                ) from error
            if not re.search(r"[]}]", error.doc[error.pos :]):
                raise IncreharError(f"{path} is truncated: its JSON is incomplete. Copy or save it again.") from error
            raise


def parse_json(content: bytes) -> Any:
    """Return the JSON document in `content`, with all keys in lower case."""
    # With a hook, json.loads constructs a new decoder on every call.
    return json.loads(content, object_hook=_fold_keys if b"{" in content else None)


def _fold_keys(entry: dict[str, Any]) -> dict[str, Any]:
    return {key.casefold(): value for key, value in entry.items()}
