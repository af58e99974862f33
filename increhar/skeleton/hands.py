"""Assign left and right to hands that are detected in any order, swap indices or leave the image.

Each frame is either in order or swapped. This two-state chain is decoded by max-sum message passing. The unary score
(vote) of a frame comes from its handedness labels or its geometry. The pairwise score (link) favours keeping a hand at
the index of the nearest hand in the previous frame. All scores are in units of one frame's vote, and are positive for
the input order.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from increhar.skeleton.arrays import Floats
from increhar.skeleton.layout import Layout
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS

ONE_HAND_LAYOUT = BUILTIN_LAYOUTS["hand21"]
TWO_HANDS_LAYOUT = BUILTIN_LAYOUTS["hands42"]
HAND_JOINT_COUNT = len(ONE_HAND_LAYOUT.joints)
LEFT_HAND = -1
RIGHT_HAND = 1
_CONTINUITY_WEIGHT = 25  # a stationary hand outweighs the votes of this many frames
_LOCK_IN_SCORE = 8  # in a stream, sides with this score stay fixed while the hands remain tracked
_INPUT_ORDER_PRIOR = 0.01  # breaks ties
_MAX_REORDERED_LENGTH_RATIO = 0.8
_MAX_PHALANX_RATIO = 0.22  # mean phalanx length as a fraction of the hand size
_INDEX_KNUCKLE = 5
_PINKY_KNUCKLE = 17
_FLEXING_JOINTS = [2, 3, 4, 8, 12, 16, 20]

_Float64Array = NDArray[np.float64]


def resolve_array_layout(joint_count: int, expected_layout: Layout | None) -> Layout | None:
    """Return `expected_layout` for an array without one. For hands, `joint_count` selects one hand or two."""
    if expected_layout in (ONE_HAND_LAYOUT, TWO_HANDS_LAYOUT):
        return {HAND_JOINT_COUNT: ONE_HAND_LAYOUT, 2 * HAND_JOINT_COUNT: TWO_HANDS_LAYOUT}.get(
            joint_count, expected_layout
        )
    return expected_layout


def assign_hand_sides(points: Floats, sides: ArrayLike | None = None, stills: bool = False) -> Floats:
    """Convert `points` (frames, 1 or 2 hands, 21, columns) to (frames, 42, columns) in the order of `hands42`.

    The columns are x and y, optionally followed by z and a confidence. A hand whose joints all coincide or are NaN is
    absent. `sides` are handedness labels that broadcast to (frames, hands): `LEFT_HAND`, `RIGHT_HAND`, or 0 for
    unknown. If `stills` is set, the frames are independent.
    """
    labels = np.zeros((len(points), 2))
    labels[:, : points.shape[1]] = 0 if sides is None else sides
    pairs = np.pad(points, ((0, 0), (0, 2 - points.shape[1]), (0, 0), (0, 0)))
    hands = _split_hands(pairs)
    labels = np.where(
        labels == 0,
        _infer_sides_from_chirality(hands) if hands.shape[-1] == 3 else _infer_sides_from_position(hands),
        labels,
    )
    votes = _compute_votes(hands, labels)
    return swap_hands(
        pairs.reshape(len(pairs), 2 * HAND_JOINT_COUNT, -1), votes < 0 if stills else _decode_swaps(hands, votes)
    )


def fix_coordinate_order(hands: Floats) -> Floats:
    """Return `hands` (frames, 21, coordinates) in the value order that gives clearly the shortest finger bones.

    Programs write either x, y, z per joint or all x before all y, and their headers often state the other order.
    """

    def list_orderings(points: Floats) -> list[Floats]:
        by_axis = points.reshape(len(points), -1, HAND_JOINT_COUNT).swapaxes(1, 2)
        return [points, by_axis, points.swapaxes(1, 2).reshape(points.shape)]

    starts, ends = np.transpose([bone for bone in ONE_HAND_LAYOUT.edges if 0 not in bone])
    sample = hands[:: len(hands) // 200 + 1]
    sample = sample[np.all(np.abs(sample[:, 1:]).sum(2) > 0, 1) & np.isfinite(sample).all((1, 2))]
    if not len(sample):
        return hands
    lengths = [
        np.linalg.norm(ordering[:, starts] - ordering[:, ends], axis=-1).mean() for ordering in list_orderings(sample)
    ]
    best = np.argmin(lengths)
    size = _compute_hand_sizes(list_orderings(sample)[best].astype(np.float64)).mean()
    max_length = min(_MAX_REORDERED_LENGTH_RATIO * lengths[0], _MAX_PHALANX_RATIO * size)
    return list_orderings(hands)[best] if lengths[best] < max_length else hands


def find_swapped_frames(points: Floats) -> NDArray[np.bool_]:
    """Return a (frames,) mask of swapped hands in `points` (frames, 42, coordinates). Missing joints are NaN."""
    hands = _split_hands(points)
    return _decode_swaps(hands, _compute_votes_from_order(hands))


def swap_hands(values: Floats, frames: NDArray[np.bool_]) -> Floats:
    """Return a copy of `values` (frames, 42, ...) with the hands exchanged where the mask `frames` is set."""
    values = values.copy()
    values[frames] = np.roll(values[frames], HAND_JOINT_COUNT, 1)
    return values


class HandTracker:
    """The causal variant of `find_swapped_frames`, for streams."""

    def __init__(self) -> None:
        self._last_observation: tuple[int, _Float64Array] | None = None
        self._belief = 0.0

    def find_swapped_frames(self, first_frame: int, points: Floats) -> NDArray[np.bool_]:
        """Return the (frames,) swap mask of `points` (frames, 42, coordinates), which start at `first_frame`."""
        hands = _split_hands(points)
        is_swapped = np.zeros(len(points), bool)
        if not len(visible_frames := np.flatnonzero(_is_hand_present(hands).any(1))):
            return is_swapped
        previous_frame, previous_hands = self._last_observation or (first_frame - 1, np.full_like(hands[:1], np.nan))
        links = _compute_links(
            np.concatenate([previous_hands, hands[visible_frames]]), np.r_[previous_frame, first_frame + visible_frames]
        )
        for row, vote, link in zip(
            visible_frames, _compute_votes_from_order(hands[visible_frames]).tolist(), links.tolist(), strict=True
        ):
            belief = vote + _compute_message(self._belief, link)
            self._belief = belief if abs(belief) < _LOCK_IN_SCORE else math.copysign(math.inf, belief)
            is_swapped[row] = belief < 0
        self._last_observation = first_frame + int(visible_frames[-1]), hands[visible_frames[-1:]]
        return is_swapped


def _split_hands(points: Floats) -> _Float64Array:
    """Return `points` as (frames, 2, 21, coordinates), with NaN for an absent hand."""
    hands = points.reshape(len(points), 2, HAND_JOINT_COUNT, -1)[..., :3].astype(np.float64)
    hands[~np.isfinite(hands)] = np.nan
    hands[~(_compute_hand_sizes(hands) > 0)] = np.nan
    return hands


def _compute_hand_sizes(hands: _Float64Array) -> _Float64Array:
    extent = np.fmax.reduce(hands[..., :2], -2) - np.fmin.reduce(hands[..., :2], -2)
    return np.asarray(np.linalg.norm(extent, axis=-1))


def _is_hand_present(hands: _Float64Array) -> NDArray[np.bool_]:
    return np.asarray(np.isfinite(hands[..., 0]).any(-1))


def _infer_sides_from_chirality(hands: _Float64Array) -> _Float64Array:
    """Infer handedness from the side of the palm plane towards which the fingers and thumb bend."""
    relative = hands - hands[..., :1, :]
    normal = np.cross(relative[..., _INDEX_KNUCKLE, :], relative[..., _PINKY_KNUCKLE, :])
    tips = relative[..., _FLEXING_JOINTS, :].mean(-2)
    return np.asarray(np.sign((normal * tips).sum(-1)))


def _infer_sides_from_position(hands: _Float64Array) -> _Float64Array:
    """Infer handedness from x: the right hand of a person who faces the camera is on the image's left."""
    wrist_x = hands[:, :, 0, 0]
    return np.asarray(np.sign(wrist_x[:, ::-1] - wrist_x))


