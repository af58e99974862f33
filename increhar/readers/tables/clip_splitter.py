"""Split the rows of a table into clips, and assign a frame index to each row."""

from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from increhar.errors import IncreharError, Parameter
from increhar.readers.frame_numbering import (
    compute_frame_indices,
    count_runs,
    estimate_fps_from_timestamps,
    fill_missing_timestamps,
    has_recurring_value,
    is_wall_clock,
    parse_clock_values,
    rank_by_first_occurrence,
)
from increhar.readers.options import ReadConfig
from increhar.readers.parsing import build_clip, infer_frame_indices_from_names
from increhar.readers.tables.columns import IMAGE_FILE_PATTERN, JointColumns
from increhar.readers.track_assignment import assign_tracks
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import MAX_FRAMES, MIN_CONFIDENCE, Clip
from increhar.skeleton.hands import (
    HAND_JOINT_COUNT,
    LEFT_HAND,
    ONE_HAND_LAYOUT,
    RIGHT_HAND,
    TWO_HANDS_LAYOUT,
    assign_hand_sides,
)
from increhar.skeleton.tracker import PoseDetections

_MAX_SAME_POSE_DISTANCE = 0.1  # body sizes
_MAX_COMPARED_ROWS = 1000  # enough to estimate a median distance
_MIN_TAKE_ROWS = 4
_CLIP_KEY_ROLES = ("label", "subject", "session", "trial", "take")


