"""The joints that each bundled encoder takes, and which layouts can supply them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from increhar.skeleton.arrays import Floats
from increhar.skeleton.layout import Layout
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS

EMBEDDING_WIDTH = 128
EMBEDDING_COLUMNS = slice(-EMBEDDING_WIDTH, None)  # among a bundled encoder's features
_SIDES = ("left", "right")
_LIMB_JOINTS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_LIMB_BONES = (("shoulder", "elbow"), ("elbow", "wrist"), ("shoulder", "hip"), ("hip", "knee"), ("knee", "ankle"))
BODY_LAYOUT = Layout(
    "body13",
    ("head", *(f"{side}_{joint}" for joint in _LIMB_JOINTS for side in _SIDES)),
    (
        *(("head", f"{side}_shoulder") for side in _SIDES),
        *((f"{side}_{parent}", f"{side}_{child}") for parent, child in _LIMB_BONES for side in _SIDES),
    ),
    "head",
    "y",
)


@dataclass(frozen=True)
class EncoderJoints:
    """The input of one bundled encoder: the joints of `layout`.

    A bone shorter than `min_bone_length`, in normalised units, gets a direction vector shorter than 1.
    """

    name: Literal["body", "hands"]
    layout: Layout
    min_bone_length: float

    def find_source_indices(self, layout: Layout) -> list[int | None]:
        """Return the index in `layout` of each of these joints, or None where it has no such joint."""
        indices = {joint: index for index, joint in enumerate(layout.joints)}
        # A single hand is taken as a right one, and the nose stands in for the head.
        substitutes = {f"right_{joint}": index for joint, index in indices.items()} | {"head": indices.get("nose")}
        return [indices.get(joint, substitutes.get(joint)) for joint in self.layout.joints]

    def build_measure_matrix(self) -> Floats:
        """Return (joints, 2 * joints + 1) weights that give each position from the root, each bone, and the root."""
        layout = self.layout
        identity = np.eye(len(layout.joints), dtype=np.float32)
        parents = identity[layout.parent_indices]
        if layout.is_hands_only:  # normalised fingers are already relative to their hand's base
            parents[:, layout.hand_base_indices] = 0
            root = identity[layout.hand_base_indices].mean(0)
            return np.vstack([identity, identity - parents, 0 * root]).T.copy()
        root = identity[layout.find_joint_indices("left_shoulder", "right_shoulder")].mean(0)
        parents[layout.find_joint_indices("head", "left_shoulder", "right_shoulder")] = root
        hips = layout.find_joint_indices("left_hip", "right_hip")
        parents[hips] = identity[hips].mean(0)
        return np.vstack([identity - root, identity - parents, root]).T.copy()


BODY_JOINTS = EncoderJoints("body", BODY_LAYOUT, 0.25)
HAND_JOINTS = EncoderJoints("hands", BUILTIN_LAYOUTS["hands42"], 0.1)
ENCODER_JOINTS: dict[str, EncoderJoints] = {joints.name: joints for joints in (BODY_JOINTS, HAND_JOINTS)}


def select_encoder_joints(layout: Layout) -> EncoderJoints | None:
    """Return the joints of the bundled encoder that suits `layout`: it needs both arms, or a whole hand."""
    if None not in BODY_JOINTS.find_source_indices(layout)[1:7]:
        return BODY_JOINTS
    return HAND_JOINTS if layout.is_hands_only and None not in HAND_JOINTS.find_source_indices(layout)[21:] else None
