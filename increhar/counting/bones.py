"""Describe poses by the directions of their bones, which depend on neither size, position nor heading."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from increhar.skeleton.arrays import Floats, Indices
from increhar.skeleton.encoder_joints import BODY_JOINTS, BODY_LAYOUT, select_encoder_joints
from increhar.skeleton.layout import Layout

_SIDES = ("left", "right")
# A bone's name, its two joints, and its weight in a comparison. Trackers place the heavy parts of a body best.
_SIDE_BONES = (
    ("upper_arm", "shoulder", "elbow", 0.5), ("forearm", "elbow", "wrist", 0.3), ("thigh", "hip", "knee", 1),
    ("shin", "knee", "ankle", 1), ("flank", "shoulder", "hip", 3),
)  # fmt: skip
# An angle is 0 when its two bones are parallel, as all are in a person who stands with the arms down.
_SIDE_ANGLES = (
    ("shoulder", "flank", "upper_arm"), ("elbow", "upper_arm", "forearm"), ("hip", "flank", "thigh"),
    ("knee", "thigh", "shin"),
)  # fmt: skip


@dataclass(frozen=True)
class BoneSet:
    """The bones that are compared: 14 of a body, whatever else its layout has, or all bones of another layout."""

    joint_pairs: Indices  # (bones, 2)
    weights: Floats  # (bones,), which sum to 1
    angles: dict[str, tuple[int, int]]  # the two bones of each named angle
    lateral_bones: list[int]  # those from the right to the left side

    @classmethod
    def from_layout(cls, layout: Layout) -> Self:
        joints = {name: index for index, name in enumerate(layout.joints)}
        bones: dict[str, tuple[str, str, float]] = {}
        angles: dict[str, tuple[str, str]] = {}
        if select_encoder_joints(layout) is BODY_JOINTS:
            sources = zip(BODY_LAYOUT.joints, BODY_JOINTS.find_source_indices(layout), strict=True)
            joints = {name: index for name, index in sources if index is not None}
            for side in _SIDES:
                bones |= {
                    f"{side}_{name}": (f"{side}_{a}", f"{side}_{b}", weight) for name, a, b, weight in _SIDE_BONES
                }
                bones[f"{side}_neck"] = "head", f"{side}_shoulder", 0.3
                angles |= {f"{side}_{name}": (f"{side}_{a}", f"{side}_{b}") for name, a, b in _SIDE_ANGLES}
            bones |= {f"{joint}s": (f"right_{joint}", f"left_{joint}", 2) for joint in ("shoulder", "hip")}
            bones = {name: bone for name, bone in bones.items() if {*bone[:2]} <= joints.keys()}
        else:
            parents = [layout.joints[index] for index in layout.parent_indices]
            bones = {
                joint: (parent, joint, 1) for joint, parent in zip(joints, parents, strict=True) if joint != parent
            }
            angles = {parent: (parent, joint) for parent, joint, _ in bones.values()}
            # Without bones, a layout is described by the lines between its first joints.
            bones = bones or {f"{a} {b}": (a, b, 1) for a, b in combinations(layout.joints[:8], 2)}
        names = list(bones)
        weights = np.array([weight for *_, weight in bones.values()], np.float32)
        return cls(
            np.array([[joints[start], joints[end]] for start, end, _ in bones.values()]),
            weights / weights.sum(),
            {name: (names.index(a), names.index(b)) for name, (a, b) in angles.items() if {a, b} <= bones.keys()},
            [names.index(name) for name in ("shoulders", "hips") if name in bones and "left_forearm" in bones],
        )

    def measure_directions(self, points: Floats) -> Floats:
        """Map (frames, joints, coordinates) with y up to (frames, bones, coordinates), with 0 for an unknown bone.

        A direction has unit length, unless its bone appears shorter than the mean bone: that direction is unreliable.
        """
        bones = points[:, self.joint_pairs[:, 1]] - points[:, self.joint_pairs[:, 0]]
        is_known = ~np.isnan(bones[..., :1])
        bones = np.where(is_known, bones, np.float32(0))
        if bones.shape[2] == 3 and self.lateral_bones:
            x, _, z = bones[:, self.lateral_bones].sum(1).T[..., None]
            turned = (bones[..., 0] + 1j * bones[..., 2]) * np.exp(-1j * np.arctan2(z, x))
            bones = np.stack([turned.real, bones[..., 1], turned.imag], 2)
        lengths = np.linalg.norm(bones, axis=2, keepdims=True)
        mean_length = lengths.sum(1, keepdims=True) / is_known.sum(1, keepdims=True).clip(min=1)
        return (bones / np.maximum(lengths, mean_length).clip(min=1e-9)).astype(np.float32)

    def measure_angles(self, directions: Floats) -> dict[str, float]:
        """Return the known angles of one pose's (bones, coordinates) `directions`, in degrees."""
        pairs = {name: (directions[a], directions[b]) for name, (a, b) in self.angles.items()}
        if flanks := [bone for name, (bone, _) in self.angles.items() if name.endswith("_hip") and self.lateral_bones]:
            pairs["trunk"] = directions[flanks].sum(0), -np.eye(directions.shape[1], dtype=np.float32)[1]
        return {
            name: float(np.degrees(np.arccos(np.clip(first @ second / lengths, -1, 1))))
            for name, (first, second) in pairs.items()
            if (lengths := np.linalg.norm(first) * np.linalg.norm(second)) > 0
        }
