"""The input spec that all clips of one model share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from increhar.errors import BadClipsError, IncreharError, Parameter
from increhar.skeleton.clip import Clip
from increhar.skeleton.layout import Layout
from increhar.skeleton.layout_catalog import find_layout_names


@dataclass(frozen=True)
class InputSpec:
    """A layout in 2D or 3D. `up` and `frame_size` (width, height) are the defaults for clips without their own."""

    layout: Layout
    dimensions: int
    up: str
    frame_size: tuple[int, int] | None = None

    @classmethod
    def from_clips(cls, clips: Sequence[Clip]) -> Self:
        """Return the most common spec of `clips`. Raise BadClipsError if any clip does not match it."""
        # A joint count is ambiguous: 17 joints are COCO or Human3.6M, and 25 are Kinect or OpenPose.
        if clip_without_layout := next((clip for clip in clips if clip.layout is None), None):
            choices = " or ".join(find_layout_names(clip_without_layout.joint_count)) or "the path of a layout file"
            raise IncreharError(
                f"{clip_without_layout.source} has {clip_without_layout.joint_count} joints and no layout. "
                f"Name their order with {Parameter('layout')}, such as {choices}."
            )
        spec_counts = Counter(cls(clip.layout, clip.dimensions, clip.up_axis) for clip in clips if clip.layout)
        spec = spec_counts.most_common(1)[0][0]
        spec.validate_clips(clips)
        return spec

    def validate_clips(self, clips: Sequence[Clip]) -> None:
        """Raise a BadClipsError that lists each of `clips` with other joints or dimensions."""
        if problems := [problem for clip in clips if (problem := self._describe_mismatch(clip))]:
            raise BadClipsError(problems)

    def __str__(self) -> str:
        return f"{self.layout.name}, {self.dimensions}D"

    def _describe_mismatch(self, clip: Clip) -> str | None:
        if clip.layout is None:
            return f"{clip.source} has no layout. Name its joint order with {Parameter('layout')}."
        if clip.layout.joints != self.layout.joints:
            return (
                f"{clip.source} is {clip.layout.name} ({clip.joint_count} joints), "
                f"and most clips are {self.layout.name} ({len(self.layout.joints)}). "
                f"Pass {Parameter('layout')} to convert them all to one layout."
            )
        if clip.dimensions != self.dimensions:
            return (
                f"{clip.source} is {clip.dimensions}D, and most clips are {self.dimensions}D. "
                "Record it with the same tool as the others, or give it a registry of its own."
            )
        return None

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self)
        return data

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return msgspec.convert(data, cls)
