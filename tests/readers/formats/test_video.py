import struct
import sys

import numpy as np
import pytest
from PIL import Image

from increhar import IncreharError, Recognizer, read_clips
from increhar.readers.formats import video
from increhar.sources.landmarker_process import LandmarkerProcess
from increhar.sources.pose_estimation import PoseEstimationOptions
from increhar.sources.video_capture import open_capture
from tests.skeleton.test_hands import TWO_HAND_POINTS, get_tracked_points, make_hand_detections
from tests.support import CLIP_ONLY_RECIPE, create_tiny_model, read_directory_contents, require_format_sample

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def video_clip(pushup_video_path):
    return read_clips(pushup_video_path)[0]


@pytest.mark.parametrize(("sample", "tolerance"), [("mediapipe-json/pushup", 0.01), ("movenet-json/pushup", 0.04)])
def test_video_and_json_exports_give_the_same_pose(video_clip, sample, tolerance):
    assert (video_clip.points.shape, video_clip.format) == ((1, 61, 33, 2), "video")
    video_points = read_clips(video_clip, "coco17")[0].to_network_input()[0]
    json_points = read_clips(require_format_sample(sample), "coco17")[0].to_network_input()[0]
    is_tracked = np.isfinite(video_points + json_points).all(-1)
    for axis in range(2):
        x = json_points[is_tracked, axis]
        y = video_points[is_tracked, axis]
        assert np.median(np.abs(np.polyval(np.polyfit(x, y, 1), x) - y)) < tolerance * np.ptp(
            video_points[is_tracked, 0]
        )


def test_frame_size_converts_json_fractions_to_video_pixels(video_clip):
    (json_clip,) = read_clips(require_format_sample("mediapipe-json/pushup"), frame_size=(640, 360))
    assert np.median(np.abs(json_clip.points - video_clip.points)) < 5


def test_rotation_metadata_is_applied(pushup_video_path, video_clip, tmp_path):
    content = bytearray(pushup_video_path.read_bytes())
    matrix_offset = content.index(b"tkhd") + 44
    content[matrix_offset : matrix_offset + 20] = struct.pack(
        ">5i", 0, 1 << 16, 0, -1 << 16, 0
    )  # a quarter turn clockwise
    (tmp_path / "a.MOV").write_bytes(content)
    x, y = video_clip.points[0, :, 11].T
    assert np.median(np.abs(read_clips(tmp_path)[0].points[0, :, 11] - np.stack([360 - y, x], 1))) < 15


def test_video_is_read_in_the_model_layout_and_cached_only_when_taught(
    pushup_video_path, video_clip, tmp_path, monkeypatch
):
    pose = np.pad(video_clip.points[0], ((0, 0), (0, 42), (0, 0)))
    data = {"push-up": [pose, pose[::2]], "pull-up": [pose[..., ::-1], pose[::2, :, ::-1]]}
    model = create_tiny_model(tmp_path, data, recipe=CLIP_ONLY_RECIPE, layout="mediapipe-hands")
    original_contents = read_directory_contents(tmp_path)
    (prediction,) = model.predict(pushup_video_path)
    assert prediction.label == "push-up"
    model.add_clips("push-up", pushup_video_path, dry_run=True)
    assert read_directory_contents(tmp_path) == original_contents
    model.add_clips("push-up", pushup_video_path)
    (cache_path,) = tmp_path.glob("cache/poses/*")
    assert read_clips(cache_path)[0].tracked_mask[..., 33:].any()
    monkeypatch.setattr(video, "_extract_single_person", None)
    assert Recognizer.open(tmp_path, 1, device="cpu").predict(pushup_video_path) == [prediction]
    model.gc()
    assert not cache_path.exists()


def test_truncated_video_and_invalid_model_file_are_named_in_errors(pushup_video_path, tmp_path):
    (tmp_path / "a.mp4").write_bytes(pushup_video_path.read_bytes()[:30])
    with pytest.raises(IncreharError, match=r"a\.mp4 is truncated"):
        read_clips(tmp_path)
    with pytest.raises(IncreharError, match=r"not a model .*pose_landmarker_full\.task"):
        read_clips(pushup_video_path, pose_model=tmp_path / "a.mp4")


def test_missing_video_extra_error_has_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mediapipe", None)
    (tmp_path / "a.webm").write_bytes(b"")
    with pytest.raises(IncreharError, match=r'pip install "\.\[video\]"'):
        read_clips(tmp_path)


def test_video_with_far_fewer_frames_than_declared_is_rejected(pushup_video_path, tmp_path):
    cv2 = pytest.importorskip("cv2")
    writer = cv2.VideoWriter(str(path := tmp_path / "a.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 30, (64, 64))
    for image in np.random.default_rng(0).integers(0, 255, (90, 64, 64, 3), np.uint8):
        writer.write(image)
    writer.release()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 8])
    with pytest.raises(IncreharError, match=r"truncated after \d+ of 90 frames"):
        read_clips(path)


def test_picture_is_one_frame_with_exif_orientation_applied(pushup_video_path, video_clip, tmp_path):
    with open_capture(pushup_video_path) as capture:
        picture = Image.fromarray(next(capture.images)[1]).rotate(90, expand=True)
    exif = Image.Exif()
    exif[0x0112] = 6  # orientation: rotate 90 degrees clockwise
    picture.save(tmp_path / "a.jpg", exif=exif, quality=95)
    clip = video.read_image(tmp_path / "a.jpg", PoseEstimationOptions())
    assert (clip.points.shape, clip.format) == ((1, 1, 33, 2), "picture")
    assert np.median(np.abs(clip.points - video_clip.points[:, :1])) < 5


def test_truncated_or_oversized_picture_is_rejected(tmp_path, monkeypatch):
    pytest.importorskip("mediapipe")
    Image.effect_noise((64, 64), 50).save(path := tmp_path / "a.png")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(IncreharError, match=r"a\.png is truncated"):
        video.read_image(path, PoseEstimationOptions())
    monkeypatch.setattr(video, "MAX_PIXELS", 4000)
    with pytest.raises(IncreharError, match="more than 4,000 pixels"):
        video.read_image(path, PoseEstimationOptions())


def test_hands_only_video_gives_pixel_coordinates_by_side(tmp_path, monkeypatch):
    cv2 = pytest.importorskip("cv2")
    pytest.importorskip("mediapipe")
    writer = cv2.VideoWriter(str(path := tmp_path / "a.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 30, (64, 32))
    for _ in TWO_HAND_POINTS:
        writer.write(np.zeros((32, 64, 3), np.uint8))
    writer.release()
    with pytest.raises(IncreharError, match=r"hand_landmarker/hand_landmarker/float16/1/hand_landmarker\.task"):
        read_clips(path, "hands42", pose_model=path)
    frames = iter(make_hand_detections())

    call_method = LandmarkerProcess.call_method

    def call_mock_method(process, method_name, *arguments):
        if method_name == "detect_landmarks":
            return {"hand_landmarks": [[(*point, None) for point in hand] for _, hand in next(frames)]}
        return 0 if method_name == "create_task" else call_method(process, method_name, *arguments)

    monkeypatch.setattr(LandmarkerProcess, "call_method", call_mock_method)
    np.testing.assert_allclose(
        get_tracked_points(read_clips(path, "hands42", pose_model=path)[0]), [TWO_HAND_POINTS * (64, 32, 64)]
    )
