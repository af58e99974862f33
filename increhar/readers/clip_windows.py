"""Split clips into stills or into fixed-length windows, and drop the unusable ones."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from increhar.errors import IncreharError, Parameter
from increhar.skeleton.clip import DEFAULT_FPS, Clip


def split_into_stills(clip: Clip) -> list[Clip]:
    """Return one still per frame of `clip`, each with the clip's label."""
    if clip.frame_count == 1:
        return [replace(clip, is_still=True)]
    return [
        replace(clip.slice_frames(frame, frame + 1, f"{clip.source}#{frame}"), label=clip.label, is_still=True)
        for frame in range(clip.frame_count)
    ]


def split_into_windows(clip: Clip, seconds: float) -> list[Clip]:
    """Split `clip` into consecutive takes of `seconds`, and skip those with a person in fewer than two frames.

    The last take includes the remainder, so it is 0.5 to 1.5 windows long.
    """
    fps = clip.fps or DEFAULT_FPS
    if (window_frames := round(min(seconds * fps, clip.frame_count + 2))) < 2:
        raise IncreharError(
            f"{Parameter('window')} is {seconds:g} s, which is less than 2 frames of {clip.source}. "
            f"Pass {2 / fps:.2g} or more."
        )
    starts = range(0, clip.frame_count - max(window_frames // 2, 1), window_frames)
    if len(starts) < 2 or clip.usable_frame_count < 2:
        return [clip]
    takes = [
        clip.extract_segment(start, end) for start, end in zip(starts, [*starts[1:], clip.frame_count], strict=True)
    ]
    _warn_skipped(
        [take for take in takes if take.usable_frame_count < 2], "take(s) with a person in fewer than 2 frames"
    )
    return [replace(take, label=clip.label) for take in takes if take.usable_frame_count >= 2]


def drop_empty_stills(stills: Sequence[Clip]) -> list[Clip]:
    """Return the `stills` that contain a person, and log a warning for the others."""
    _warn_skipped([still for still in stills if not still.usable_frame_count], "still(s) without a person")
    return [still for still in stills if still.usable_frame_count]


def drop_duplicate_stills(stills: Sequence[Clip], digests: set[str]) -> list[Clip]:
    """Return the `stills` whose digest is not yet in `digests`, and add their digests to it.

    Cameras repeat frames, so tables of stills contain duplicate rows.
    """
    unique_stills = list[Clip]()
    duplicates = list[Clip]()
    for still in stills:
        (duplicates if still.digest in digests else unique_stills).append(still)
        digests.add(still.digest)
    _warn_skipped(duplicates, "duplicate still(s)")
    return unique_stills


def _warn_skipped(clips: Sequence[Clip], description: str) -> None:
    if clips:
        logging.getLogger("increhar").warning("Skipped %d %s, such as %s.", len(clips), description, clips[0].source)
