"""Graph operations on a skeleton layout."""

import numpy as np
import torch
from torch import Tensor

from increhar.skeleton.layout import Layout


def compute_hop_distances(layout: Layout) -> Tensor:
    """Return (joints, joints) shortest path lengths in bones. Disconnected pairs get the joint count."""
    joint_count = len(layout.joints)
    distance = np.where(np.eye(joint_count, dtype=bool), 0, joint_count)
    for first, second in layout.edges:
        distance[first, second] = distance[second, first] = int(first != second)
    for intermediate in range(joint_count):
        distance = np.minimum(distance, distance[:, intermediate, None] + distance[intermediate])
    return torch.from_numpy(distance)


def compute_spatial_partitions(layout: Layout) -> Tensor:
    """Return (3, joints, joints): each joint's neighbours at equal, smaller and larger distance from the centre.

    This is ST-GCN's spatial configuration. Row i of a partition averages the joints that send messages to joint i.
    """
    distance = compute_hop_distances(layout)
    depth = distance[layout.joints.index(layout.centre)]
    depth_change = depth[None, :] - depth[:, None]
    partitions = (torch.stack([depth_change == 0, depth_change < 0, depth_change > 0]) & (distance <= 1)).float()
    return partitions / partitions.sum(2, keepdim=True).clamp(min=1)


def group_body_parts(layout: Layout, size: int) -> tuple[Layout, list[int]]:
    """Return a coarser layout whose nodes are parts of up to `size` adjacent joints, such as a finger.

    Also return `size` joint indices per part, concatenated. A smaller part is padded by repeating its last joint.
    """
    depth = compute_hop_distances(layout)[layout.joints.index(layout.centre)].tolist()
    parts = {joint: [joint] for joint in range(len(layout.joints))}
    for joint in sorted(parts, key=lambda joint: -depth[joint]):  # from the leaves to the centre
        parent = layout.parent_indices[joint]
        siblings = (other for other in parts if layout.parent_indices[other] == parent and depth[other] == depth[joint])
        candidates = (
            other for other in (parent, *siblings) if other != joint and len(parts[other] + parts[joint]) <= size
        )
        if (target := next(candidates, None)) is not None:
            parts[target] += parts.pop(joint)
    part_names = {layout.joints[joint]: layout.joints[part[0]] for part in parts.values() for joint in part}
    bones = tuple((part_names[first], part_names[second]) for first, second in layout.bones)
    coarse = Layout(layout.name, tuple(layout.joints[target] for target in parts), bones, part_names[layout.centre])
    return coarse, [joint for part in parts.values() for joint in (part + part[-1:] * size)[:size]]
