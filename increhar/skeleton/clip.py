"""The `Clip` type, which every reader returns, and its validation."""

import hashlib
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from increhar.errors import IncreharError, Parameter
from increhar.skeleton.arrays import Floats
from increhar.skeleton.hands import HAND_JOINT_COUNT, assign_hand_sides
from increhar.skeleton.layout import MAX_JOINTS, Layout, validate_up_axis
from increhar.skeleton.layout_catalog import LayoutLike, find_layout_names, get_layout
from increhar.skeleton.person_selection import (
    find_tracked_frames,
    fix_person_swaps,
    has_enough_joints,
    is_wrist_at_origin,
    select_active_people,
)

MAX_FRAMES = 100_000
MAX_PEOPLE = 20
MAX_COORDINATE = 1e9
MIN_CONFIDENCE = 0.2
MISSING_COORDINATE = -1  # several tools write this as both x and y of an undetected joint
DEFAULT_FPS = 30.0  # for a source without a frame rate
_MAX_NORMALISED_COORDINATE = 1.5
_ONES = np.ones(3, np.float32)
CLIP_SHAPES_DESCRIPTION = "(frames, joints, coordinates) or (people, frames, joints, coordinates)"

# (dimensions, up axis) to the source axes and signs of x, y (up) and z. The 3D ones are rotations, not reflections.
_UPRIGHT_TRANSFORMS = {
    (2, "-y"): ([0, 1], (1, -1)),
    (3, "-y"): ([0, 1, 2], (-1, -1, 1)),
    (3, "z"): ([0, 2, 1], (1, 1, -1)),
    (3, "-z"): ([0, 2, 1], (1, -1, 1)),
}


