"""Synthetic motions, and functions that write them in the formats of the pose tools."""

import json
from pathlib import Path

import numpy as np

from increhar import get_layout, read_clips


def make_motion(joints, frames=12):
    """Return (frames, joints, 2), in fractions of an image."""
    return (
        np.random.default_rng(0).uniform(0.3, 0.6, (joints, 2)) + np.linspace(0, 0.05, frames)[:, None, None]
    ).round(4)


def append_columns(points, *columns):
    return np.dstack([points, *(np.full(points.shape[:2], value) for value in columns)])


def format_table(header, rows):
    return "\n".join(",".join(map(str, row)) for row in [*([header] if header else []), *rows]) + "\n"


def flatten_frames(points):
    return points.reshape(len(points), -1).tolist()


COCO_POINTS = make_motion(17)
MEDIAPIPE_POINTS = make_motion(33)
KINECT_POINTS = make_motion(25)
OPENPOSE_POINTS = make_motion(18)
COCO_JOINT_NAMES = get_layout("coco17").joints
TABLES = {
    "numbered": (
        format_table(
            [f"{axis}{joint + 1}" for joint in range(33) for axis in "xyzv"],
            flatten_frames(append_columns(MEDIAPIPE_POINTS, 0, 0.9)),
        ),
        MEDIAPIPE_POINTS,
    ),
    "named": (
        format_table(
            [f"{joint}_{axis}" for joint in COCO_JOINT_NAMES[::-1] for axis in "xy"],
            flatten_frames(COCO_POINTS[:, ::-1]),
        ),
        COCO_POINTS,
    ),
    "pandas": (
        format_table(
            ["", *range(132)],
            [
                [frame_index, *row]
                for frame_index, row in enumerate(flatten_frames(append_columns(MEDIAPIPE_POINTS, 0, 0.9)))
            ],
        ),
        MEDIAPIPE_POINTS,
    ),
    "kinect": (
        format_table(
            None,
            [
                [9 * frame_index, *row, ""]
                for frame_index, row in enumerate(flatten_frames(append_columns(KINECT_POINTS, 2.5, 2)))
            ],
        ),
        KINECT_POINTS,
    ),
    "long, with ids as floats": (
        format_table(
            ["frame", "id", "x", "y"],
            [
                [frame_index, float(joint), *MEDIAPIPE_POINTS[frame_index, joint]]
                for frame_index in range(12)
                for joint in range(33)
            ],
        ),
        MEDIAPIPE_POINTS,
    ),
    "long": (
        format_table(
            ["frame", "landmark", "x", "y"],
            [
                [frame_index, COCO_JOINT_NAMES[joint], *COCO_POINTS[frame_index, joint]]
                for frame_index in range(12)
                for joint in range(17)
            ],
        ),
        COCO_POINTS,
    ),
}
TEXT_TRANSFORMS = {
    "unchanged": lambda text: text,
    "crlf and a byte-order mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "upper case and spaces": lambda text: text.upper().replace("_", " ").replace(",", ", "),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,,,\n"),
    "a title": lambda text: "Poses of 3 March, room 2, camera 1, take 4\nExported,,,,\n" + text,
    "a title with numbers": lambda text: "fps,30,width,640,height,480\n" + text,
    "quotes": lambda text: "\n".join('"' + line.replace(",", '","') + '"' for line in text.splitlines()),
}


def format_openpose_frame(people, key="pose_keypoints_2d"):
    return json.dumps(
        {"version": 1.3, "people": [{key: append_columns(body[None], 0.9).ravel().tolist()} for body in people]}
    )


def assert_reads_points(path, expected, **read_options):
    (clip,) = read_clips(path, **read_options)
    np.testing.assert_allclose(clip.points[..., :2], np.reshape(expected, clip.points[..., :2].shape), atol=1e-6)
    assert clip.layout is not None
    return clip


def format_ntu_skeleton(frames):
    """Return the text of an NTU file. `frames` lists each frame's (body ID, 25 joints) pairs."""
    lines = [str(len(frames))]
    for bodies in frames:
        lines.append(str(len(bodies)))
        for body, joints in bodies:
            lines += [f"{body} 0 1 1 1 1 0 0.1 -0.2 2", "25"]
            lines += [f"{x} {y} {z} 270 190 1000 500 0.1 0.2 0.3 0.4 2" for x, y, z in joints]
    return "\n".join(lines) + "\n"


def make_ntu_pose(offset):
    return np.arange(75).reshape(25, 3) / 64 + offset


NTU_TEXT = format_ntu_skeleton([[(7, make_ntu_pose(1))], [(7, make_ntu_pose(2))], [(7, make_ntu_pose(3))]])


class TouchOnUnpickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)
