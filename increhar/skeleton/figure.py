"""A kinematic figure that generates synthetic clips for the demo and the tests.

These clips test that the components work together. They do not measure accuracy on real people.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from increhar.skeleton.clip import Clip
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS

# A pose maps a joint to the direction (outwards, up, forwards) of the bone that ends at it.
Pose = dict[str, tuple[float, float, float]]

_LAYOUT = BUILTIN_LAYOUTS["kinect-v1"]
_BONE_LENGTHS_METRES = {
    "spine": 0.2, "neck": 0.3, "head": 0.2, "shoulder": 0.19, "elbow": 0.28, "wrist": 0.25, "hand": 0.08,
    "hip": 0.11, "knee": 0.42, "ankle": 0.41, "foot": 0.13,
}  # fmt: skip
_STANDING: Pose = {
    "spine": (0, 1, 0), "neck": (0, 1, 0), "head": (0, 1, 0), "shoulder": (1, -0.2, 0), "elbow": (0.15, -1, 0),
    "wrist": (0.05, -1, 0.1), "hip": (1, -0.5, 0), "knee": (0, -1, 0), "ankle": (0, -1, 0), "foot": (0, -0.3, 1),
}  # fmt: skip
_ARM_UP: Pose = {"right_elbow": (1, 0.2, 0.2), "right_wrist": (0.7, 1, 0.1)}
_HANDS_OPEN: Pose = {"elbow": (0.3, -0.8, 0.6), "wrist": (0.5, 0.3, 1)}
_GUARD: Pose = {"elbow": (0.1, -1, 0.4), "wrist": (-0.2, 1, 0.5)}
_CROUCH: Pose = {"knee": (0.2, -0.2, 1), "ankle": (0, -1, -0.5), "neck": (0, 1, 0.5), "elbow": (0, 0, 1)}
_YAWN: Pose = {
    "head": (0, 1, -0.5), "right_elbow": (0.1, -0.2, 1), "right_wrist": (-0.7, 0.9, -0.7),
    "left_elbow": (0.8, 0.7, -0.1), "left_wrist": (0.3, 1, -0.1),
}  # fmt: skip

# The keyframes of each activity, between an initial and a final standing pose.
ACTIVITIES: dict[str, list[Pose]] = {
    "wave": [_ARM_UP, _ARM_UP | {"right_wrist": (-0.5, 1, 0.1)}] * 3,
    "clap": [_HANDS_OPEN, _HANDS_OPEN | {"wrist": (-1.4, 0.3, 0.7)}] * 3,
    "squat": [_CROUCH],
    "kick": [{"right_knee": (0, -0.3, 1)}, {"right_knee": (0, -0.1, 1), "right_ankle": (0, 0, 1)}],
    "bow": [{"spine": (0, 1, 0.8), "neck": (0, 0.5, 1), "head": (0, 0.2, 1)}] * 2,
    "punch": [_GUARD, _GUARD | {"left_elbow": (0, 0, 1), "left_wrist": (0, 0, 1)}, _GUARD],
    "stretch": [{"elbow": (1, 0, 0), "wrist": (1, 0, 0)}, {"elbow": (0.2, 1, 0), "wrist": (0, 1, 0)}],
    "march": [{"left_knee": (0, -0.2, 1)}, {}, {"right_knee": (0, -0.2, 1)}, {}] * 2,
    "yawn": [_YAWN] * 3,
}  # fmt: skip


def generate(activity: str, count: int, seed: int = 0) -> list[Clip]:
    """Return `count` clips of `activity`, a key of `ACTIVITIES`, with random size, speed, position and heading."""
    rng = np.random.default_rng([seed, zlib.crc32(activity.encode())])
    return [
        Clip.from_array(
            _generate_motion(ACTIVITIES[activity], rng), _LAYOUT, up="y", fps=30, source=f"{activity}-{seed}-{index}"
        )
        for index in range(count)
    ]


def join(clips: Sequence[Clip], rest: int = 40, seed: int = 0) -> tuple[Clip, list[tuple[int, int]]]:
    """Concatenate `clips` into one untrimmed recording, and return it with each clip's (start, end) frames.

    All clips are translated to the same origin. `rest` interpolated frames precede and follow each clip.
    """
    rng = np.random.default_rng(seed)
    origin = clips[0].points[0, 0].mean(0)
    tracks = [clip.points[0] - clip.points[0, 0].mean(0) + origin for clip in clips]
    boundary_poses = [tracks[0][0], *(pose for track in tracks for pose in (track[0], track[-1])), tracks[-1][-1]]
    transitions = [
        np.linspace(start_pose, end_pose, rest) + rng.normal(0, 0.005, (rest, *start_pose.shape))
        for start_pose, end_pose in zip(boundary_poses[::2], boundary_poses[1::2], strict=True)
    ]
    parts = [transitions[0], *(part for pair in zip(tracks, transitions[1:], strict=True) for part in pair)]
    bounds = np.cumsum([len(part) for part in parts]).tolist()
    recording = replace(
        clips[0], points=np.concatenate(parts, dtype=np.float32)[None], confidence=None, source="recording"
    )
    return recording, list(zip(bounds[:-1:2], bounds[1::2], strict=True))


def _generate_motion(poses: list[Pose], rng: np.random.Generator) -> NDArray[np.float64]:
    """Interpolate `poses` into joint positions in metres, shaped (frames, joints, 3)."""
    keyframes = [{}, *poses, {}]
    keyframe_times = np.cumsum(rng.uniform(0.7, 1.3, len(keyframes)))
    frame_times = np.linspace(keyframe_times[0], keyframe_times[-1], rng.integers(40, 80))
    points = np.zeros((len(frame_times), len(_LAYOUT.joints), 3))
    body_scale = rng.uniform(0.85, 1.1)
    for start, end in _LAYOUT.edges:  # from the pelvis outwards
        joint = _LAYOUT.joints[end]
        part = joint.removeprefix("left_").removeprefix("right_")
        # A hand has the direction of its forearm.
        direction_joint = joint.replace("hand", "wrist")
        direction_part = part.replace("hand", "wrist")
        keyframe_directions = np.array(
            [
                keyframe.get(direction_joint, keyframe.get(direction_part, _STANDING[direction_part]))
                for keyframe in keyframes
            ],
            float,
        )
        keyframe_directions = keyframe_directions / np.linalg.norm(
            keyframe_directions, axis=1, keepdims=True
        ) + rng.normal(0, 0.05, keyframe_directions.shape)
        directions = np.stack([np.interp(frame_times, keyframe_times, axis) for axis in keyframe_directions.T], 1)
        directions *= (-1 if joint.startswith("left") else 1, 1, -1)  # the figure faces the camera
        length = body_scale * _BONE_LENGTHS_METRES[part]
        points[:, end] = points[:, start] + length * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    points[..., 1] -= points[..., 1].min(1, keepdims=True)
    angle = rng.uniform(-0.5, 0.5)
    rotation = np.array([[np.cos(angle), 0, np.sin(angle)], [0, 1, 0], [-np.sin(angle), 0, np.cos(angle)]])
    return points @ rotation + rng.uniform((-1, -1, 2), (1, -0.8, 4)) + rng.normal(0, 0.008, points.shape)