@dataclass(frozen=True)
class ClipOrigin:
    """The frame range [`start`, `end`) that a clip occupies in the recording whose digest is `recording`."""

    recording: str
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Clip:
    """One movement or still pose, as read from its source. `Clip.from_array` creates and validates one.

    `points` is (people, frames, joints, coordinates), in any unit; a joint of zeros or NaN is missing. `confidence` is
    (people, frames, joints). `layout` and `up` are None if the file does not specify them, in which case the registry's
    values apply.
    """

    points: Floats = field(repr=False)
    layout: Layout | None = None
    up: str | None = None
    confidence: Floats | None = field(default=None, repr=False)
    fps: float | None = None
    source: str = "clip"
    format: str = "array"
    label: str | None = None  # the class label in the file; prediction ignores it
    root: Path | None = None  # the user-supplied file or directory that contains `source`
    origin: ClipOrigin | None = None
    subject: str | None = None  # the performer, if known; prediction ignores it
    gaps: tuple["Clip", ...] = field(default=(), repr=False)  # the adjacent intervals without activity
    has_person_ids: bool = False  # whether the file has IDs, so that each index on the people axis is one person
    is_still: bool = False  # whether the single frame is an intended pose rather than a truncated movement
    image_clip: "Clip | None" = field(default=None, repr=False)  # pixel coordinates, if `points` are in metres

    @staticmethod
    def from_array(
        array: ArrayLike,
        layout: LayoutLike | None = None,
        *,
        up: str | None = None,
        confidence: ArrayLike | None = None,
        fps: float | None = None,
        source: str = "clip",
        check: bool = True,
        copy: bool = True,
    ) -> "Clip":
        """Create a clip from `array`, shaped (frames, joints, columns) or (people, frames, joints, columns).

        The columns are x and y, optionally followed by z, a confidence, or both. A joint of zeros, NaN or (-1, -1) is
        missing. The shape (frames, 2, 21, columns) is two hands in any order.

        `confidence` has one value per joint. `source` names the clip in errors. `check` rejects a clip with fewer than
        two usable frames. If `copy` is false, `array` must not be modified while the clip is in use.
        """
        array = array if isinstance(array, np.ndarray) else _convert_to_float32(array, source)
        layout = None if layout is None else get_layout(layout)
        if is_hand_array_shape(array.shape) and confidence is None and (layout is None or layout.is_hands_only):
            joints = _convert_to_points(array.reshape(len(array), -1, array.shape[3]), source, copy=False)
            array = assign_hand_sides(joints.reshape(array.shape))
            layout = get_layout("hands42")
        points = _convert_to_points(array, source, copy)
        scores = None
        if confidence is not None:
            scores = _convert_to_float32(confidence, source)
            if scores.shape not in (points.shape[:3], points.shape[1:3]):
                raise IncreharError(
                    f"{source} has confidences shaped {scores.shape}. Expected one per joint: {points.shape[:3]}."
                )
            scores = np.broadcast_to(scores, points.shape[:3])
        if points.shape[3] == 4:
            scores = points[..., 3]
            points = points[..., :3]
        if (points[..., 0] == MISSING_COORDINATE).any():
            points = np.where(_find_missing_markers(points)[..., None], np.float32("nan"), points)
        if fps is not None and not 0 < fps < np.inf:
            raise IncreharError(
                f"{source} has a frame rate of {fps}, which must be finite and > 0. Correct or omit it."
            )
        clip = Clip(points, None, None, scores, fps, source)
        if layout is not None or up is not None:
            clip = clip.with_layout(layout, up)
        if check:
            clip.validate_content()
        return clip

    def with_layout(self, layout: Layout | None, up: str | None) -> "Clip":
        """Return this clip with `layout` and the `up` axis, dropping a third column that is not depth."""
        points = self.points
        scores = self.confidence
        if layout is not None:
            _validate_joint_count(self.joint_count, layout, self.source)
            hand_start = 0 if layout.is_hands_only else 33 if layout.name == "mediapipe-hands" else None
            if hand_start is not None and scores is not None and not (scores[..., hand_start:] > 0).any():
                # MediaPipe reports no visibility for hand joints.
                scores = np.where(np.arange(self.joint_count) < hand_start, scores, np.float32(1))
            if layout.up == "-y" and "z" not in (up or "") and not layout.is_hands_only:  # hand trackers output depth
                points, scores = _drop_false_depth(points, scores, layout)
        if up is not None:
            validate_up_axis(up)
            if "z" in up and points.shape[3] == 2:
                raise IncreharError(
                    f"{self.source} is 2D, so z cannot point up. "
                    f"Pass {Parameter('up', 'y')} or {Parameter('up', '-y')}."
                )
        if points is self.points and scores is self.confidence:
            return self._replace_metadata(layout=layout, up=up)
        return replace(self, points=points, layout=layout, up=up, confidence=scores)

    def with_fps(self, fps: float) -> "Clip":
        return self._replace_metadata(fps=fps)

    def _replace_metadata(self, **changes: Any) -> "Clip":
        """Like `dataclasses.replace`, but keep the cached properties. `changes` must not modify the points."""
        clip = object.__new__(Clip)
        vars(clip).update(vars(self), **changes)
        if clip.layout is not self.layout and any(
            layout and layout.hand_base_indices for layout in (clip.layout, self.layout)
        ):
            # Both depend on which joints are wrists.
            vars(clip).pop("tracked_mask", None)
            vars(clip).pop("digest", None)
        return clip

    def slice_frames(self, start: int, end: int, source: str) -> "Clip":
        """Return the frames [`start`, `end`) as an unlabelled clip named `source`."""
        scores = None if self.confidence is None else self.confidence[:, start:end]
        points = self.points[:, start:end]
        image_clip = self.image_clip and self.image_clip.slice_frames(start, end, source)
        return replace(
            self,
            points=points,
            confidence=scores,
            source=source,
            label=None,
            origin=None,
            gaps=(),
            image_clip=image_clip,
        )

    def extract_segment(self, start: int, end: int) -> "Clip":
        """Return the frames [`start`, `end`) as a clip with an `origin` and the name `file#start-end`."""
        recording = self.origin.recording if self.origin else self.digest
        offset = self.origin.start if self.origin else 0
        source = strip_frame_range(self.source) if self.origin else self.source
        origin = ClipOrigin(recording, offset + start, offset + min(end, self.frame_count))
        return replace(self.slice_frames(start, end, f"{source}#{origin.start}-{origin.end}"), origin=origin)

    def to_pixels(self, frame_size: tuple[int, int]) -> "Clip":
        """Scale normalised image coordinates by `frame_size` (width, height). Return other clips unchanged."""
        tracked_points = self.points[self.tracked_mask][:, :2]
        if not len(tracked_points) or np.median(np.abs(tracked_points)) > _MAX_NORMALISED_COORDINATE:
            return self
        # A hand's depth has the unit of x. Its world landmarks are in metres and centred on the origin.
        is_hands_only = self.layout and self.layout.is_hands_only
        is_image_hand = is_hands_only and self.up_axis == "-y" and (tracked_points > 0).mean() > 0.8
        if self.dimensions == 3 and not is_image_hand:
            return self
        scale = np.array([*frame_size, frame_size[0]], np.float32)
        return replace(self, points=self.points * scale[: self.dimensions])

    @cached_property
    def name(self) -> str:
        """`source` relative to the parent of `root`. Higher directories may identify a person and are never stored."""
        path = Path(self.source)
        if self.root and path.parent.is_relative_to(self.root):
            return Path(Path(os.path.abspath(self.root)).name, path.relative_to(self.root)).as_posix()  # noqa: PTH100
        if self.root and path == self.root:
            return Path(os.path.abspath(path)).name  # noqa: PTH100 - do not resolve symlinks
        return path.name if self.root or path.is_absolute() or ".." in path.parts else self.source

    @property
    def person_count(self) -> int:
        return self.points.shape[0]

    @property
    def frame_count(self) -> int:
        return self.points.shape[1]

    @property
    def joint_count(self) -> int:
        return self.points.shape[2]

    @property
    def dimensions(self) -> int:
        return self.points.shape[3]

    @property
    def up_axis(self) -> str:
        return self.up or (self.layout.up if self.layout else "y" if self.dimensions == 3 else "-y")

    @cached_property
    def tracked_mask(self) -> NDArray[np.bool_]:
        """Whether each joint is tracked, shaped (people, frames, joints)."""
        norms = self._compute_l1_norms()
        mask = (norms > 0) & (norms < np.inf)
        for wrist in self.layout.hand_base_indices if self.layout else ():
            if (at_origin := norms[..., wrist] == 0).any():
                fingers = at_origin, slice(wrist + 1, wrist + HAND_JOINT_COUNT)
                finger_points = np.where(mask[fingers][..., None], self.points[fingers], 0)
                mask[at_origin, wrist] = is_wrist_at_origin(finger_points)
        return mask if self.confidence is None else mask & ~(self.confidence < MIN_CONFIDENCE)

    @property
    def has_tracked_joints(self) -> bool:
        return self.is_fully_tracked or bool(self.tracked_mask.any())

    @cached_property
    def is_fully_tracked(self) -> bool:
        """Whether the clip is one person with every joint tracked and in range, which enables the fast paths."""
        if len(self.points) > 1:
            return False
        norms = self._compute_l1_norms()
        if not 0 < norms.min() <= norms.max() <= MAX_COORDINATE:
            return False
        return self.confidence is None or not (self.confidence < MIN_CONFIDENCE).any()

    def _compute_l1_norms(self) -> Floats:
        # A product with ones sums the short last axis many times faster than sum() does.
        shape = self.points.shape
        return (np.abs(self.points).reshape(-1, shape[3]) @ _ONES[: shape[3]]).reshape(shape[:3])

    @cached_property
    def digest(self) -> str:
        """A content hash: two files with the same tracked positions have the same digest."""
        positions = np.where(self.tracked_mask[..., None], self.points, np.float32(0)) + np.float32(0)  # maps -0 to 0
        content = repr(positions.shape).encode() + positions.astype("<f4").tobytes()
        return hashlib.sha256(content).hexdigest()[:32]

    def to_upright_points(self) -> Floats:
        """Return `points` transformed so that y points up."""
        transform = _UPRIGHT_TRANSFORMS.get((self.dimensions, self.up_axis))
        return self.points[..., transform[0]] * np.array(transform[1], np.float32) if transform else self.points

    def to_network_input(self, max_people: int = 2, trim: bool = True) -> Floats:
        """Return float32 (people, frames, joints, coordinates), with y up and NaN for missing joints.

        At most `max_people` active people are kept. `trim` drops leading and trailing frames without a person. The
        frame of a still is repeated twice.
        """
        frame_indices = [0, 0] if self.frame_count == 1 else slice(None)
        points = self.to_upright_points()[:, frame_indices]
        if self.is_fully_tracked:
            return points
        points = np.where(self.tracked_mask[:, frame_indices, :, None], points, np.float32("nan"))
        if self.frame_count == 1 and not self.usable_frame_count:
            return points[:1]
        if self.person_count == 2:
            points = fix_person_swaps(points)
        points = points[
            select_active_people(points, max_people, is_hands_only=bool(self.layout and self.layout.is_hands_only))
        ]
        tracked_frames = find_tracked_frames(points)
        return points[:, tracked_frames[0] : tracked_frames[-1] + 1] if trim else points

    @property
    def usable_frame_count(self) -> int:
        """The maximum number of frames in which one person is tracked. A movement needs two."""
        return self.frame_count if self.is_fully_tracked else int(has_enough_joints(self.tracked_mask).sum(1).max())

    @property
    def is_usable(self) -> bool:
        """Whether a person is tracked in two frames, or in the only frame."""
        return self.usable_frame_count >= min(self.frame_count, 2)

    def validate_content(self) -> None:
        """Raise IncreharError unless the clip has two usable frames and its coordinates are in range."""
        usable_frame_count = self.usable_frame_count
        if usable_frame_count == 0:
            raise IncreharError(
                f"{self.source} contains no person: its joints are zero, NaN or of low confidence. "
                "Remove it, or record it again."
            )
        if usable_frame_count == 1:
            raise IncreharError(
                f"{self.source} has one usable frame, and a movement needs two. "
                f"If it is a still pose, pass {Parameter('stills', True)}; if not, remove it or record it again."
            )
        self.validate_coordinate_range()

    def validate_coordinate_range(self) -> None:
        """Raise IncreharError if the L1 norm of a tracked joint exceeds `MAX_COORDINATE`."""
        if self.is_fully_tracked:
            return
        if self._compute_l1_norms().max(where=self.tracked_mask, initial=0) > MAX_COORDINATE:
            raise IncreharError(
                f"{self.source} has coordinates beyond {MAX_COORDINATE:g}, which cannot be positions. "
                "Save missing joints as 0, -1 or NaN."
            )


