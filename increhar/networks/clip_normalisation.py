"""Normalise poses of any length, position, size and orientation into a batch of network inputs."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from increhar.config.components import CLIP_ALIGNMENTS
from increhar.config.setting_groups import InputSettings
from increhar.networks.skeleton_graph import compute_hop_distances
from increhar.skeleton.arrays import Floats
from increhar.skeleton.layout import Layout

PALM_JOINTS = ("hand_base", "index_1", "middle_1", "ring_1", "pinky_1")
_FINGER_JOINTS = [
    f"{finger}_{segment}" for finger in ("thumb", "index", "middle", "ring", "pinky") for segment in range(1, 5)
]

# Stored networks depend on these, so other values need another name for `normalise` in the recipe.
PALMS_PER_TORSO = 3.0  # gives the body size when only hands are visible
_PALM_LENGTH = 0.6  # the normalised palm length, which makes a hand about as long as an arm
_MIN_PALM_LENGTH = 0.02  # torso lengths
_TORSO_PER_SHOULDER_WIDTH = 1.3
_MIN_SIZE_RATIO = 0.05  # relative to the RMS distance of the joints from the centre
_SMOOTHING_FRAMES = 4
_ARC_LENGTH_SAMPLES = 32  # frames at which a clip's arc length is measured

# Terms of a rotation about y: the fallback for a zero vector, the cosine and sine entries, and the constant entry.
_ROTATION_TERMS = (
    torch.tensor([1e-12, 0]),
    torch.tensor([[1.0, 0, 0, 0, 0, 0, 0, 0, 1], [0, 0, -1, 0, 0, 0, 1, 0, 0]]),
    torch.tensor([0.0, 0, 0, 0, 1, 0, 0, 0, 0]),
)


class ClipNormaliser(nn.Module):
    """Resample in time, fill gaps, align the body and rescale the hands. It has no weights.

    Clips are concatenated along time and passed with their lengths, so that a long clip causes no padding of the
    others.
    """

    proximity: Tensor

    def __init__(self, layout: Layout, settings: InputSettings) -> None:
        super().__init__()
        self.uses_padding = settings.timing == "pad"
        self.long_gap = settings.long_gap
        self.arc_length = settings.arc_length
        self.hands = _create_hand_normaliser(layout, settings)
        self.alignment = CLIP_ALIGNMENTS[settings.normalise](layout, settings)
        self.register_buffer(
            "proximity", (len(layout.joints) + 1 - compute_hop_distances(layout)).float(), persistent=False
        )

    def normalise_poses(self, poses: Sequence[Floats], frames: int, people: int) -> Tensor:
        """Apply `forward` to results of `Clip.to_network_input`, padded with absent people up to `people`."""
        points, lengths, gaps = self._pack_poses(poses, people)
        return self(points, lengths, frames, gaps)

    def measure_durations(self, poses: Sequence[Floats]) -> Floats:
        """Apply `estimate_moving_frames` to results of `Clip.to_network_input`."""
        return self.estimate_moving_frames(*self._pack_poses(poses, max(map(len, poses)))).cpu().numpy()

    def estimate_moving_frames(self, points: Tensor, lengths: Tensor, gaps: bool = True) -> Tensor:
        """Return the (clips,) duration of movement in frames, excluding idle time. The arguments are those of
        `forward`.

        It is the effective sample size of the frames when each is weighted by its squared speed.
        """
        steps = self._compute_step_fractions(points, lengths.cumsum(0) - lengths, lengths, gaps)
        energy = steps.square()
        return lengths * energy.mean(1).square() / energy.square().mean(1)

    def _pack_poses(self, poses: Sequence[Floats], people: int) -> tuple[Tensor, Tensor, bool]:
        lengths = np.array([pose.shape[1] for pose in poses])
        packed = np.empty((lengths.sum(), people, *poses[0].shape[2:]), np.float32)
        for pose, end in zip(poses, lengths.cumsum().tolist(), strict=True):
            destination = packed[end - pose.shape[1] : end]
            destination[:, : len(pose)] = pose.swapaxes(0, 1)
            destination[:, len(pose) :] = np.nan
        device = self.proximity.device
        points = torch.from_numpy(packed).to(device)
        return points, torch.from_numpy(lengths).to(device), bool(points.sum().isnan())

    def forward(self, points: Tensor, lengths: Tensor, frames: int, gaps: bool = True) -> Tensor:
        """Map (total frames, people, joints, coordinates) to (clips, people, frames, joints, coordinates + 1).

        `points` has y up and NaN for a missing joint; `gaps=False` asserts that there is no NaN. The added channel
        is 1 where a joint is absent.
        """
        starts = lengths.cumsum(0) - lengths
        frame = torch.arange(frames, device=points.device)
        length = lengths[:, None]
        if self.uses_padding:  # subsample a long clip, and keep every frame of a short one
            time = torch.minimum(frame * length.clamp(min=frames) // frames, length - 1).float()
        else:
            fraction = torch.linspace(0, 1, frames, device=points.device)
            if self.arc_length:
                fraction = compute_arc_length_times(
                    self._compute_step_fractions(points, starts, lengths, gaps), fraction, self.arc_length
                )
            time = fraction * (length - 1)
        positions, absent = self._resample_points(points, starts, lengths, time, gaps)
        positions = positions.transpose(1, 2)
        absent = absent.transpose(1, 2)
        presence = 1 - absent.flatten(2).amin(2)
        positions = self.alignment(positions, presence)
        if self.hands:
            positions = self.hands(positions, self.hands.measure_palm_lengths(positions).mean(2, keepdim=True))
        if self.uses_padding:
            padding = (frame >= length)[:, None, :, None, None]
            positions = positions * ~padding
            absent = absent.masked_fill(padding, 1)
        return torch.cat([positions, absent], -1)

    def _compute_step_fractions(self, points: Tensor, starts: Tensor, lengths: Tensor, gaps: bool) -> Tensor:
        """Return (clips, steps): the fraction of the joints' total path length in each of some equal time
        intervals.
        """
        time = torch.linspace(0, 1, _ARC_LENGTH_SAMPLES, device=points.device) * (lengths[:, None] - 1)
        poses = self._resample_points(points, starts, lengths, time, gaps)[0].flatten(2)
        # The difference of the three-frame moving average, which removes most tracker jitter.
        steps = torch.linalg.vector_norm(poses[:, 3:] - poses[:, :-3], dim=2).clamp(min=1e-12)
        steps = torch.cat([steps[:, :1], steps, steps[:, -1:]], 1)
        return steps / steps.sum(1, keepdim=True)

    def _resample_points(
        self, points: Tensor, starts: Tensor, lengths: Tensor, time: Tensor, gaps: bool
    ) -> tuple[Tensor, Tensor]:
        """Return positions and absence at each clip's `time`, in frames. Both are (clips, frames, people, joints,
        ...).
        """
        if gaps:
            return self._resample_over_gaps(points, starts, lengths, time)
        before = torch.minimum(time.long(), lengths[:, None] - 2)
        rows = (starts[:, None] + before).flatten()
        fraction = (time - before).reshape(-1, 1, 1, 1)
        positions = points.index_select(0, rows).lerp_(points.index_select(0, rows + 1), fraction)
        positions = positions.reshape(*time.shape, *points.shape[1:])
        return positions, positions.new_zeros(()).expand(*positions.shape[:-1], 1)

    def _resample_over_gaps(
        self, points: Tensor, starts: Tensor, lengths: Tensor, time: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Like `_resample_points`, but interpolate each joint between the nearest frames in which it is observed."""
        people, joints, coordinates = points.shape[1:]
        clips, frames = time.shape
        tracks = points.reshape(-1, people * joints, coordinates)
        observed = ~tracks[..., 0].isnan()
        rank, observation_frames = _index_observations(observed)
        rows = starts[:, None] + time.long()
        current_rank = rank[rows]
        has_before = current_rank > (rank[starts] - observed[starts].long())[:, None]
        has_after = current_rank < rank[starts + lengths - 1][:, None]

        def gather_observations(ranks: Tensor) -> tuple[Tensor, Tensor]:
            frame_indices = observation_frames.gather(0, ranks.flatten(0, 1))
            observed_points = tracks.gather(0, frame_indices[..., None].expand(-1, -1, coordinates))
            frame_indices = frame_indices.reshape(clips, frames, people * joints)
            return observed_points.reshape(clips, frames, people * joints, coordinates), frame_indices - starts[
                :, None, None
            ]

        before, time_before = gather_observations(torch.where(has_before, current_rank, current_rank + 1))
        after, time_after = gather_observations(torch.where(has_after, current_rank + 1, current_rank))
        time_since = time[..., None] - time_before
        time_until = time_after - time[..., None]
        positions = torch.lerp(before, after, (time_since / (time_after - time_before).clamp(min=1))[..., None])
        is_ever_observed = has_before | has_after
        is_long_gap = (
            torch.minimum(time_since.abs(), time_until.abs()) > (self.long_gap * lengths).clamp(min=1)[:, None, None]
        )
        # A frame with no observed joint is a dropped frame, so its joints are not marked absent.
        absent = (is_long_gap & observed.any(1)[rows][..., None]) | ~is_ever_observed

        # A joint that is never observed copies the nearest observed joint in the skeleton graph.
        shape = (clips, frames, people, joints)
        positions = torch.where(is_ever_observed[..., None], positions, 0).reshape(*shape, coordinates)
        substitute = (is_ever_observed[:, 0].reshape(clips, 1, people, 1, joints) * self.proximity).argmax(-1)
        return positions.gather(3, substitute[..., None].expand_as(positions)), absent.reshape(*shape, 1).float()


