"""Read clips from videos and pictures by estimating their poses with MediaPipe."""

import hashlib
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from increhar.errors import IncreharError
from increhar.readers.formats.numpy_files import read_npz, write_npz
from increhar.readers.options import ReadConfig
from increhar.readers.parsing import build_clip
from increhar.readers.stream_frames import StreamFrame
from increhar.readers.track_assignment import assign_tracks
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import MAX_FRAMES, Clip
from increhar.skeleton.hands import assign_hand_sides
from increhar.sources.dependencies import require_mediapipe
from increhar.sources.pose_estimation import (
    PoseEstimationOptions,
    extract_positioned_joints,
    open_multi_person_estimator,
    open_pose_detector,
)
from increhar.sources.video_capture import CaptureStream, open_capture

MAX_PIXELS = 80_000_000


def read_video(path: Path, options: PoseEstimationOptions) -> Clip:
    """Estimate the poses of one person, or of up to `options.max_people`. Only the former are cached."""
    if options.max_people:
        return _extract_people(path, options)
    return replace(_extract_with_cache(path, options, _extract_single_person), format="video")


def read_image(path: Path, options: PoseEstimationOptions) -> Clip:
    """Return a clip of one frame, which has no tracked joints if no person is detected."""
    return replace(_extract_with_cache(path, options, _extract_picture), format="picture")


def build_clip_from_poses(poses: Floats, options: PoseEstimationOptions, source: Path | str, fps: float | None) -> Clip:
    """Build a clip from `poses`, the outputs of `open_pose_detector` stacked along a first axis of frames."""
    # MediaPipe's releases differ in whether handedness refers to the mirror image, so geometry determines the side.
    joints = poses if options.include_body else assign_hand_sides(poses)
    return build_clip(joints[None], options.landmarker.layout_name, "video", source, fps=fps)


@contextmanager
def open_frame_estimator(
    options: PoseEstimationOptions, source: str, fps: float
) -> Iterator[Callable[[Any, int], StreamFrame]]:
    """Yield a function that maps an RGB image of the live `source` and its frame number to a `StreamFrame`."""

    def estimate_single_person(image: Any, number: int) -> StreamFrame:
        clip = build_clip_from_poses(estimator(image, number / fps)[None], options, source, fps)
        return StreamFrame(clip if clip.tracked_mask.any() else None, number, image=image)

    def estimate_people(image: Any, number: int) -> StreamFrame:
        poses = estimator(image, number)
        clip = _build_multi_person_clip(np.stack([*poses.values()])[:, None], options, source, fps) if poses else None
        return StreamFrame(clip, number, [*poses] or None, image)

    estimator: Any
    with open_multi_person_estimator(options, fps) if options.max_people else open_pose_detector(options) as estimator:
        yield estimate_people if options.max_people else estimate_single_person


def _extract_with_cache(
    path: Path, options: PoseEstimationOptions, extract_clip: Callable[[Path, PoseEstimationOptions], Clip]
) -> Clip:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    model_name = options.model_path.name if options.model_path else options.landmarker.model_name
    digest.update(repr((options.landmarker.layout_name, options.world_coordinates, model_name)).encode())
    cache_path = options.cache_directory and options.cache_directory / f"{digest.hexdigest()}.npz"
    if cache_path:
        with suppress(OSError, IncreharError):
            return replace(read_npz(cache_path), source=str(path))
    clip = extract_clip(path, options)
    if cache_path and options.write_cache and clip.tracked_mask.any():
        with suppress(OSError):  # a read-only registry works without the cache
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            write_npz(clip, cache_path)  # need not be atomic: a partial file fails its checksum and is recomputed
    return clip


def _extract_single_person(path: Path, options: PoseEstimationOptions) -> Clip:
    with open_capture(path) as video, open_pose_detector(options) as detector:
        poses_by_frame = {number: detector(image, number / video.fps) for number, image in _iter_images(video, path)}
    poses = np.zeros((max(poses_by_frame) + 1, *poses_by_frame[0].shape), np.float32)
    poses[list(poses_by_frame)] = list(poses_by_frame.values())
    return build_clip_from_poses(poses, options, path, video.fps)


def _extract_people(path: Path, options: PoseEstimationOptions) -> Clip:
    with open_capture(path) as video, open_multi_person_estimator(options, video.fps) as estimator:
        poses_by_frame = {number: estimator(image, number) for number, image in _iter_images(video, path)}
    detections = [
        (pose, number, person_id) for number, poses in poses_by_frame.items() for person_id, pose in poses.items()
    ]
    detections = detections or [(extract_positioned_joints({}, options, (0, 0)), 0, 0)]  # one empty pose
    poses, frames, person_ids = zip(*detections, strict=True)
    people = assign_tracks(poses, frames, max(poses_by_frame) + 1, path, ReadConfig(all_people=True), person_ids)
    return replace(_build_multi_person_clip(people, options, path, video.fps), has_person_ids=True)


def _extract_picture(path: Path, options: PoseEstimationOptions) -> Clip:
    from PIL import Image, ImageOps

    require_mediapipe(path)
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as file,
        ):
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            upright_image = ImageOps.exif_transpose(file) or file
            # Pillow's conversion would clip 16-bit grey to white.
            image = np.asarray(upright_image if file.mode.startswith("I;16") else upright_image.convert("RGB"))
    except Image.DecompressionBombError as error:
        raise IncreharError(f"{path} has more than {MAX_PIXELS:,} pixels. Downscale it.") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise IncreharError(f"{path} is truncated, or is not a picture. Copy it again.") from error
    with open_pose_detector(options, stills=True) as detector:
        return build_clip_from_poses(detector(image, 0)[None], options, path, None)


def _iter_images(video: CaptureStream, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield `video.images`, and raise an error as soon as the video is known to exceed `MAX_FRAMES`."""
    for number, image in video.images:
        if max(number + 1, video.frame_count) > MAX_FRAMES:
            raise IncreharError(f"{path} has more than {MAX_FRAMES:,} frames. Split it into clips.")
        yield number, image


def _build_multi_person_clip(people: Floats, options: PoseEstimationOptions, source: Path | str, fps: float) -> Clip:
    """`people` is (people, frames, joints, columns), with the columns of `extract_positioned_joints`."""
    layout_name = options.landmarker.layout_name
    image_clip = build_clip(people[..., [0, 1, -1]], layout_name, "video", source, fps=fps)
    if not options.world_coordinates:
        return image_clip
    return replace(build_clip(people[..., 2:], layout_name, "video", source, fps=fps), image_clip=image_clip)