def compute_upright_rotation(dimensions: int, up: str) -> Floats:
    """Return the (dimensions, dimensions) matrix that maps row vectors with the axis `up` to y up."""
    return Clip(np.eye(dimensions, dtype=np.float32)[None, None], up=up).to_upright_points()[0, 0]


def strip_frame_range(name: str) -> str:
    """Return the file name of a segment: `day.npz#20-90` gives `day.npz`."""
    return name.rpartition("#")[0] or name


def is_hand_array_shape(shape: tuple[int, ...]) -> bool:
    """Return whether `shape` is (frames, hands, 21, columns), as opposed to many people in one or two frames."""
    return len(shape) == 4 and 0 < shape[1] <= 2 < shape[0] and shape[2] == HAND_JOINT_COUNT and shape[3] in (2, 3, 4)


def mask_offscreen_joints(fractions: Floats, visibility: Floats) -> Floats:
    """Set `visibility` to 0 where it is below 0.5 and a coordinate in `fractions` is outside [0, 1].

    MediaPipe extrapolates off-screen joints. The shapes are (..., joints, 2) and (..., joints).
    """
    return np.where(((fractions < 0) | (fractions > 1)).any(-1) & (visibility < 0.5), np.float32(0), visibility)


def _find_missing_markers(points: Floats) -> NDArray[np.bool_]:
    """Return the mask of joints at (-1, -1), except in poses that are scaled to [-1, 1] and reach that corner."""
    x = points[..., 0]
    y = points[..., 1]
    is_marker = (x == MISSING_COORDINATE) & (y == MISSING_COORDINATE)
    reaches_corner = (~is_marker & (x < MISSING_COORDINATE / 2) & (y < MISSING_COORDINATE / 2)).any(-1)
    return is_marker & ~(reaches_corner & ~(np.abs(points) > 1).any((-1, -2)))[..., None]


