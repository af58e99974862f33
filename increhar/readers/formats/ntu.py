"""The `.skeleton` text files of NTU RGB+D."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from increhar.errors import IncreharError
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import MAX_FRAMES, MAX_PEOPLE, Clip
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS

NTU_JOINT_COUNT = 25
NTU_FPS = 30.0

BodyTracks = dict[str, dict[int, Floats]]  # (25, 3) poses by body ID and frame


def read_ntu_skeleton(path: Path, all_people: bool = False) -> Clip:
    """Read the two bodies with the largest motion, or up to `MAX_PEOPLE` with `all_people`.

    Bodies are matched by ID, because their order changes between frames.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        frame_count, tracks = _parse_tracks((line for line in text.splitlines() if line.strip()), path)
    except StopIteration:
        raise IncreharError(f"{path} is truncated before its last frame. Copy it again.") from None
    except ValueError as error:
        raise IncreharError(f"{path} is not an NTU skeleton file ({error}). Copy it again.") from error
    selected_tracks = sorted(tracks.values(), key=_measure_motion, reverse=True)[: MAX_PEOPLE if all_people else 2]
    points = np.zeros((max(len(selected_tracks), 1), max(frame_count, 1), NTU_JOINT_COUNT, 3), np.float32)
    for person, track in enumerate(selected_tracks):
        points[person, list(track)] = list(track.values())
    return Clip.from_array(points, BUILTIN_LAYOUTS["kinect-v2"], up="y", fps=NTU_FPS, source=str(path))


def _parse_tracks(lines: Iterator[str], path: Path) -> tuple[int, BodyTracks]:
    """Return the frame count and the tracks. Raises `StopIteration` if the file is truncated."""
    frame_count = int(next(lines))
    if not 0 <= frame_count <= MAX_FRAMES:
        raise IncreharError(f"{path} declares {frame_count:,} frames, and the limit is {MAX_FRAMES:,}. Split it.")
    pose_keys = []
    joint_lines = []
    for frame in range(frame_count):
        for _ in range(int(next(lines))):
            pose_keys.append((next(lines).split()[0], frame))
            if (joint_count := int(next(lines))) != NTU_JOINT_COUNT:
                raise ValueError(f"a body in frame {frame + 1} has {joint_count} joints, not {NTU_JOINT_COUNT}")
            joint_lines += [next(lines) for _ in range(NTU_JOINT_COUNT)]
    if next(lines, None) is not None:
        raise ValueError(f"it continues after the {frame_count} frames that its first line declares")
    tracks: BodyTracks = {}
    if joint_lines:
        if len(joint_lines[-1].split()) < len(joint_lines[0].split()):
            raise StopIteration
        poses = np.loadtxt(joint_lines, np.float32, usecols=(0, 1, 2), comments=None).reshape(-1, NTU_JOINT_COUNT, 3)
        for (body_id, frame), pose in zip(pose_keys, poses, strict=True):
            if pose.any() and np.isfinite(pose).all():
                tracks.setdefault(body_id, {})[frame] = pose
    return frame_count, tracks


def _measure_motion(track: dict[int, Floats]) -> float:
    return float(np.var(list(track.values()), axis=0, dtype=np.float64).sum()) * len(track)
