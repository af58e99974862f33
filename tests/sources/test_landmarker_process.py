import os
import signal

import numpy as np
import pytest
from PIL import Image

from increhar import IncreharError, pose_estimator
from increhar.readers.formats.video import read_image
from increhar.sources import landmarker_process
from increhar.sources.pose_estimation import PoseEstimationOptions
from increhar.sources.video_capture import open_capture

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def image(pushup_video_path):
    with open_capture(pushup_video_path) as video:
        return next(video.images)[1]


def estimate_points(image, layout="mediapipe33"):
    with pose_estimator(layout) as estimate_pose:
        clip = estimate_pose(image, 0)
    return clip.points if clip.tracked_mask.any() else None


def test_rgba_grey_strided_and_oversized_images_give_the_pose_of_the_rgb_image(image, tmp_path, capfd):
    expected = estimate_points(image)
    picture = Image.fromarray(image)
    grey = np.asarray(picture.convert("L"))
    for variant in (picture.convert("RGBA"), np.asfortranarray(image)):
        np.testing.assert_array_equal(estimate_points(variant), expected)
    Image.fromarray(grey.astype(np.uint16) << 8).save(tmp_path / "16-bit.png")
    for points in (
        estimate_points(grey),
        read_image(tmp_path / "16-bit.png", PoseEstimationOptions()).points,
        estimate_points(image.repeat(7, 0).repeat(7, 1)) / 7,
    ):
        assert np.median(np.abs(points - expected)) < 5
    assert capfd.readouterr() == ("", "")


@pytest.mark.usefixtures("pushup_video_path")
@pytest.mark.parametrize("layout", ["mediapipe33", "mediapipe-hands", "hands42"])
def test_images_of_extreme_shapes_contain_nobody(layout):
    with pose_estimator(layout) as estimate_pose:
        for seconds, shape in enumerate([(1, 32767), (32767, 1), (1, 1), (200, 40000)]):
            assert not estimate_pose(np.zeros((*shape, 3), np.uint8), seconds).tracked_mask.any()


def test_an_invalid_image_or_time_is_an_error_that_leaves_the_estimator_usable(image):
    with pose_estimator() as estimate_pose:
        for invalid_image in (image / 255, image[:0], image[None], image[0, 0], None):
            with pytest.raises(IncreharError, match="The image has shape"):
                estimate_pose(invalid_image, 0)
        estimate_pose(image, 1)
        with pytest.raises(IncreharError, match="timestamp"):
            estimate_pose(image, 0)
        assert estimate_pose(image, 2).tracked_mask.any()


def test_a_crash_is_an_error_and_the_next_estimator_gets_a_new_worker(image):
    with landmarker_process.acquire_landmarker_process() as process:
        worker_id = process._process.pid
    with pose_estimator() as estimate_pose:  # reuses the idle worker
        os.kill(worker_id, signal.SIGKILL)
        with pytest.raises(IncreharError, match="exited with status -9"):
            estimate_pose(image, 0)
    assert estimate_points(image) is not None


def test_a_missing_system_library_is_named(image, tmp_path, monkeypatch):
    message = "libEGL.so.1: cannot open shared object file: No such file or directory"
    (tmp_path / "mediapipe.py").write_text(f"raise OSError({message!r})")
    monkeypatch.syspath_prepend(tmp_path)
    landmarker_process.kill_idle_processes()
    with pytest.raises(IncreharError, match=r"system library libEGL\.so\.1.*apt-get install libegl1"):
        estimate_points(image)
