"""Track each person and each pair, and buffer their recent frames."""

from collections.abc import Sequence

import numpy as np

from increhar.backends.tracks import PersonId, TrackBuffer, compute_track_timeout_frames
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import Clip
from increhar.skeleton.hands import ONE_HAND_LAYOUT, TWO_HANDS_LAYOUT, HandTracker, swap_hands
from increhar.skeleton.person_selection import has_enough_joints
from increhar.skeleton.tracker import MAX_HAND_DISPLACEMENT, TRACK_TIMEOUT_SECONDS, PersonTracker, PoseDetections

_NAN = np.float32("nan")


class StreamTracker:
    """Assigns detections to tracks, and appends each new track to `new_tracks`.

    With `include_pairs`, two people who are mutual nearest neighbours also get a joint track.
    """

    def __init__(self, fps: float) -> None:
        self.include_pairs = False
        self.new_tracks = list[TrackBuffer]()
        self.active_tracks: dict[tuple[PersonId, ...], TrackBuffer] = {}
        # The last (frame, pose, confidence) of a single person that `_tracker` has not received.
        self._pending_detection: tuple[int, Floats, Floats] | None = None
        self._tracker = PersonTracker()
        self._hand_tracker = HandTracker()
        self.set_fps(fps)

    def set_fps(self, fps: float) -> None:
        """Convert the timeouts to frames at `fps`."""
        self._timeout_frames = compute_track_timeout_frames(fps)
        self._tracker.timeout_frames = max(self._timeout_frames, round(TRACK_TIMEOUT_SECONDS * fps))

    def add_frames(self, first_frame: int, clip: Clip | None, ids: Sequence[PersonId] | None = None) -> None:
        """Add the frames of `clip`, starting at the stream's frame `first_frame`. None adds one empty frame.

        `ids` are the ids of the clip's people. Without them or `clip.has_person_ids`, the order of the people may
        change between frames.
        """
        if clip is None:
            self._end_timed_out_tracks(first_frame + 1)
            return
        ids = ids or (range(clip.person_count) if clip.has_person_ids and clip.person_count > 1 else None)
        poses = (
            clip.to_upright_points().copy()
            if clip.is_fully_tracked
            else np.where(clip.tracked_mask[..., None], clip.to_upright_points(), _NAN)
        )
        poses = poses.swapaxes(0, 1)
        if clip.layout == ONE_HAND_LAYOUT:
            self._tracker.max_displacement = MAX_HAND_DISPLACEMENT
        elif clip.layout == TWO_HANDS_LAYOUT and clip.person_count == 1 and not ids:
            poses[:, 0] = swap_hands(poses[:, 0], self._hand_tracker.find_swapped_frames(first_frame, poses[:, 0]))
        confidence = np.ones(poses.shape[:3], np.float32) if clip.confidence is None else clip.confidence.swapaxes(0, 1)
        if clip.person_count > 1 or ids:
            for row in range(clip.frame_count):
                self._assign_detections(first_frame + row, poses[row], confidence[row], ids)
        elif clip.is_fully_tracked:
            self._add_single_person_frames(list(range(first_frame, first_frame + clip.frame_count)), poses, confidence)
        elif len(rows := np.flatnonzero(has_enough_joints(clip.tracked_mask[0]))):
            for run in (
                np.split(rows, np.flatnonzero(np.diff(rows) > self._timeout_frames) + 1) if len(rows) > 1 else [rows]
            ):
                self._add_single_person_frames((first_frame + run).tolist(), poses[run], confidence[run])
        self._end_timed_out_tracks(first_frame + clip.frame_count)

    def _add_single_person_frames(self, frames: list[int], poses: Floats, confidence: Floats) -> None:
        """Add one person's frames, which have no long gap. Skip the tracker once theirs is the only active track."""
        for row, frame in enumerate(frames):
            self._end_timed_out_tracks(frame)
            if len(self.active_tracks) == 1 and (track := self.active_tracks.get(self._tracker.person_ids)):
                track.frame_indices += frames[row:]
                track.poses += list(poses[row:])
                self._pending_detection = frames[-1], poses[-1], confidence[-1]
                return
            self._assign_detections(frame, poses[row], confidence[row], None)

    def _assign_detections(self, frame: int, poses: Floats, confidence: Floats, ids: Sequence[PersonId] | None) -> None:
        if self._pending_detection:
            self._tracker.update_last_detection(
                self._pending_detection[0], PoseDetections.from_points(*self._pending_detection[1:])[0]
            )
            self._pending_detection = None
        detections = PoseDetections.from_points(poses, confidence)
        rows = np.flatnonzero(has_enough_joints(detections.tracked_mask)) if ids else detections.find_distinct_indices()
        person_ids = (
            [ids[row] for row in rows]
            if ids
            else self._tracker.assign_person_ids(frame, detections[rows], keep_single_person=True)
        )
        self._end_timed_out_tracks(frame)
        for person_id, row in zip(person_ids, rows, strict=True):
            self._append_pose((person_id,), frame, poses[row : row + 1])
        if self.include_pairs and len(person_ids) > 1:
            self._add_pairs(frame, person_ids, poses[rows], detections.centroids[rows])

    def _append_pose(self, person_ids: tuple[PersonId, ...], frame: int, pose: Floats) -> None:
        if person_ids not in self.active_tracks:
            self.active_tracks[person_ids] = TrackBuffer(person_ids)
            self.new_tracks.append(self.active_tracks[person_ids])
        self.active_tracks[person_ids].frame_indices.append(frame)
        self.active_tracks[person_ids].poses.append(pose)

    def _add_pairs(self, frame: int, person_ids: Sequence[PersonId], poses: Floats, centroids: np.ndarray) -> None:
        nearest = (
            np.linalg.norm(centroids[:, None] - centroids, axis=-1) + np.diag([np.inf] * len(person_ids))
        ).argmin(1)
        order = list(self.active_tracks)
        for index, neighbour in enumerate(nearest.tolist()):
            if nearest[neighbour] == index and order.index((person_ids[index],)) < order.index(
                (person_ids[neighbour],)
            ):
                self._append_pose((person_ids[index], person_ids[neighbour]), frame, poses[[index, neighbour]])

    def _end_timed_out_tracks(self, frame_count: int) -> None:
        for person_ids, track in list(self.active_tracks.items()):
            if frame_count > track.frame_indices[-1] + self._timeout_frames:
                track.timeout_frame = track.frame_indices[-1] + self._timeout_frames + 1
                del self.active_tracks[person_ids]
