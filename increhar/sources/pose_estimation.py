"""Estimate the joints of bodies and hands in images with MediaPipe."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from increhar.errors import IncreharError
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import mask_offscreen_joints
from increhar.skeleton.hands import HAND_JOINT_COUNT
from increhar.sources.landmarker_process import LandmarkerProcess, Landmarks, MediaPipeError, acquire_landmarker_process
from increhar.sources.multi_person import MultiPersonEstimator
from increhar.sources.pose_models import HAND_LANDMARKER, HOLISTIC_LANDMARKER, POSE_LANDMARKER, LandmarkerModel

DEFAULT_MAX_VIDEO_PEOPLE = 6  # the time per frame is proportional to the number of people
_BODY_JOINT_COUNT = 33
_MAX_IMAGE_SIDE = 4096  # in pixels. MediaPipe aborts from 32,767, and its networks take at most 256

# Maps an RGB, RGBA or grey image and its time in seconds to the detected joints.
ImageDetector = Callable[[Any, float], Any]


@dataclass(frozen=True)
class PoseEstimationOptions:
    """The settings of pose estimation.

    Attributes:
        include_hands: Estimate both hands.
        world_coordinates: Estimate the body in 3D metres instead of 2D pixels.
        model_path: A MediaPipe `.task` file; by default the model is downloaded.
        cache_directory: The directory of cached results.
        write_cache: Add new results to `cache_directory`.
        include_body: Estimate the body.
        max_people: The maximum number of people to track by ID. With None, MediaPipe selects the most prominent one.
    """

    include_hands: bool = False
    world_coordinates: bool = False
    model_path: Path | None = None
    cache_directory: Path | None = None
    write_cache: bool = False
    include_body: bool = True
    max_people: int | None = None

    @property
    def landmarker(self) -> LandmarkerModel:
        if not self.include_body:
            return HAND_LANDMARKER
        return HOLISTIC_LANDMARKER if self.include_hands else POSE_LANDMARKER


@contextmanager
def open_pose_detector(options: PoseEstimationOptions, stills: bool = False) -> Iterator[ImageDetector]:
    """Yield a detector of one person. With `stills`, it treats images as independent instead of as a video.

    The detector returns (joints, coordinates + visibility), or (2 hands, 21, 4) without `options.include_body`.
    """
    extract_joints = _extract_body_joints if options.include_body else _extract_hand_joints
    with acquire_landmarker_process() as process:
        yield _create_detector(process, options, stills, extract_joints)


@contextmanager
def open_multi_person_estimator(options: PoseEstimationOptions, fps: float) -> Iterator[MultiPersonEstimator]:
    """Yield an estimator of up to `options.max_people` people. See `extract_positioned_joints` for its columns."""
    with acquire_landmarker_process() as process:
        yield MultiPersonEstimator(
            lambda: _create_detector(process, options, False, extract_positioned_joints),
            options.max_people or 1,
            fps,
        )


def extract_positioned_joints(
    result: Landmarks, options: PoseEstimationOptions, image_shape: tuple[int, ...]
) -> Floats:
    """Convert a MediaPipe `result` to (joints, columns), with x and y in pixels first and the visibility last.

    With `options.world_coordinates`, x, y and z in metres lie between them; those do not locate a person in the image.
    """
    joints = _extract_body_joints(result, options, image_shape)
    if not options.world_coordinates:
        return joints
    pixel_joints = _extract_body_joints(result, replace(options, world_coordinates=False), image_shape)
    return np.hstack([pixel_joints[:, :2], joints])


def _create_detector(
    process: LandmarkerProcess,
    options: PoseEstimationOptions,
    stills: bool,
    extract_joints: Callable[[Landmarks, PoseEstimationOptions, tuple[int, ...]], Floats],
) -> ImageDetector:
    if options.include_body and options.include_hands and options.world_coordinates:
        raise IncreharError("Video gives a body with hands only in 2D, but this model is 3D. Pass 3D skeletons.")
    model = options.landmarker
    model_path = options.model_path or model.ensure_downloaded()
    try:
        task_index = process.call_method("create_task", model.task_name, str(model_path.absolute()), stills)
    except MediaPipeError as error:
        raise IncreharError(
            f"{model_path} is not a model for MediaPipe's {model.task_name}Landmarker. Download {model.download_url}"
        ) from error

    def detect_joints(image: Any, seconds: float) -> Floats:
        pixels = np.asarray(image)
        milliseconds = None if stills else round(1000 * seconds)
        result = process.call_method("detect_landmarks", task_index, _prepare_image(pixels), milliseconds)
        return extract_joints(result, options, pixels.shape)  # landmarks are fractions, so downscaling cancels out

    return detect_joints


def _prepare_image(pixels: Any) -> Any:
    """Convert `pixels` to contiguous 8-bit RGB, with at most `_MAX_IMAGE_SIDE` pixels per side. Alpha is ignored."""
    channels = np.atleast_3d(pixels)
    has_valid_shape = pixels.ndim in (2, 3) and pixels.size > 0 and channels.shape[2] <= 4
    if not (has_valid_shape and pixels.dtype.kind == "u" and pixels.itemsize <= 2):
        raise IncreharError(
            f"The image has shape {pixels.shape} and dtype {pixels.dtype}. "
            "Pass uint8 or uint16 pixels of shape (height, width), (height, width, 3) or (height, width, 4)."
        )
    rgb = channels[..., :3] if channels.shape[2] >= 3 else channels[..., [0, 0, 0]]
    rgb = np.ascontiguousarray(rgb >> 8 if rgb.itemsize == 2 else rgb, np.uint8)
    if max(rgb.shape) <= _MAX_IMAGE_SIDE:
        return rgb
    from PIL import Image

    return np.asarray(Image.fromarray(rgb).reduce(math.ceil(max(rgb.shape) / _MAX_IMAGE_SIDE)))


def _extract_body_joints(result: Landmarks, options: PoseEstimationOptions, image_shape: tuple[int, ...]) -> Floats:
    """Return (joints, coordinates + visibility) in metres or pixels, which do not depend on the aspect ratio."""
    parts = [("pose_world_landmarks" if options.world_coordinates else "pose_landmarks", _BODY_JOINT_COUNT)]
    if options.include_hands:
        parts += [("left_hand_landmarks", HAND_JOINT_COUNT), ("right_hand_landmarks", HAND_JOINT_COUNT)]
    joints: list[tuple[float, ...]] = []
    for attribute, joint_count in parts:
        landmarks = result.get(attribute, [[]])[0]
        has_visibility = joint_count == _BODY_JOINT_COUNT
        part_joints = [(x, y, z, (visibility or 0) if has_visibility else 1) for x, y, z, visibility in landmarks]
        joints += part_joints or [(0, 0, 0, 0)] * joint_count
    values = np.array(joints, np.float32)
    if options.world_coordinates:
        return values
    values[:, 3] = mask_offscreen_joints(values[:, :2], values[:, 3])
    return values[:, [0, 1, 3]] * np.array([image_shape[1], image_shape[0], 1], np.float32)


def _extract_hand_joints(result: Landmarks, options: PoseEstimationOptions, image_shape: tuple[int, ...]) -> Floats:
    """Return (2, 21, 4) in pixels, with z in the scale of x. World landmarks would omit the hand's trajectory."""
    height, width = image_shape[:2]
    hands = np.zeros((2, HAND_JOINT_COUNT, 4), np.float32)
    for hand, landmarks in zip(hands, result.get("hand_landmarks", []), strict=False):
        hand[:] = [(x * width, y * height, z * width, 1) for x, y, z, _ in landmarks]
    return hands
