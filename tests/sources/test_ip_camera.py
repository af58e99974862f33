import os
import shutil
import ssl
import subprocess
import sys
from itertools import groupby

import numpy as np
import pytest

from increhar import IncreharError, read_clips, read_data_set
from increhar.sources import ip_camera
from increhar.sources.ip_camera import parse_camera_address
from tests.cameras import STALL_SENTINEL, serve_mock_camera

DARK_IMAGES = [np.full((48, 64, 3), 20, np.uint8)] * 30
BRIGHT_IMAGES = [np.full((48, 64, 3), 230, np.uint8)] * 30


@pytest.fixture
def cv2(monkeypatch):
    pytest.importorskip("mediapipe")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(ip_camera, "_RETRY_INTERVAL_SECONDS", 0.05)
    return pytest.importorskip("cv2")


@pytest.mark.parametrize(
    ("url", "redacted_url"),
    [
        ("rtsp://admin:hunter2@cam.local:554/Streaming/Channels/101", "rtsp://cam.local:554"),
        ("rtsp://cam/admin/hunter2/live", "rtsp://cam"),
        ("rtsps://cam:7441/hunter2?enableSrtp", "rtsps://cam:7441"),
        (" RTSP://admin:hun@ter2@[::1]:8554", "rtsp://[::1]:8554"),
        ("rtsp:/admin:hunter2@cam/live", "rtsp://cam"),
        ("http://cam/video.cgi?user=admin&pwd=hunter2", "http://cam"),
        ("rtsp://cam/user=admin_password=hunter2_channel=1.sdp", "rtsp://cam"),
        ("rtsp://cam/live/1;pass=hunter2", "rtsp://cam"),
        ("rtsp://admin:12/hunter2@cam/live", "rtsp://..."),
        ("rtsp://admin:hunter2#1@cam/live", "rtsp://..."),
        ("http://cam/video?pwd=a@hunter2", "http://..."),
        ("rtsp://admin:hunter2", "rtsp://..."),
    ],
)
def test_camera_address_redacts_the_password(url, redacted_url):
    address = parse_camera_address(url)
    assert (str(address), "hunter2" in repr(address)) == (redacted_url, False)


@pytest.mark.parametrize("path", ["C:/videos/a.mp4", "clips/http:/a.mp4", "0", "-"])
def test_path_is_not_a_camera_address(path):
    assert parse_camera_address(path) is None


@pytest.mark.parametrize(("scheme", "last_images"), [("http", []), ("rtsp", []), ("rtsp", [STALL_SENTINEL])])
@pytest.mark.integration
def test_camera_reconnects_after_disconnect_or_read_timeout(cv2, monkeypatch, scheme, last_images):
    monkeypatch.setattr(ip_camera, "_READ_TIMEOUT_SECONDS", 2 if last_images else 60)
    numbers = []
    grey_levels = []
    notifications = []
    with (
        serve_mock_camera(scheme, DARK_IMAGES * 2 + last_images, [], BRIGHT_IMAGES) as url,
        ip_camera.open_ip_camera(address := parse_camera_address(url), None, notifications.append) as capture,
    ):
        for number, image in capture.images:
            numbers.append(number)
            grey_levels.append(None if image is None else round(image.mean(), -1))
            if grey_levels[-1] == 230:
                break
    assert [grey for grey, _ in groupby(grey_levels)] == [20, None, 230]
    assert (capture.fps, numbers) == (30, sorted(set(numbers)))
    assert notifications == [f"{address} has disconnected. Retrying until it responds.", f"{address} has reconnected."]


@pytest.mark.integration
def test_rtsp_frames_are_numbered_by_camera_timestamps(cv2):
    with (
        serve_mock_camera("rtsp", DARK_IMAGES + BRIGHT_IMAGES) as url,
        ip_camera.open_ip_camera(parse_camera_address(url), None, print) as capture,
    ):
        assert next(number for number, image in capture.images if image.mean() > 128) == len(DARK_IMAGES)


@pytest.mark.integration
def test_http_file_stream_ends_after_its_last_frame(cv2, tmp_path):
    writer = cv2.VideoWriter(str(path := tmp_path / "a.mkv"), cv2.VideoWriter.fourcc(*"MJPG"), 20, (64, 48))
    for image in DARK_IMAGES:
        writer.write(image)
    writer.release()
    with (
        serve_mock_camera("http", path.read_bytes()) as url,
        ip_camera.open_ip_camera(parse_camera_address(url), None, print) as capture,
    ):
        assert ([number for number, _ in capture.images], capture.fps) == (list(range(30)), 20)


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_tls_camera_needs_a_trusted_certificate_for_its_host(cv2, tmp_path, monkeypatch, scheme):
    def read_first_image(url):
        with ip_camera.open_ip_camera(parse_camera_address(url), None, print) as capture:
            return next(capture.images)[1]

    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=camera -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=tmp_path, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    with serve_mock_camera(scheme, DARK_IMAGES, tls_context=context) as url:
        with pytest.raises(IncreharError, match=r"TLS certificate .*self-signed.*SSL_CERT_FILE") as error:
            read_first_image(url)
        assert "hunter2" not in str(error.value)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        with pytest.raises(IncreharError, match=r"TLS certificate .*Hostname mismatch"):
            read_first_image(url.replace("127.0.0.1", "localhost"))
        with pytest.raises(IncreharError, match="the user and the password"):
            read_first_image(url.replace("%40", ""))
        assert read_first_image(url).mean() == pytest.approx(20, abs=3)


@pytest.mark.integration
def test_wrong_password_is_rejected_and_absent_from_library_logs(cv2, tmp_path):
    log_settings = {"OPENCV_FFMPEG_LOGLEVEL": "56", "OPENCV_LOG_LEVEL": "DEBUG", "OPENCV_VIDEOIO_DEBUG": "1"}
    with serve_mock_camera("rtsp", DARK_IMAGES) as url:
        process = subprocess.run(
            [sys.executable, "-m", "increhar_cli", "record", "--name", "wave", "--out", tmp_path],
            env=os.environ | log_settings | {"INCREHAR_SOURCE": url.replace("%40", "")},
            capture_output=True,
            text=True,
        )
    assert (process.returncode, process.stdout, "hunter2" in process.stderr) == (
        1,
        "",
        False,
    )  # FFmpeg would log to stdout
    assert f"Error: {parse_camera_address(url)} gives no video" in process.stderr


URL = "rtsp://admin:hunter2@127.0.0.1:1/live"  # never connected to


@pytest.mark.parametrize(
    "arguments",
    [
        [URL],
        ["watch", "0", URL],
        ["watch", "--registry", URL, "a.mp4"],
        ["inspect", URL],
        ["inspect", "a.npy", f"--layout={URL}"],
        ["record", "--name", "a", "--out", "b", URL.replace("rtsp", "rtps")],
    ],
)
def test_misplaced_url_argument_is_reported_without_its_password(cli, arguments):
    result = cli(*arguments)
    assert result.exit_code != 0 and "://127.0.0.1:1" in result.stderr and "hunter2" not in result.stderr


@pytest.mark.parametrize("read_function", [read_clips, read_data_set])
def test_file_readers_reject_a_url(read_function):
    with pytest.raises(IncreharError, match=r"^rtsp://127\.0\.0\.1:1 is a URL"):
        read_function(URL)
