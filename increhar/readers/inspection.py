"""Report how input files are parsed, as a summary per clip and optionally as an animation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from increhar.errors import IncreharError, Parameter
from increhar.progress import ProgressTracker, iter_without_progress
from increhar.readers.clip_loader import ClipInputs, ClipLoader
from increhar.readers.options import PathLike, ReadConfig, ReadOptions
from increhar.skeleton.drawing import render_clip_gif


@dataclass(frozen=True)
class InspectedClip:
    """The summary of one clip. The field names are keys of the JSON output.

    Attributes:
        clip: The clip's source.
        layout: The layout name, or None if neither the file nor the user specifies one.
        up: The axis that points up.
        missing: The fraction of joints that are not tracked, from 0 to 1.
    """

    clip: str
    format: str
    layout: str | None
    frames: int
    people: int
    joints: int
    dimensions: int
    up: str
    missing: float
    fps: float | None
    label: str | None
    subject: str | None = None


def inspect(
    paths: ClipInputs,
    out: PathLike | None = None,
    *,
    progress: ProgressTracker = iter_without_progress,
    **options: Unpack[ReadOptions],
) -> list[InspectedClip]:
    """Summarise each clip in `paths`, including clips that are too short to use.

    Args:
        paths: Files or directories.
        out: A .gif path to render the clip to. `paths` must then contain exactly one clip.
        progress: Reports the progress of reading.
        **options: Properties that the files do not specify; see `ReadOptions`.
    """
    if out is not None and Path(out).suffix.casefold() != ".gif":
        raise IncreharError(f"{Parameter('out')} must end with .gif, got {out}.")
    clips = ClipLoader(ReadConfig.from_options(options), None, progress).load_clips(paths, validate=False)
    if out is not None:
        if len(clips) != 1:
            raise IncreharError(
                f"{Parameter('out')} renders one clip, got {len(clips)}. Pass one file, or one directory of frames."
            )
        render_clip_gif(clips[0], Path(out))
    return [
        InspectedClip(
            clip=clip.source,
            format=clip.format,
            layout=clip.layout.name if clip.layout else None,
            frames=clip.frame_count,
            people=clip.person_count,
            joints=clip.joint_count,
            dimensions=clip.dimensions,
            up=clip.up_axis,
            missing=float(1 - clip.tracked_mask.mean()),
            fps=clip.fps,
            label=clip.label,
            subject=clip.subject,
        )
        for clip in clips
    ]