def _convert_to_float32(array: ArrayLike, source: str, copy: bool = True) -> Floats:
    try:
        values = np.asarray(array)
    except (ValueError, TypeError) as error:
        raise IncreharError(f"{source} is not a regular array. Shape it {CLIP_SHAPES_DESCRIPTION}.") from error
    if values.dtype.kind not in "fiub":
        raise IncreharError(f"{source} holds {values.dtype} values, not numbers. Save it as floats.")
    if values.dtype == np.float32:
        return np.array(values, order="C", copy=copy or None)
    with np.errstate(over="ignore"):
        return np.array(values, np.float32, order="C")


def _convert_to_points(values: NDArray[Any], source: str, copy: bool) -> Floats:
    # Validate the shape before copying, so that a huge memory-mapped file is rejected without being read.
    if values.ndim not in (3, 4) or values.shape[-1] not in (2, 3, 4) or values.size == 0:
        is_single_pose = values.ndim == 2 and values.shape[1] <= 4
        still_advice = f" For a still pose, pass {Parameter('stills', True)}." if is_single_pose else ""
        raise IncreharError(
            f"{source} is shaped {values.shape}. A clip is {CLIP_SHAPES_DESCRIPTION}, in 2D or 3D.{still_advice}"
        )
    shape = (1, *values.shape)[-4:]
    for count, limit, axis_name in zip(
        shape, (MAX_PEOPLE, MAX_FRAMES, MAX_JOINTS), ("people", "frames", "joints"), strict=False
    ):
        if count > limit:
            raise IncreharError(
                f"{source} has {count:,} {axis_name}, and the limit is {limit:,}. "
                f"Check that it is one clip, shaped {CLIP_SHAPES_DESCRIPTION}."
            )
    return _convert_to_float32(values, source, copy).reshape(shape)


