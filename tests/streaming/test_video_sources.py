"""Real video through MediaPipe to events and an annotated video."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from increhar import IncreharError, Recognizer
from increhar.readers.formats.video import read_video
from increhar.sources.ip_camera import parse_camera_address
from increhar.sources.pose_estimation import PoseEstimationOptions
from increhar.sources.video_capture import open_capture
from tests.cameras import serve_mock_camera
from tests.support import TINY_RECIPE, create_tiny_model, read_directory_contents, write_video

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def model(pushup_video_path, build_cached_registry):
    path = build_cached_registry("pushup-3d", lambda path: create_pushup_model(path, pushup_video_path))
    return Recognizer.open(path, device="cpu")


def create_pushup_model(path, pushup_video_path):
    """A 3D model, because world coordinates do not reveal a person's position in the image."""
    clip = read_video(pushup_video_path, PoseEstimationOptions(world_coordinates=True))
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.01, (2, 6, *clip.points.shape)).astype(np.float32)
    classes = {
        name: [replace(clip, points=sign * clip.points + sample) for sample in noise[int(sign > 0)]]
        for name, sign in (("pushup", 1), ("upside down", -1))
    }
    return create_tiny_model(path, classes, recipe=replace(TINY_RECIPE, detector_width=96))


def read_video_images(path):
    with open_capture(path) as video:
        return [image for _, image in video.images]


@pytest.mark.parametrize("method_name", ["segment", "watch"])
def test_two_people_in_a_video_get_separate_events_and_skeletons(pushup_video_path, model, tmp_path, method_name):
    images = read_video_images(pushup_video_path)[::2]
    empty_images = [np.full_like(images[0], 170)] * 20
    stacked_images = [np.vstack(pair) for pair in zip(images + empty_images, empty_images + images, strict=True)]
    events = list(
        getattr(model, method_name)(
            write_video(tmp_path / "two.mp4", stacked_images, 15), threshold=0, out=tmp_path / "out.mp4"
        )
    )
    first, second = events
    assert [(event.label, event.person) for event in events] == [("pushup", 0), ("pushup", 1)]
    assert first.start < 20 <= second.start and first.end < 40 < second.end
    drawn = read_video_images(tmp_path / "out.mp4")
    changed = np.abs(drawn[29].astype(int) - stacked_images[29]).max(-1) > 60
    assert len(drawn) == len(stacked_images) and changed.mean() < 0.15
    assert [changed[top + 190 : top + 290, 60:200].mean() > 0.01 for top in (0, 360)] == [True, True]  # on the legs


def test_max_people_does_not_change_the_poses_of_a_single_person(pushup_video_path, tmp_path):
    images = read_video_images(pushup_video_path)[:20]
    path = write_video(tmp_path / "one.mp4", [*images[:10], images[0] * 0, *images[10:]])
    single, multi = (read_video(path, PoseEstimationOptions(max_people=max_people)) for max_people in (None, 6))
    assert single.tracked_mask.any(2).sum() == 20
    np.testing.assert_array_equal(single.points, multi.points)


def test_an_event_is_reported_while_the_camera_is_disconnected_and_the_password_is_redacted(
    pushup_video_path, model, tmp_path, monkeypatch, capfd
):
    monkeypatch.setattr("increhar.sources.frame_buffer._MAX_BACKLOG_SECONDS", 60)
    messages = []
    with serve_mock_camera("rtsp", read_video_images(pushup_video_path)) as url:
        events = model.watch(url, threshold=0, out=tmp_path / "out.mp4", save_clips=tmp_path, notify=messages.append)
        with closing(events):
            event = next(events)
    assert (event.label, event.source) == ("pushup", parse_camera_address(url).redacted_url)
    assert "has disconnected" in messages[0] and len(read_video_images(tmp_path / "out.mp4")) > 61
    files = read_directory_contents(tmp_path)
    assert sorted(path.name for path in files) == ["event-0001.csv", "event-0001.npz", "out.mp4"]
    assert "hunter2" not in str((event, messages, files, capfd.readouterr()))


@pytest.mark.parametrize("method_name", ["segment", "watch"])
def test_the_output_video_never_overwrites_the_input(pushup_video_path, model, tmp_path, method_name):
    path = write_video(tmp_path / "a.mp4", read_video_images(pushup_video_path)[:2])
    (tmp_path / "link.mp4").symlink_to(path)
    before = read_directory_contents(tmp_path)
    with pytest.raises(IncreharError, match="is the recording itself"):
        list(getattr(model, method_name)(tmp_path / "link.mp4", out=path))
    assert read_directory_contents(tmp_path) == before
