"""The `Layout` type: the order of a skeleton's joints, and the bones between them."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import msgspec

from increhar.errors import IncreharError

MAX_JOINTS = 600
UP_AXES = ("y", "-y", "z", "-z")
_HAND_JOINT_PATTERN = re.compile(r"(left_|right_)?(hand_base|(thumb|index|middle|ring|pinky)_[1-4])")


@dataclass(frozen=True)
class Layout:
    """Joints in the order of a clip's joint axis, and the bones between them.

    `centre` is the root joint, which defines the inward and outward edges of the graph. `up` is the default up
    axis of a clip: `y` for depth cameras, `-y` for image coordinates.
    """

    name: str
    joints: tuple[str, ...]
    bones: tuple[tuple[str, str], ...]
    centre: str
    up: str = "y"

    def __post_init__(self) -> None:
        if not 2 <= len(self.joints) <= MAX_JOINTS:
            raise IncreharError(f"A layout must have 2 to {MAX_JOINTS} joints, got {len(self.joints)}.")
        if duplicates := [joint for joint in self.joints if self.joints.count(joint) > 1]:
            raise IncreharError(f"The joint {duplicates[0]} is listed twice. Give each joint its own name.")
        for joint in (self.centre, *(joint for bone in self.bones for joint in bone)):
            if joint not in self.joints:
                raise IncreharError(f"{joint} is not among the joints. Add it, or correct its spelling.")
        validate_up_axis(self.up)

    def find_joint_indices(self, *joints: str) -> list[int]:
        """Return the indices of `joints`, skipping names that this layout lacks."""
        return [self.joints.index(joint) for joint in joints if joint in self.joints]

    @cached_property
    def edges(self) -> list[tuple[int, int]]:
        """The bones as pairs of joint indices."""
        return [(self.joints.index(start), self.joints.index(end)) for start, end in self.bones]

    @cached_property
    def parent_indices(self) -> list[int]:
        """Each joint's neighbour towards `centre`. The centre and a disconnected joint are their own parents."""
        parents = list(range(len(self.joints)))
        visited = self.find_joint_indices(self.centre)
        for joint in visited:
            for start, end in self.edges:
                neighbour = end if start == joint else start
                if joint in (start, end) and neighbour not in visited:
                    parents[neighbour] = joint
                    visited.append(neighbour)
        return parents

    @cached_property
    def mirror_indices(self) -> list[int]:
        """The index of each joint's counterpart on the other side of the body, or its own index."""
        opposite_sides = {"left": "right", "right": "left"}
        names = ["_".join(opposite_sides.get(word, word) for word in joint.split("_")) for joint in self.joints]
        return [(self.find_joint_indices(name) or [joint])[0] for joint, name in enumerate(names)]

    @cached_property
    def hand_base_indices(self) -> list[int]:
        return self.find_joint_indices("hand_base", "left_hand_base", "right_hand_base")

    @cached_property
    def is_hands_only(self) -> bool:
        """Whether the layout is one or two hands without a body."""
        return all(_HAND_JOINT_PATTERN.fullmatch(joint) for joint in self.joints)

    @cached_property
    def body_joint_count(self) -> int:
        """The number of joints before the first hand joint or face landmark."""
        detail_indices = (
            index for index, name in enumerate(self.joints) if _HAND_JOINT_PATTERN.fullmatch(name) or "face_" in name
        )
        return next(detail_indices, len(self.joints))

    def to_dict(self) -> dict[str, Any]:
        """Return the mapping that a layout file holds."""
        data: dict[str, Any] = msgspec.to_builtins(self)
        return data

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return msgspec.convert(data, cls)


def validate_up_axis(up: str) -> None:
    if up not in UP_AXES:
        raise IncreharError(f"The up axis must be one of {', '.join(UP_AXES)}, got {up}.")