def _validate_joint_count(joint_count: int, layout: Layout, source: str) -> None:
    if joint_count != len(layout.joints):
        candidates = " or ".join(find_layout_names(joint_count))
        suggestion = f"It may be {candidates}" if candidates else "No named layout has that many"
        raise IncreharError(
            f"{source} has {joint_count} joints, and the layout {layout.name} has {len(layout.joints)}. "
            f"{suggestion}; pass its layout as {Parameter('layout')}."
        )


def _drop_false_depth(points: Floats, scores: Floats | None, layout: Layout) -> tuple[Floats, Floats | None]:
    """Drop a third column that is not depth: a 2D detector's confidence, or MediaPipe's image-space estimate."""
    if points.shape[3] == 2:
        return points, scores
    third_column = points[..., 2]
    # Some detectors' scores are heatmap peaks, which can slightly exceed 1.
    if scores is None and not ((third_column < 0) | (third_column > 1.25)).any() and np.nansum(third_column) > 0:
        return points[..., :2], third_column
    if layout.name.startswith("mediapipe"):
        # World landmarks have their origin between the hips; image landmarks have only their z origin there.
        hips = points[:, :, layout.find_joint_indices("left_hip", "right_hip")].sum(2)
        _, hip_y, hip_z = np.nansum(np.abs(hips), (0, 1))
        is_x_mostly_positive = (points[..., 0] < 0).sum() < 0.2 * (points[..., 0] > 0).sum()
        are_hips_low = hip_y > np.nansum(np.abs(points[..., 1])) / points.shape[2]
        if (is_x_mostly_positive or are_hips_low) and hip_z <= 0.2 * hip_y:
            if scores is not None and np.nanmedian(points[..., 0]) < _MAX_NORMALISED_COORDINATE:
                scores = mask_offscreen_joints(points[..., :2], scores)
            return points[..., :2], scores
    return points, scores