def _compute_votes(hands: _Float64Array, sides: _Float64Array) -> _Float64Array:
    sides = np.where(_is_hand_present(hands), np.nan_to_num(sides), 0)
    return np.asarray(sides[:, 1] - sides[:, 0] + _INPUT_ORDER_PRIOR)


def _compute_votes_from_order(hands: _Float64Array) -> _Float64Array:
    """Use each hand's index as its label, except for a single 2D hand, whose side may never have been known."""
    has_known_side = _is_hand_present(hands).all(1, keepdims=True) | (hands.shape[-1] == 3)
    return _compute_votes(hands, has_known_side * np.array([LEFT_HAND, RIGHT_HAND], np.float64))


def _compute_links(hands: _Float64Array, frames: NDArray[np.intp]) -> _Float64Array:
    """Score how much better each frame's hands continue the previous frame's in input order than swapped."""
    points_2d = hands[..., :2]
    sizes = _compute_hand_sizes(hands)
    distances = np.linalg.norm(points_2d[:-1, :, None] - points_2d[1:, None], axis=-1)
    with np.errstate(invalid="ignore"):
        mean_distances = np.nansum(distances, -1) / np.isfinite(distances).sum(-1)
    similarities = np.nan_to_num(np.exp(-np.square(mean_distances / np.maximum(sizes[:-1, :, None], sizes[1:, None]))))
    return np.asarray(_CONTINUITY_WEIGHT * (similarities * [[1, -1], [-1, 1]]).sum((1, 2)) / np.diff(frames))


def _decode_swaps(hands: _Float64Array, votes: _Float64Array) -> NDArray[np.bool_]:
    visible_frames = np.flatnonzero(_is_hand_present(hands).any(1))
    is_swapped = np.zeros(len(hands), bool)
    votes = votes[visible_frames]
    links = _compute_links(hands[visible_frames], visible_frames)
    is_swapped[visible_frames] = (
        _compute_beliefs(votes, links) + _compute_beliefs(votes[::-1], links[::-1])[::-1] - votes < 0
    )
    return is_swapped


def _compute_beliefs(votes: _Float64Array, links: _Float64Array) -> _Float64Array:
    """Return each frame's score given that frame and all earlier ones."""
    beliefs = votes.tolist()
    for frame, link in enumerate(links.tolist()):
        beliefs[frame + 1] += _compute_message(beliefs[frame], link)
    return np.array(beliefs)


def _compute_message(belief: float, link: float) -> float:
    return math.copysign(min(abs(belief), abs(link)), belief) * math.copysign(1, link)
