"""Convert clips to the JSON of responses."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from increhar import Clip
from increhar.errors import Command, IncreharError, Parameter
from increhar.serve import limits
from increhar.serve.schema import ClipBody
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS


def check_response_size(clips: Iterable[Clip]) -> None:
    """Raise `IncreharError` if `clips` hold more than `limits.MAX_RESPONSE_VALUES` coordinates."""
    if sum(clip.points.size for clip in clips) > limits.MAX_RESPONSE_VALUES:
        raise IncreharError(f"These clips hold over {limits.MAX_RESPONSE_VALUES:,} numbers. Send fewer at a time.")


def serialize_points(clip: Clip) -> list[Any]:
    """Return nested lists of shape (people, frames, joints, coordinates), with zeros where a joint is missing."""
    return np.where(clip.tracked_mask[..., None], clip.points, 0).astype(float).round(5).tolist()


def to_clip_body(clip: Clip) -> ClipBody:
    """Return `clip` as the other routes accept it. Raise `IncreharError` if it has no layout."""
    if clip.layout is None:
        raise IncreharError(
            f"{clip.source} does not specify its joint order. Name it with {Parameter('layout')}, "
            f"or create the first version with {Command('init', layout=None)}."
        )
    return ClipBody(
        points=serialize_points(clip),
        name=Path(clip.source).name[:200],
        label=clip.label,
        layout=clip.layout.name if clip.layout == BUILTIN_LAYOUTS.get(clip.layout.name) else None,
        up=clip.up_axis,
        fps=clip.fps,
        spans=None,
    )
