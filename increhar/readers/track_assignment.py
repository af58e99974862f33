"""Assign a file's detections to people: the one or two actors of a clip, or everyone in a recording."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from increhar.errors import IncreharError, NoPersonError
from increhar.readers.options import ReadConfig
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import MAX_FRAMES, MAX_PEOPLE, Clip
from increhar.skeleton.person_selection import has_enough_joints
from increhar.skeleton.tracker import MAX_DETECTIONS, PersonTracker, PoseDetections

# A second person is kept if both their frame count and their size reach this fraction of the first person's.
_MIN_SECOND_PERSON_RATIO = 0.6

_Track = list[int]  # the rows of one person's detections, in frame order


def assign_tracks(
    detections: ArrayLike,
    frames: Sequence[int] | NDArray[np.intp],
    frame_count: int,
    source: Path | str,
    config: ReadConfig,
    person_ids: Sequence[Hashable] | None = None,
    body_joint_count: int | None = None,
) -> Floats:
    """Arrange `detections` as (people, frame_count, joints, coordinates + confidence), with zeros where absent.

    Args:
        detections: (detections, joints, coordinates + confidence).
        frames: The frame index of each detection.
        frame_count: The length of the result.
        source: The file's name in errors.
        config: `stills` and `all_people` select which people are kept.
        person_ids: The person of each detection, if the file has IDs.
        body_joint_count: Match people by this many leading joints; by default by all.
    """
    poses = np.asarray(detections, np.float32)
    frame_indices = np.asarray(frames, np.intp)
    if not len(frame_indices):
        raise NoPersonError(source)
    max_per_frame = np.bincount(frame_indices).max()
    if frame_count > MAX_FRAMES or max_per_frame > MAX_DETECTIONS:
        raise IncreharError(
            f"{source} has {frame_count:,} frames and up to {max_per_frame:,} people in one; "
            f"the limits are {MAX_FRAMES:,} and {MAX_DETECTIONS}. Split it into clips."
        )
    if np.array_equal(frame_indices, np.arange(frame_count)):
        return poses[None]
    tracks = [list(range(len(poses)))]
    if max_per_frame > 1:
        bodies = PoseDetections.from_points(poses[:, :body_joint_count, :-1], poses[:, :body_joint_count, -1])
        tracks = _build_tracks(bodies, frame_indices, person_ids, config) or [[0]]
    people = np.zeros((len(tracks), frame_count, *poses.shape[1:]), np.float32)
    for person, rows in enumerate(tracks):
        people[person, frame_indices[rows]] = poses[rows]
    return people


def merge_clips(clips: Sequence[tuple[int, Clip]], frame_count: int, source: str, config: ReadConfig) -> Clip:
    """Merge (start frame, clip) pairs into one clip of `frame_count` frames, and assign its people to tracks anew."""
    first_clip = clips[0][1]
    if any(clip.points.shape[2:] != first_clip.points.shape[2:] for _, clip in clips):
        raise IncreharError(f"{source} has frames that differ in their joints or coordinates. Record it again.")
    detections = []
    frames = []
    person_indices = []
    for start, clip in clips:
        people, offsets = np.nonzero(clip.tracked_mask.any(2))
        detections.append(np.concatenate([clip.points, clip.tracked_mask[..., None]], -1)[people, offsets])
        frames.append(start + offsets)
        person_indices += people.tolist()
    person_ids = person_indices if len(clips) == 1 and first_clip.has_person_ids else None
    merged = assign_tracks(np.concatenate(detections), np.concatenate(frames), frame_count, source, config, person_ids)
    # Keep absent confidences absent, because a third coordinate may later be recognised as the confidence.
    scores = None if all(clip.confidence is None for _, clip in clips) else merged[..., -1]
    return replace(first_clip, points=merged[..., :-1], confidence=scores, source=source)


def _build_tracks(
    bodies: PoseDetections, frames: NDArray[np.intp], person_ids: Sequence[Hashable] | None, config: ReadConfig
) -> list[_Track]:
    if config.stills:
        return [[int(rows[bodies.weights[rows].argmax()]) for rows in _group_detections_by_frame(bodies, frames)]]
    if config.all_people and person_ids is None:
        return _assign_detection_slots(bodies, frames)
    if person_ids is None:
        tracks = _link_tracks_by_position(bodies, frames)
    else:
        tracks = _link_tracks_by_id(bodies, frames, person_ids)
    if config.all_people:
        return _assign_track_slots(tracks, frames)
    return _select_prominent_tracks(tracks, bodies.weights)


def _link_tracks_by_position(bodies: PoseDetections, frames: NDArray[np.intp]) -> list[_Track]:
    tracker = PersonTracker()
    tracks: dict[int, _Track] = {}
    for rows in _group_detections_by_frame(bodies, frames):
        person_ids = tracker.assign_person_ids(int(frames[rows[0]]), bodies[rows])
        for row, person_id in zip(rows.tolist(), person_ids, strict=True):
            tracks.setdefault(person_id, []).append(row)
    return list(tracks.values())


def _link_tracks_by_id(
    bodies: PoseDetections, frames: NDArray[np.intp], person_ids: Sequence[Hashable]
) -> list[_Track]:
    """Pose tools assign a new ID after they lose a person, so an ID that starts where another ended continues it."""
    rows_by_id: dict[Hashable, _Track] = {}
    for row in np.argsort(frames, kind="stable").tolist():
        if has_enough_joints(bodies.tracked_mask[row]):
            rows_by_id.setdefault(person_ids[row], []).append(row)
    endpoints = np.array(sorted({row for rows in rows_by_id.values() for row in (rows[0], rows[-1])}), np.intp)
    person_by_endpoint = {
        int(endpoints[row]): person
        for person, rows in enumerate(_link_tracks_by_position(bodies[endpoints], frames[endpoints]))
        for row in rows
    }
    tracks: list[_Track] = []
    track_by_person: dict[int | None, _Track] = {}
    for rows in rows_by_id.values():
        track = track_by_person.get(person_by_endpoint.get(rows[0], -1), [])
        if not track or frames[track[-1]] >= frames[rows[0]]:
            tracks.append(track := [])
        track += rows
        track_by_person[person_by_endpoint.get(rows[-1])] = track
    return tracks


def _assign_track_slots(tracks: list[_Track], frames: NDArray[np.intp]) -> list[_Track]:
    """Give each track a slot on the people axis. Beyond `MAX_PEOPLE`, reuse the slot that has been free longest."""
    slots = tracks[:MAX_PEOPLE]
    for rows in tracks[MAX_PEOPLE:]:
        oldest_slot = min(slots, key=lambda slot: frames[slot[-1]])
        if frames[oldest_slot[-1]] < frames[rows[0]]:
            oldest_slot += rows
    return slots


def _select_prominent_tracks(tracks: list[_Track], weights: NDArray[np.float64]) -> list[_Track]:
    """Return the track with the largest total weight, and at most one other of comparable length and weight."""
    main_track, *other_tracks = sorted(tracks, key=lambda rows: -weights[rows].sum()) or [[0]]
    min_weight = _MIN_SECOND_PERSON_RATIO * weights[main_track].mean()
    min_length = _MIN_SECOND_PERSON_RATIO * len(main_track)
    candidates = [rows for rows in other_tracks if len(rows) >= min_length and weights[rows].mean() >= min_weight]
    return [main_track, *candidates[:1]]


def _assign_detection_slots(bodies: PoseDetections, frames: NDArray[np.intp]) -> list[_Track]:
    """Put the `MAX_PEOPLE` largest detections of each frame into slots in file order, without tracking."""
    slots: dict[int, _Track] = {}
    for rows in _group_detections_by_frame(bodies, frames):
        for slot, row in enumerate(np.sort(rows[np.argsort(-bodies.weights[rows])[:MAX_PEOPLE]]).tolist()):
            slots.setdefault(slot, []).append(row)
    return list(slots.values())


def _group_detections_by_frame(bodies: PoseDetections, frames: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    order = np.argsort(frames, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(frames[order])) + 1):
        if len(distinct_rows := rows[bodies[rows].find_distinct_indices()]):
            yield distinct_rows
