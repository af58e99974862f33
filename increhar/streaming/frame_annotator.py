"""Draw skeletons, labels and repeat counts on the image of a frame, or on a blank canvas."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from increhar.backends.tracks import PersonId
from increhar.readers.stream_frames import StreamFrame
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import Clip
from increhar.skeleton.drawing import list_drawable_edges
from increhar.streaming.events import format_timestamp
from increhar.streaming.tracks import StreamTracker

Colour = tuple[int, int, int]
RepeatCounts = Mapping[PersonId, Counter[str]]  # repeat count by person and label

_CANVAS_SIZE = 640, 480
_CANVAS_FILL_FRACTION = 0.75  # of the canvas width and height that the skeletons occupy
_MAX_NAME_LENGTH = 40  # characters of a label or a person id
_TEXT_COLOUR = (0, 0, 0)
_CANVAS_COLOUR = (24, 26, 32)
_TIMESTAMP_COLOUR = (200, 200, 200)
# The Okabe-Ito palette, which is distinguishable with most forms of colour blindness.
_PERSON_COLOURS = ((86, 180, 233), (230, 159, 0), (0, 190, 140), (240, 228, 66), (204, 121, 167), (240, 110, 30))


class FrameAnnotator:
    """Annotates every frame of one stream in order, with the person ids that a `Stream` at `effective_fps` assigns.

    On a blank canvas, the view covers the whole `recording`; without one, it grows to include each new pose.
    """

    def __init__(self, effective_fps: float, fps: float | None, recording: Clip | None = None) -> None:
        self._tracker = StreamTracker(effective_fps)
        self._fps = fps
        self._colours: dict[PersonId, Colour] = {}
        self._image_size: tuple[int, int] | None = None  # (width, height) of the last image
        self._min_corner = np.full(2, np.inf)
        self._max_corner = np.full(2, -np.inf)
        self._has_fixed_bounds = False
        if recording and (recording := recording.image_clip or recording).tracked_mask.any():
            points = _project_to_image(recording.to_upright_points()[recording.tracked_mask], recording)
            self._min_corner, self._max_corner = np.percentile(points, [0.1, 99.9], 0)  # ignore outlier joints
            self._has_fixed_bounds = True

    def set_fps(self, fps: float) -> None:
        """Follow a change of the stream's measured frame rate."""
        self._fps = fps
        self._tracker.set_fps(fps)

    def draw_skeletons(self, frame: StreamFrame) -> tuple[Any, dict[PersonId, Floats]]:
        """Return a new (height, width, 3) RGB image with the skeletons, and each person's (joints, 2) pixels."""
        import cv2

        clip = frame.clip and (frame.clip.image_clip or frame.clip)
        poses = self._track_poses(frame, clip)
        if frame.image is None:
            width, height = self._image_size or _CANVAS_SIZE
            image = np.full((height, width, 3), _CANVAS_COLOUR, np.uint8)
            poses = self._fit_to_canvas(poses)
        else:
            image = frame.image.copy()
            self._image_size = frame.image.shape[1::-1]
        width = max(1, round(2.5 * _compute_drawing_scale(image)))
        for person, pose in poses.items():
            tracked = np.isfinite(pose[:, 0])
            colour = self._get_colour(person)
            joints = np.nan_to_num(pose).clip(-30_000, 30_000).round().astype(np.int32)
            lines = [
                joints[[start, end]]
                for start, end in list_drawable_edges(clip.layout if clip else None)
                if tracked[[start, end]].all()
            ]
            cv2.polylines(image, lines, False, colour, width, cv2.LINE_AA)
            for joint in joints[tracked].tolist():
                cv2.circle(image, joint, width, (255, 255, 255), cv2.FILLED, cv2.LINE_AA)
        return image, poses

    def draw_captions(
        self,
        image: Any,
        frame_index: int,
        poses: Mapping[PersonId, Floats],
        labels: Mapping[PersonId, str],
        counts: RepeatCounts,
    ) -> None:
        """Draw on `image` in place: `labels` above the `poses`, `counts` at the top, and the time at the bottom."""
        for person, pose in poses.items():
            centre_x = float(np.nanmedian(pose[:, 0]))
            top = float(np.nanmin(pose[:, 1]))
            text = (
                f"{format_display_name(person)}: {labels[person]}" if person in labels else format_display_name(person)
            )
            _draw_text_box(image, text, centre_x, top - 42 * _compute_drawing_scale(image), self._get_colour(person))
        top = 0
        for person in [person for person in self._colours if counts.get(person)][-len(_PERSON_COLOURS) :]:
            totals = ", ".join(
                f"{format_display_name(label)} {repeat_count}" for label, repeat_count in counts[person].items()
            )
            top += _draw_text_box(
                image, f"person {format_display_name(person)}: {totals}", 0, top, self._get_colour(person)
            )
        _draw_text_box(
            image,
            format_timestamp(frame_index, frame_index / self._fps if self._fps else None),
            0,
            len(image),
            _TIMESTAMP_COLOUR,
            size=0.4,
        )

    def _track_poses(self, frame: StreamFrame, clip: Clip | None) -> dict[PersonId, Floats]:
        self._tracker.add_frames(frame_index := frame.number or 0, clip, frame.person_ids)
        self._tracker.new_tracks.clear()
        poses = {}
        for track in self._tracker.active_tracks.values():
            track.discard_frames_before(frame_index)
            if clip and track.frame_indices[-1] == frame_index:
                poses[track.person_ids[0]] = _project_to_image(track.poses[-1][0], clip)
        return poses

    def _fit_to_canvas(self, poses: dict[PersonId, Floats]) -> dict[PersonId, Floats]:
        if poses and not self._has_fixed_bounds:
            points = np.concatenate([*poses.values()])
            self._min_corner = np.fmin(self._min_corner, np.nanmin(points, 0))
            self._max_corner = np.fmax(self._max_corner, np.nanmax(points, 0))
        scale = _CANVAS_FILL_FRACTION * np.min(_CANVAS_SIZE / (self._max_corner - self._min_corner).clip(1e-9))
        centre = np.multiply(_CANVAS_SIZE, (0.5, 0.57))  # below the centre, to leave space for labels
        return {
            person: centre + scale * (pose - (self._min_corner + self._max_corner) / 2)
            for person, pose in poses.items()
        }

    def _get_colour(self, person: PersonId) -> Colour:
        return self._colours.setdefault(person, _PERSON_COLOURS[len(self._colours) % len(_PERSON_COLOURS)])


