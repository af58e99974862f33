import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from increhar import Clip, Recipe, get_layout
from increhar.config.recipe import get_recipe
from increhar.networks.clip_normalisation import ClipNormaliser, compute_log_movement
from increhar.skeleton.figure import generate
from tests.support import PROBE_CLIPS, TINY_RECIPE

KINECT = get_layout("kinect-v1")
PAPER = get_recipe("paper")
POINTS = PROBE_CLIPS[0].points[0]


def normalise_arrays(*arrays, frames=16, people=1, recipe=TINY_RECIPE):
    return ClipNormaliser(KINECT, recipe).normalise_poses(
        [Clip.from_array(array, KINECT).to_network_input() for array in arrays], frames, people
    )


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=0)


def test_the_output_is_invariant_to_position_size_and_heading():
    moved = POINTS @ Rotation.from_euler("y", 130, degrees=True).as_matrix() * 1000 + (300, -200, 50)
    assert_close(normalise_arrays(moved), normalise_arrays(POINTS))


def test_a_lying_pose_is_not_rotated_upright():
    lying = normalise_arrays(POINTS @ Rotation.from_euler("x", 90, degrees=True).as_matrix())
    assert lying[..., 1].std() < 0.3 < normalise_arrays(POINTS)[..., 1].std()


def test_dropped_frames_of_a_linear_movement_are_interpolated_exactly():
    steady = np.linspace(POINTS[0], POINTS[20], 40)
    incomplete = steady.copy()
    incomplete[5:25] = 0
    incomplete[30] = np.nan
    incomplete[33:35, 6] = 0
    assert_close(normalise_arrays(incomplete), normalise_arrays(steady))
    assert_close(normalise_arrays(steady[[0, -1]]), normalise_arrays(steady))


def test_a_long_gap_is_marked_absent_and_an_unobserved_joint_copies_its_neighbour():
    points = POINTS.copy()
    points[:, 7] = 0
    points[len(points) // 2 :, 11] = 0
    clip = normalise_arrays(points)[0, 0]
    assert_close(clip[:, 7, :3], clip[:, 6, :3])
    absent = clip[..., 3]
    assert absent[:, 7].all() and absent[-4:, 11].all() and not absent[:8, 11].any()
    assert absent.sum() == absent[:, [7, 11]].sum()


def test_gaps_are_never_filled_from_another_clip():
    points = POINTS.copy()
    points[:9, 5] = 0
    points[-9:, 9] = 0
    points[:, 15] = 0
    batch = normalise_arrays(POINTS + 9, points, POINTS - 9)
    assert torch.equal(batch[1], normalise_arrays(points)[0])
    assert torch.equal(batch[0], normalise_arrays(POINTS + 9)[0])


def test_two_people_keep_their_distance_in_either_order():
    near, far = (np.stack([POINTS, POINTS[::-1] + np.array([gap, 0, 0])]) for gap in (1, 3))
    assert_close(normalise_arrays(near, people=2), normalise_arrays(near[::-1], people=2).flip(1))
    distances = [normalise_arrays(pair, people=2)[0, 0, ..., :3].mean((0, 1))[[0, 2]].norm() for pair in (near, far)]
    assert 2.8 < distances[1] / distances[0] < 3.2


@pytest.mark.integration
def test_the_normaliser_exports_as_one_graph_for_any_batch_size_and_length():
    module = ClipNormaliser(KINECT, TINY_RECIPE)

    def make_inputs(clips):
        points = torch.cat([torch.from_numpy(clip.points).transpose(0, 1) for clip in clips])
        points[3:9, 0, 5] = torch.nan
        return points, torch.tensor([clip.frame_count for clip in clips]), 16

    dynamic_rows = {0: torch.export.Dim.DYNAMIC}
    graph = torch.export.export(
        module, make_inputs(PROBE_CLIPS[:3]), dynamic_shapes=(dynamic_rows, dynamic_rows, None)
    ).module()
    assert_close(graph(*make_inputs(PROBE_CLIPS[3:8])), module(*make_inputs(PROBE_CLIPS[3:8])))


def compute_first_frame_reference(points, frame=0):
    """The paper's R⁻¹(x - d), with the axes from a QR decomposition."""
    left, right = points[frame, [12, 16]].astype(float)
    root = (left + right) / 2
    q, r = np.linalg.qr(np.stack([points[frame, [4, 8]].mean(0) - root, right - left], 1))
    up, lateral = (q * np.sign(np.diag(r))).T
    return torch.tensor((points - root) @ np.linalg.inv(np.stack([lateral, up, np.cross(lateral, up)], 1)).T).float()


def test_the_view_transform_follows_the_formula_from_any_view():
    rotated = POINTS @ Rotation.from_euler("xyz", [40, 100, -70], degrees=True).as_matrix() + 3
    for points in (POINTS, rotated):
        assert_close(
            normalise_arrays(points, frames=len(POINTS), recipe=PAPER)[0, 0, ..., :3],
            compute_first_frame_reference(POINTS),
        )


def test_a_degenerate_first_frame_falls_back_to_the_next():
    points = POINTS.copy()
    points[0, 16] = points[0, 12]
    assert_close(
        normalise_arrays(points, frames=len(points), recipe=PAPER)[0, 0, ..., :3],
        compute_first_frame_reference(points, frame=1),
    )
    points[:, 16] = points[:, 12]
    assert_close(
        normalise_arrays(points, frames=len(points), recipe=PAPER)[0, 0, ..., :3], torch.tensor(points - points[0, 12])
    )


def test_the_paper_recipe_subsamples_a_long_clip_and_pads_a_short_one():
    long = np.linspace(POINTS[0], POINTS[20], 125)
    subsampled, padded = normalise_arrays(long, long[:20], frames=50, recipe=PAPER)[:, 0]
    assert_close(subsampled[..., :3], compute_first_frame_reference(long)[[int(2.5 * frame) for frame in range(50)]])
    assert_close(padded[:20, :, :3], compute_first_frame_reference(long[:20]))
    assert (padded[20:] == torch.tensor([0, 0, 0, 1])).all()


def test_log_movement_measures_a_swing_and_ignores_jitter():
    clips = torch.zeros(3, 1, 32, 5, 4)
    clips[0, 0, :, 0, 0] = torch.sin(torch.arange(32) * torch.pi / 16)
    clips[1, 0, ::2, 0, 0] = 0.3
    swing, jitter, still = compute_log_movement(clips, jitter=0.04).exp().tolist()
    assert (swing, jitter) == (pytest.approx(0.5**0.5, abs=0.03), pytest.approx(still))


def test_idle_time_around_a_movement_gets_few_frames():
    pose = generate("squat", 1)[0].to_network_input()
    padded_pose = pose[:, np.arange(-60, pose.shape[1] + 30).clip(0, pose.shape[1] - 1)]

    def compute_difference(recipe):
        original, padded = ClipNormaliser(get_layout("kinect-v1"), recipe).normalise_poses([pose, padded_pose], 32, 1)
        return (original - padded).abs().mean()

    assert compute_difference(Recipe()) < compute_difference(Recipe(arc_length=0)) / 3