class ClipSplitter:
    """Splits a table into one clip per run of rows with the same label, subject, session, trial and take.

    A row here is one detected body. The split uses only the metadata columns, so it precedes reading the joints.

    Args:
        path: The table's file.
        line_numbers: The line of each row in that file, (rows,).
        cells_by_role: The text of each metadata column, one cell per row. Roles are reassigned in place.
        config: Whether rows are stills, and which people to keep. Without `config.format`, rows that look like
            unrelated stills are an error.
    """

    def __init__(
        self,
        path: Path,
        line_numbers: NDArray[np.int32],
        cells_by_role: dict[str, list[str]],
        config: ReadConfig,
    ):
        self._path = path
        self._line_numbers = line_numbers
        self._cells = cells_by_role
        self._config = config
        self._empty_column = [""] * len(line_numbers)
        self._runs = [slice(0, len(line_numbers))]
        if not config.stills:
            self._runs = self._split_rows()
        for rows in self._runs:
            if (frame_count := self._estimate_frame_count(rows)) > MAX_FRAMES:
                raise IncreharError(
                    f"{path} has {frame_count:,} frames, and the limit is {MAX_FRAMES:,}. Split it into clips."
                )

    def build_clips(self, bodies: Floats, joints: JointColumns, format: str) -> list[Clip]:
        """Build the clips from `bodies`, (rows, joints, coordinates + confidence), and tag them with `format`."""
        if self._config.stills:
            return self._build_stills(bodies, joints, format)
        return [
            self._attach_metadata(self._build_clip(rows, bodies[rows], joints, format), rows.start)
            for rows in self._runs
        ]

    def _get_column(self, role: str) -> list[str]:
        return self._cells.get(role, self._empty_column)

    def _estimate_frame_count(self, rows: slice) -> int:
        """Return the number of stills in `rows`, or the approximate number of frames."""
        if self._config.stills:
            return rows.stop
        if clock_cells := self._cells.get("frame") or self._cells.get("time"):
            return len({*clock_cells[rows]})
        people, hands = ({*self._get_column(role)[rows]} for role in ("person", "hand"))
        return (rows.stop - rows.start) // (len(people) * len(hands))

    def _split_rows(self) -> list[slice]:
        """Return the rows of each clip, and select the clock: the column that orders the frames."""
        cells = self._cells
        row_count = len(self._line_numbers)
        if takes := cells.get("take"):  # A column such as `file` or `sample` may identify frames instead of takes.
            frame_count = count_runs(cells["frame"]) if "frame" in cells else row_count // _MIN_TAKE_ROWS + 1
            if IMAGE_FILE_PATTERN.search(takes[0]) or count_runs(takes) >= frame_count:
                del cells["take"]
                if "time" not in cells:
                    cells.setdefault("frame", takes)
        subjects = cells.get("subject", [])
        if has_recurring_value(subjects) and count_runs(subjects) * _MIN_TAKE_ROWS > row_count:
            cells.setdefault("person", cells.pop("subject"))  # Interleaved subjects are people in the same frames.
        if self._config.all_people:  # An untrimmed recording is not split where its label changes.
            cells.pop("label", None)
        self._clock_role = next((role for role in ("frame", "time", "row") if role in cells), "frame")
        self._timestamps = parse_clock_values(cells.get("time", []))
        is_timed = self._clock_role == "time"
        self._clock_values = self._timestamps if is_timed else parse_clock_values(cells.get(self._clock_role, []))
        keys = zip(self._empty_column, *(cells[role] for role in _CLIP_KEY_ROLES if role in cells), strict=True)
        bounds = np.cumsum([0, *(len([*rows]) for _, rows in groupby(keys))]).tolist()
        if self._timestamps is not None:
            for start, end in pairwise(bounds):
                fill_missing_timestamps(self._timestamps[start:end])
        starts = [start + row for start, end in pairwise(bounds) for row in self._find_take_starts(slice(start, end))]
        runs = [slice(*pair) for pair in pairwise([*starts, row_count])]
        if runs[1:] and (single_rows := [rows.start for rows in runs if rows.stop - rows.start == 1]):
            key_text = ", ".join(
                repr(cells[role][single_rows[0]][:40]) for role in (*_CLIP_KEY_ROLES, self._clock_role) if role in cells
            )
            raise IncreharError(
                f"{self._path}, line {self._line_numbers[single_rows[0]]}, differs from the adjacent rows in label or "
                f"take ({key_text}), and a clip needs at least 2 rows. If each row is a separate pose, pass "
                f"{Parameter('stills', True)}; otherwise correct or remove the row."
            )
        return runs

    def _find_take_starts(self, rows: slice) -> list[int]:
        """Return 0 and the offsets in `rows` at which a person's frame number or timestamp resets."""
        clock_cells = self._get_column(self._clock_role)[rows]
        people = self._get_column("person")[rows]
        if self._clock_role not in self._cells:
            return [0]
        values = (
            infer_frame_indices_from_names(clock_cells, self._config)
            if self._clock_values is None
            else self._clock_values[rows].tolist()
        )
        if values == sorted(values):
            return [0]
        has_repeats = has_recurring_value(sorted(zip(people, clock_cells, strict=True), key=lambda pair: pair[0]))
        starts = [0]
        previous_by_person = dict[str, float]()
        for row, (person, value) in enumerate(zip(people, values, strict=True)):
            start = values[starts[-1]]
            previous = previous_by_person.get(person, value)
            # Timestamps rarely repeat exactly, so a reset is a decrease by more than half of the elapsed time.
            if (has_repeats and value < previous) or (
                self._clock_role == "time" and start < previous > 2 * value - start
            ):
                starts = [*starts, row]
                previous_by_person = {}
            previous_by_person[person] = value
        return starts

    def _attach_metadata(self, clip: Clip, row: int) -> Clip:
        return replace(
            clip, label=self._get_column("label")[row] or None, subject=self._get_column("subject")[row] or None
        )

    def _build_stills(self, bodies: Floats, joints: JointColumns, format: str) -> list[Clip]:
        """Build one still per row, merging the two hands of one frame or image."""
        layout = joints.layout
        first_rows = list(range(len(bodies)))
        has_frames = self._cells.keys() & {"frame", "time"} or IMAGE_FILE_PATTERN.search(self._get_column("take")[0])
        if layout == ONE_HAND_LAYOUT and "hand" in self._cells and has_frames:
            keys = [
                *zip(*(self._get_column(role) for role in (*_CLIP_KEY_ROLES, "frame", "time", "person")), strict=True)
            ]
            first_rows = _find_frame_starts(self._cells["hand"], [key != next_key for key, next_key in pairwise(keys)])
        if joints.has_unordered_hands or len({*first_rows}) < len(first_rows):
            bodies, first_rows = _merge_hands(
                bodies, first_rows, _parse_hand_sides(joints, self._get_column("hand")), stills=True
            )
            layout = TWO_HANDS_LAYOUT
        all_stills = build_clip(bodies[None], layout, format, self._path, up=None)
        lines = self._line_numbers.tolist()
        names = [f"{lines[row]}-{row}" if row and lines[row] == lines[row - 1] else lines[row] for row in first_rows]
        return [
            self._attach_metadata(all_stills.slice_frames(index, index + 1, f"{self._path}#{names[index]}"), row)
            for index, row in enumerate(first_rows)
        ]

    def _build_clip(self, rows: slice, bodies: Floats, joints: JointColumns, format: str) -> Clip:
        source = f"{self._path}#{self._line_numbers[rows.start]}" if self._runs[1:] else self._path
        layout = joints.layout
        people = self._get_column("person")[rows]
        sides = self._get_column("hand")[rows]
        is_hands_only = layout in (ONE_HAND_LAYOUT, TWO_HANDS_LAYOUT) and len(set(people)) == 1
        frames, fps = self._assign_frames(rows, bodies, sides if is_hands_only else people, is_hands_only)
        first_frames = dict(zip(people[::-1], frames[::-1], strict=True))
        if (
            len(first_frames) > 2
            and len(set(first_frames.values())) == 1
            and not (self._config.all_people or has_recurring_value(people))
        ):
            raise IncreharError(
                f"{self._path} lists {len(first_frames)} people one after another, all starting at the same frame. "
                "If they are separate clips, rename their column to subject. If they are in one clip, sort by frame."
            )
        if (
            self._config.format is None
            and IMAGE_FILE_PATTERN.search(self._get_column("frame")[rows.start])
            and len(set(frames)) == len(frames)
        ):
            # In a movement, nearby frames are more similar than distant ones. Lag 2 covers two interleaved people.
            order = np.argsort(frames)
            *near_distances, far_distance = (
                _compute_pose_distance(bodies, order[:-lag], order[lag:]) for lag in (1, 2, len(order) // 2 + 1)
            )
            if min(near_distances) > max(_MAX_SAME_POSE_DISTANCE, 2 * far_distance / 3):
                raise IncreharError(
                    f"{self._path} lists images whose poses are not a continuous movement. If each is a separate "
                    f"pose, pass {Parameter('stills', True)}; if they are frames, pass {Parameter('format', format)}."
                )
        if is_hands_only and (layout == TWO_HANDS_LAYOUT or any(sides) or len(set(frames)) < len(frames)):
            bodies, frames = _merge_hands(bodies, frames, _parse_hand_sides(joints, sides), stills=False)
            layout = TWO_HANDS_LAYOUT
        has_person_ids = all(people) and len({*zip(people, frames, strict=False)}) == len(people) == len(frames)
        person_ids = people if has_person_ids else None
        tracks = assign_tracks(bodies, frames, max(frames) + 1, source, self._config, person_ids)
        return replace(build_clip(tracks, layout, format, source, fps=fps, up=None), has_person_ids=has_person_ids)

    def _assign_frames(
        self, rows: slice, bodies: Floats, body_ids: list[str], is_hands_only: bool
    ) -> tuple[list[int], float | None]:
        """Return each row's frame index, and the fps if known. `body_ids` are person IDs or hand sides."""
        timestamps = None if self._timestamps is None else self._timestamps[rows]
        offsets = list(range(len(bodies)))
        if self._clock_role == "frame" and "frame" in self._cells:
            frames = self._convert_clock_to_frames(rows, offsets)[0]
            # Wall-clock timestamps may measure the pose estimator's speed instead of the video's frame rate.
            if timestamps is None or is_wall_clock(timestamps, max(frames) - min(frames)):
                return frames, None
            return frames, estimate_fps_from_timestamps(frames, timestamps)
        is_boundary = None
        # The detected side of a single hand is unstable, so a change of side does not imply the same frame.
        if is_hands_only and timestamps is not None and len(intervals := np.diff(timestamps)):
            is_boundary = (intervals > np.quantile(intervals, 0.9) / 10).tolist()
        first_rows = _find_frame_starts(body_ids, is_boundary) if has_recurring_value(body_ids) else offsets
        sequential_frames = rank_by_first_occurrence(first_rows)
        if self._clock_role != "time":
            return sequential_frames, None
        frames, fps = self._convert_clock_to_frames(rows, first_rows)
        tied_rows = np.flatnonzero(np.diff(frames) == 0)
        if len(tied_rows) and (
            _compute_pose_distance(bodies, tied_rows, tied_rows + 1) < _MAX_SAME_POSE_DISTANCE
            if first_rows == offsets
            else len({*frames}) <= sequential_frames[-1]
        ):
            # The timestamp resolution is too low to separate the frames.
            fps = None if timestamps is None else estimate_fps_from_timestamps(sequential_frames, timestamps)
            return sequential_frames, fps
        return frames, fps

    def _convert_clock_to_frames(self, rows: slice, offsets: list[int]) -> tuple[list[int], float | None]:
        if self._clock_values is None:
            names = [self._cells[self._clock_role][rows.start + offset] for offset in offsets]
            return infer_frame_indices_from_names(names, self._config), None
        return compute_frame_indices(
            self._clock_values[rows][offsets], self._config.all_people, self._clock_role == "time"
        )


def _find_frame_starts(body_ids: list[str], is_boundary: list[bool] | None) -> list[int]:
    """Return, for each row of interleaved bodies, the first row of its frame.

    A frame ends before an ID repeats, or after a row for which `is_boundary` is true.
    """
    first_rows = [0]
    for row in range(1, len(body_ids)):
        is_new_frame = (is_boundary and is_boundary[row - 1]) or body_ids[row] in body_ids[first_rows[-1] : row]
        first_rows.append(row if is_new_frame else first_rows[-1])
    return first_rows


def _parse_hand_sides(joints: JointColumns, cells: list[str]) -> list[int]:
    """Return `LEFT_HAND`, `RIGHT_HAND` or 0 (unknown) for each hand in the rows of `cells`."""
    if joints.layout == ONE_HAND_LAYOUT:
        return [{"l": LEFT_HAND, "r": RIGHT_HAND}.get(cell[:1].casefold(), 0) for cell in cells]
    return ([0, 0] if joints.has_unordered_hands else [LEFT_HAND, RIGHT_HAND]) * len(cells)


def _compute_pose_distance(bodies: Floats, rows: NDArray[np.intp], other_rows: NDArray[np.intp]) -> float:
    """Return the median over pairs of `rows` and `other_rows` of the mean joint distance, in body sizes."""
    poses, other_poses = (
        PoseDetections.from_points(bodies[indices, :, :2], bodies[indices, :, -1])
        for indices in (rows[:_MAX_COMPARED_ROWS], other_rows[:_MAX_COMPARED_ROWS])
    )
    mask = poses.tracked_mask & other_poses.tracked_mask
    distances = (np.linalg.norm(poses.points - other_poses.points, axis=-1) * mask).sum(1) / mask.sum(1) / poses.sizes
    return float(np.median(distances[mask.any(1)])) if mask.any() else 0.0


def _merge_hands(bodies: Floats, frames: list[int], sides: list[int], stills: bool) -> tuple[Floats, list[int]]:
    """Merge rows of one or two hands into one `hands42` body per frame. Return the bodies and their frames."""
    points = np.where(bodies[..., -1:] < MIN_CONFIDENCE, np.float32(0), bodies[..., :-1])
    hands = points.reshape(len(sides), HAND_JOINT_COUNT, -1)
    unique_frames, frame_indices = np.unique(frames, return_inverse=True)
    pairs = np.zeros((len(unique_frames), 2, *hands.shape[1:]), np.float32)
    pair_sides = np.zeros((len(unique_frames), 2))
    hand_counts = [0] * len(unique_frames)
    frame_indices = frame_indices.repeat(len(hands) // len(bodies))
    for row in np.flatnonzero(np.ptp(np.nan_to_num(hands[..., 0]), 1)).tolist():
        if (slot := hand_counts[frame := frame_indices[row]]) < 2:
            pairs[frame, slot] = hands[row]
            pair_sides[frame, slot] = sides[row]
            hand_counts[frame] = slot + 1
    merged = assign_hand_sides(pairs, pair_sides, stills)
    return np.pad(merged, ((0, 0), (0, 0), (0, 1)), constant_values=1), unique_frames.tolist()
