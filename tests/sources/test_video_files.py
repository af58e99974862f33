from fractions import Fraction

import numpy as np
import pytest

from increhar.sources.video_capture import open_capture
from tests.support import write_video

av = pytest.importorskip("av")
pytest.importorskip("mediapipe")

IMAGE = np.zeros((32, 48, 3), np.uint8)
IMAGE[:16, :16] = 200, 60, 30


@pytest.mark.parametrize(
    ("pixel_aspect_ratio", "degrees", "is_mirrored"),
    [(2, 0, False), (2, 90, False), (1, 180, False), (1, -90, False), (1, 0, True), (1, 90, True)],
)
def test_images_are_upright_with_square_pixels(tmp_path, pixel_aspect_ratio, degrees, is_mirrored):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 30, width=48, height=32)
        stream.cctx.sample_aspect_ratio = Fraction(pixel_aspect_ratio)
        stream.set_display_rotation(degrees, hflip=is_mirrored)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(IMAGE, "rgb24")) + stream.encode())
    expected = np.rot90(IMAGE.repeat(pixel_aspect_ratio, 1), degrees // 90)[:, :: -1 if is_mirrored else 1]
    with open_capture(tmp_path / "a.mp4") as video:
        ((_, image),) = video.images
    assert image.shape == expected.shape and np.abs(image.astype(int) - expected).mean() < 5


@pytest.mark.parametrize("fps", [66.667, 30000 / 1001, 0.4, 239.76, np.float32(12.3)])
def test_written_video_is_h264_for_browsers_at_any_rate_and_size(tmp_path, fps):
    path = write_video(tmp_path / "a.mp4", [IMAGE[:31, :47]] * 12 + [IMAGE], fps)
    with av.open(path) as container:
        codec = container.streams.video[0].cctx
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    with open_capture(path) as video:
        numbers, images = zip(*video.images, strict=True)
    assert (numbers, video.fps) == (tuple(range(13)), pytest.approx(fps, rel=1e-4))
    np.testing.assert_allclose(images[0][4, 4], IMAGE[4, 4], atol=6)