def format_display_name(name: object) -> str:
    """Return a label or person id as one printable line of at most `_MAX_NAME_LENGTH` characters."""
    text = "".join(character if character.isprintable() else "?" for character in str(name))
    return text if len(text) <= _MAX_NAME_LENGTH else f"{text[: _MAX_NAME_LENGTH - 3]}..."


def _project_to_image(points: Floats, clip: Clip) -> Floats:
    """Project y-up `points` to x right and y down. Rotating 3D image axes to y up also flipped x, so undo that."""
    is_x_flipped = clip.dimensions == 3 and clip.up_axis == "-y"
    return points[..., :2] * np.array([-1 if is_x_flipped else 1, -1], np.float32)


def _compute_drawing_scale(image: Any) -> float:
    return max(0.6, np.sqrt(image.shape[0] * image.shape[1] / np.prod(_CANVAS_SIZE)))


def _draw_text_box(image: Any, text: str, centre_x: float, top: float, colour: Colour, size: float = 0.65) -> int:
    """Draw `text` in a filled box, moved and scaled to fit `image`. Return the box height in pixels."""
    import cv2

    font = cv2.FONT_HERSHEY_SIMPLEX
    size = size * _compute_drawing_scale(image)
    padding = round(4 * _compute_drawing_scale(image))
    thickness = max(1, round(size))
    size *= min(1, (image.shape[1] - 2 * padding) / max(1, cv2.getTextSize(text, font, size, thickness)[0][0]))
    width = cv2.getTextSize(text, font, size, thickness)[0][0] + 2 * padding
    (_, ascent), descent = cv2.getTextSize("Ay", font, size, thickness)
    height = ascent + descent + padding
    x = int(max(0, min(centre_x - width / 2, image.shape[1] - width)))
    y = int(max(0, min(top, len(image) - height)))
    cv2.rectangle(image, (x, y), (x + width, y + height), colour, cv2.FILLED)
    cv2.putText(image, text, (x + padding, y + ascent + padding // 2), font, size, _TEXT_COLOUR, thickness, cv2.LINE_AA)
    return height