class HandNormaliser(nn.Module):
    """Expresses each finger joint relative to its hand's base, in palm lengths. Other joints are unchanged."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        sides = find_hand_prefixes(layout)
        joints = len(layout.joints)
        fingers = torch.zeros(len(sides), joints)
        base_indices = torch.arange(joints)
        for hand, side in enumerate(sides):
            finger_indices = layout.find_joint_indices(*(side + joint for joint in _FINGER_JOINTS))
            fingers[hand, finger_indices] = 1
            base_indices[finger_indices] = layout.joints.index(side + PALM_JOINTS[0])
        palms = torch.tensor([layout.find_joint_indices(*(side + joint for joint in PALM_JOINTS)) for side in sides])
        self.fingers, self.base_indices, self.palms = (
            nn.Buffer(tensor, persistent=False) for tensor in (fingers, base_indices, palms)
        )

    def measure_palm_lengths(self, positions: Tensor) -> Tensor:
        """Map (..., joints, coordinates) to (..., 1, hands). The length of an unobserved hand is 0."""
        palms = positions[..., self.palms, :]
        return torch.linalg.vector_norm(palms[..., 1:, :] - palms[..., :1, :], dim=-1).mean(-1).unsqueeze(-2)

    def forward(self, positions: Tensor, palm_lengths: Tensor) -> Tensor:
        """Rescale `positions`. Average `palm_lengths` over time first, as a rotated palm is foreshortened in 2D."""
        scales = (_PALM_LENGTH / palm_lengths.clamp(min=_MIN_PALM_LENGTH)) @ self.fingers
        shapes = (positions - positions.index_select(-2, self.base_indices)) * scales.transpose(-1, -2)
        return torch.where(self.fingers.sum(0)[:, None] > 0, shapes, positions)


class BodyAlignment(nn.Module):
    """`normalise: clip`: centre a clip, scale it to torso lengths, and rotate it about the vertical axis."""

    def __init__(self, layout: Layout, settings: InputSettings) -> None:
        super().__init__()
        self.hands = _create_hand_normaliser(layout, settings)
        self.shoulder_indices = find_joint_pair(layout, "shoulder")
        measures = build_body_measure_matrix(len(layout.joints), self.shoulder_indices, find_joint_pair(layout, "hip"))
        for dimensions in (2, 3):  # one matrix product per frame is much faster than indexing joints
            self.register_buffer(f"measures_{dimensions}", measures.kron(torch.eye(dimensions)), persistent=False)

    def forward(self, positions: Tensor, presence: Tensor) -> Tensor:
        """Align `positions` (clips, people, frames, joints, coordinates). `presence` is (clips, people), 0 or 1."""
        weight = (presence / presence.sum(1, keepdim=True))[..., None]
        dimensions = positions.shape[-1]
        vectors = positions.flatten(3) @ self.get_buffer(f"measures_{dimensions}")
        vectors = vectors.reshape(*positions.shape[:3], -1, dimensions)
        root = vectors[:, :, :, 0].mean(2)
        lateral = vectors[:, :, :, 1].mean(2)
        lengths = (torch.linalg.vector_norm(vectors[:, :, :, 2:], dim=4).mean(2) * weight).sum(1)
        size = lengths.amax(1) if self.shoulder_indices else lengths.mean(1)
        if self.hands and not self.shoulder_indices:
            size = PALMS_PER_TORSO * self.hands.measure_palm_lengths(positions).mean(2).flatten(1).amax(1)
        # All people share one centre, which preserves the distance between them.
        centred = positions.flatten(2, 3) - (root * weight).sum(1)[:, None, None]
        # If the torso is not visible, the substitutes for its joints may coincide.
        spread = (torch.linalg.vector_norm(centred.flatten(2), dim=2) * weight[..., 0]).sum(1)
        size = size.maximum(spread * (_MIN_SIZE_RATIO / centred.shape[2] ** 0.5))
        scale = (presence / size.clamp(min=1e-6)[:, None])[..., None, None]
        if dimensions == 2 or not self.shoulder_indices:
            return (centred * scale).reshape(positions.shape)
        # Each person is rotated separately, so that the order of two people does not matter.
        return (centred @ (scale * compute_facing_rotation(lateral))).reshape(positions.shape)


def _index_observations(observed: Tensor) -> tuple[Tensor, Tensor]:
    """For `observed` (frames, tracks), return the cumulative observation count, and the frame index for each count."""
    rank = observed.long().cumsum(0)
    frames = torch.arange(observed.size(0), device=observed.device)[:, None].expand_as(rank)
    return rank, rank.new_zeros([observed.size(0) + 2, observed.size(1)]).scatter(0, rank * observed.long(), frames)


def mirror_clips(clips: Tensor, mirror_indices: Tensor) -> Tensor:
    """Swap left and right in (clips, people, frames, joints, channels): permute the joints, and negate x."""
    channels = torch.arange(clips.shape[4], device=clips.device)
    columns = (mirror_indices[:, None] * len(channels) + channels).flatten()
    signs = (2 * channels.clamp(max=1) - 1).repeat(len(mirror_indices))
    return (select_columns(clips.flatten(3), columns) * signs).reshape(clips.shape)


def select_columns(rows: Tensor, columns: Tensor) -> Tensor:
    """Return `rows[..., columns]`. On flattened joints and channels, it is many times as fast as indexing joints."""
    return rows.gather(-1, columns.expand(*rows.shape[:-1], -1))


def compute_arc_length_times(steps: Tensor, fractions: Tensor, weight: float) -> Tensor:
    """Return (clips, fractions): the fraction of each clip's duration at which it reaches these `fractions` of its
    progress.

    Progress is `weight` times the path length in `steps` (clips, steps), plus 1 - `weight` times the elapsed time.
    Idle time before, after or within a movement therefore gets few frames.
    """
    steps = (weight * steps + (1 - weight) / steps.shape[1])[:, None]
    return ((fractions[:, None] - steps.cumsum(2)) / steps + 1).clamp(0, 1).mean(2)


def build_body_measure_matrix(joint_count: int, shoulders: list[int], hips: list[int]) -> Tensor:
    """Return (joints, vectors): linear combinations of joints that give the root, the lateral axis, and then
    vectors that measure body size.
    """
    identity = torch.eye(joint_count)
    if not shoulders:
        centroid = identity.mean(0)
        return torch.stack([centroid, 0 * centroid, *(identity - centroid)], 1)
    # The root is between the shoulders, which unlike the hips are visible for a signer at a desk.
    root = identity[shoulders].mean(0)
    lateral = identity[shoulders[1]] - identity[shoulders[0]]
    sizes = [_TORSO_PER_SHOULDER_WIDTH * lateral, 0.25 * (identity[0] - root)]
    if hips:
        sizes.append(root - identity[hips].mean(0))
        lateral = lateral + identity[hips[1]] - identity[hips[0]]
    return torch.stack([root, lateral, *sizes], 1)


def compute_log_movement(clips: Tensor, jitter: float) -> Tensor:
    """Return (clips,): the log of the largest RMS distance of any joint from its mean position, for normalised
    `clips`.

    Averaging over a few frames first removes most tracker jitter, and `jitter` (torso lengths) is the noise floor.
    """
    _, people, frames, joints, channels = clips.shape
    window = min(_SMOOTHING_FRAMES, frames // _SMOOTHING_FRAMES)
    positions = clips[:, :, : frames // window * window].reshape(
        -1, people, frames // window, window, joints * channels
    )
    positions = positions.mean(3)
    spread = (positions - positions.mean(2, keepdim=True)).square().mean(2).reshape(-1, people * joints, channels)
    return (spread[..., :-1].sum(2).amax(1) + jitter**2).log() / 2


def compute_facing_rotation(lateral: Tensor) -> Tensor:
    """Return (rows, ..., 3, 3) matrices that rotate row vectors about y, so that each `lateral` axis lies along x."""
    epsilon, trigonometric_entries, constant_entries = (term.to(lateral.device) for term in _ROTATION_TERMS)
    horizontal = lateral[..., ::2] + epsilon
    horizontal = horizontal / torch.linalg.vector_norm(horizontal, dim=-1, keepdim=True)
    return (horizontal @ trigonometric_entries + constant_entries).reshape(-1, *lateral.shape[1:-1], 3, 3)


def find_joint_pair(layout: Layout, joint: str) -> list[int]:
    """Return the indices of the left and the right `joint`, or an empty list if `layout` lacks either."""
    pair = layout.find_joint_indices(f"left_{joint}", f"right_{joint}")
    return pair if len(pair) == 2 else []


def find_hand_prefixes(layout: Layout) -> list[str]:
    """Return the joint name prefix of each complete hand in `layout`."""
    sides = ("", "left_", "right_")
    return [side for side in sides if all(side + joint in layout.joints for joint in (*PALM_JOINTS, *_FINGER_JOINTS))]


def _create_hand_normaliser(layout: Layout, settings: InputSettings) -> HandNormaliser | None:
    return HandNormaliser(layout) if settings.hands == "own-scale" and find_hand_prefixes(layout) else None
