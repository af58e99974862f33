"""Known coordinates and column names that the table tests share."""

import numpy as np

from tests.readers.sample_data import COCO_JOINT_NAMES, COCO_POINTS, flatten_frames, make_motion

COCO_HEADER = [f"{joint}_{axis}" for joint in COCO_JOINT_NAMES for axis in "xy"]
COCO_ROWS = flatten_frames(COCO_POINTS)
ONE_HAND = make_motion(21) / 2
TWO_HANDS = np.hstack([ONE_HAND + np.array([0.6, 0]), ONE_HAND])
HAND_JOINT_NAMES = [
    "WRIST",
    *(f"THUMB_{joint}" for joint in ("CMC", "MCP", "IP", "TIP")),
    *(
        f"{finger}_{joint}"
        for finger in ("INDEX_FINGER", "MIDDLE_FINGER", "RING_FINGER", "PINKY")
        for joint in ("MCP", "PIP", "DIP", "TIP")
    ),
]


def prepend_columns(titles, make_cells, header=COCO_HEADER):
    """Return the header and `COCO_ROWS`, with the leading columns `titles` filled by `make_cells(row_index)`."""
    return [*titles, *header], [[*make_cells(index), *row] for index, row in enumerate(COCO_ROWS)]


def get_tracked_xy(clip):
    """Return the first person's (frames, joints, 2), with 0 for untracked joints."""
    return np.where(clip.tracked_mask[..., None], clip.points, 0)[0, ..., :2]
