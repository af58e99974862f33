"""Ultralytics YOLO's labels: one text file per frame, with one line per person."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from increhar.readers.options import ReadConfig
from increhar.readers.parsing import build_clip, wrap_parse_errors
from increhar.readers.track_assignment import assign_tracks
from increhar.skeleton.clip import Clip

_BOX_WIDTH = 5  # the class, and four numbers for the bounding box
_JOINT_COUNT = 17
# A line is the box, two or three numbers per joint, and optionally the box's confidence and a track ID.
JOINT_COLUMNS_BY_LINE_WIDTH = {
    _BOX_WIDTH + _JOINT_COUNT * column_count + extra_count: column_count
    for column_count in (2, 3)
    for extra_count in range(3)
}


def read_yolo_frames(files: Sequence[Path], frames: Sequence[int], source: Path, config: ReadConfig) -> Clip:
    """Read the `coco17` clip named `source` from `files`, whose frame indices are `frames`."""
    poses = []
    pose_frames = []
    for file, frame in zip(files, frames, strict=True):
        with wrap_parse_errors("a YOLO pose label", file):
            for fields in filter(None, map(str.split, file.read_text(encoding="utf-8-sig").splitlines())):
                if len(fields) not in JOINT_COLUMNS_BY_LINE_WIDTH:
                    raise ValueError(f"a line has {len(fields)} numbers, expected 39 or 56")
                column_count = JOINT_COLUMNS_BY_LINE_WIDTH[len(fields)]
                joint_fields = fields[_BOX_WIDTH : _BOX_WIDTH + _JOINT_COUNT * column_count]
                pose = np.ones((_JOINT_COUNT, 3), np.float32)
                pose[:, :column_count] = np.array(joint_fields, np.float32).reshape(-1, column_count)
                poses.append(pose)
                pose_frames.append(frame)
    return build_clip(assign_tracks(poses, pose_frames, max(frames) + 1, source, config), "coco17", "yolo-txt", source)
