from dataclasses import replace

import numpy as np
import pytest
import torch

from increhar import Recipe, get_layout
from increhar.networks.clip_normalisation import ClipNormaliser
from increhar.networks.compact_stgcn import CompactSTGCN
from increhar.networks.skeleton_graph import group_body_parts
from increhar.networks.stream_normalisation import StreamNormaliser
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS
from increhar.training.tracker_noise import TrackerNoise

RECIPE = Recipe(arc_length=0)
TRAJECTORY = np.linspace(0, 3, 12, dtype=np.float32)[:, None, None]


def normalise_last_frame(layout, pose, streaming):
    if streaming:
        samples = np.concatenate([pose, np.zeros_like(pose[..., :1])], -1)[:, None]
        return StreamNormaliser(layout)(torch.from_numpy(samples))[-1, 0, :-2, :-1]
    return ClipNormaliser(layout, RECIPE).normalise_poses([pose[None]], 8, 1)[0, 0, -1, :, :-1]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("name", ["hand21", "hands42", "mediapipe-hands"])
def test_finger_shape_is_invariant_to_hand_size_and_trajectory(name, streaming):
    layout = get_layout(name)
    pose = np.random.default_rng(0).normal(size=(1, len(layout.joints), 2)).astype(np.float32).repeat(12, 0)
    moved = pose.copy()
    moved[:, -21:] = 0.4 * pose[:, -21:] + TRAJECTORY
    before, after = (normalise_last_frame(layout, positions, streaming) for positions in (pose, moved))
    torch.testing.assert_close(after[-20:], before[-20:], atol=1e-4, rtol=0)
    assert before[-20:].abs().mean() > 0.1
    assert streaming or (after[-21] - before[-21]).abs().min() > 0.1


def test_an_unobserved_hand_has_zero_finger_offsets():
    pose = np.random.default_rng(0).normal(size=(12, 42, 2)).astype(np.float32)
    pose[:, :21] = np.nan
    assert not normalise_last_frame(get_layout("hands42"), pose, streaming=False)[1:21].any()


@pytest.mark.parametrize("name", [name for name, layout in BUILTIN_LAYOUTS.items() if len(layout.joints) >= 40])
def test_body_parts_partition_the_joints_and_keep_a_finger_together(name):
    layout = BUILTIN_LAYOUTS[name]
    coarse, members = group_body_parts(layout, 4)
    parts = [set(part) for part in np.reshape(members, (-1, 4)).tolist()]
    assert sorted(joint for part in parts for joint in part) == list(range(len(layout.joints)))
    assert len(parts) == len(coarse.joints) < len(layout.joints) / 3
    assert set(layout.find_joint_indices(*(f"left_ring_{segment}" for segment in range(1, 5)))) in parts


def test_a_network_of_body_parts_depends_on_every_joint():
    clips = torch.randn(1, 1, 32, 75, 3, requires_grad=True)
    CompactSTGCN(get_layout("mediapipe-hands"), 2, RECIPE).eval()(clips).sum().backward()
    assert clips.grad[0, 0, :, :, 0].abs().sum(0).min() > 0


def test_bone_length_noise_preserves_bone_directions():
    layout = get_layout("kinect-v1")
    tracker = TrackerNoise(replace(RECIPE, joint_offset=0, joint_jitter=0), layout, 4, 3, torch.device("cpu"))
    before = torch.randn(5, 2, 4, 20, 3, generator=(generator := torch.Generator().manual_seed(0)))
    after = tracker(before, torch.rand(5, tracker.draw_count, generator=generator))
    old, new = ((positions - positions[:, :, :, layout.parent_indices])[:, :, :, 2:] for positions in (before, after))
    ratios = new.norm(dim=-1, keepdim=True) / old.norm(dim=-1, keepdim=True)
    torch.testing.assert_close(new, old * ratios[:, :1, :1], atol=1e-4, rtol=0)
    assert 0.05 < (ratios - 1).abs().max() < RECIPE.bone_length + 1e-4
