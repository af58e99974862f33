"""RTSP and HTTP cameras: URLs with their credentials redacted, and capture with automatic reconnection."""

import re
import socket
import ssl
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from increhar.errors import IncreharError
from increhar.progress import NotifyCallback
from increhar.skeleton.clip import DEFAULT_FPS
from increhar.sources.dependencies import import_video_dependency
from increhar.sources.video_capture import (
    FPS_SAMPLE_COUNT,
    CaptureStream,
    assign_frame_numbers,
    decode_images,
    estimate_frame_rate,
    read_video_metadata,
)

_SUPPORTED_SCHEMES = ("rtsp", "rtsps", "http", "https")
_TLS_DEFAULT_PORTS = {"https": 443, "rtsps": 322}
_CONNECT_TIMEOUT_SECONDS = 10
_READ_TIMEOUT_SECONDS = 5  # after this, the camera counts as disconnected
_RETRY_INTERVAL_SECONDS = 1.0
_SCHEME_PATTERN = re.compile(r"(?i)([a-z][a-z0-9+.-]+):/+")  # pathlib collapses the two slashes into one
# Any part of a path or query can be a secret, as in /admin/1234/live or /<token>, so only the host and port are shown.
_HOST_PATTERN = re.compile(r"(?:[^/?#]*@)?((?:[\w.-]+|\[[\w:.%]+\])(?::\d+)?)(?:[/?#][^@]*)?")


@dataclass(frozen=True)
class CameraAddress:
    """A camera's URL. Use `url` only to connect; `str` and `repr` show only the scheme, host and port."""

    url: str = field(repr=False)
    scheme: str
    redacted_url: str

    def __str__(self) -> str:
        return self.redacted_url


def parse_camera_address(text: str) -> CameraAddress | None:
    """Parse `text` as a URL, or return None if it has no scheme.

    An ambiguous URL, such as one with a / in its password, is redacted to its scheme.
    """
    if not (scheme_match := _SCHEME_PATTERN.match(text := text.strip())):
        return None
    scheme = scheme_match[1].casefold()
    remainder = text[scheme_match.end() :]
    host_match = _HOST_PATTERN.fullmatch(remainder)
    return CameraAddress(f"{scheme}://{remainder}", scheme, f"{scheme}://{host_match[1] if host_match else '...'}")


def redact_credentials(text: str, arguments: Iterable[str]) -> str:
    """Return `text` with every URL among `arguments` replaced by its redacted form."""
    for argument in sorted((re.sub(r"^--[\w-]+=", "", argument) for argument in arguments), key=len, reverse=True):
        if address := parse_camera_address(argument):
            text = text.replace(argument, address.redacted_url).replace(str(Path(argument)), address.redacted_url)
    return text


@contextmanager
def open_ip_camera(address: CameraAddress, fps: float | None, notify: NotifyCallback) -> Iterator[CaptureStream]:
    """Connect to a camera. While it is disconnected, frame numbers keep increasing and the images are None.

    The stream is endless and its `frame_count` is 0, unless `address` is a file on a web server.

    Args:
        address: An RTSP or HTTP URL.
        fps: The rate at which to sample images; by default the camera's.
        notify: Receives a message on each disconnection and reconnection.
    """
    if address.scheme not in _SUPPORTED_SCHEMES:
        raise IncreharError(f"{address} is not a camera URL. Use the scheme rtsp:// or http://.")
    if not (container := _connect_camera(address)):
        _validate_certificate(address)
        raise IncreharError(
            f"{address} gives no video. Check that the camera is on, and check the URL, the user and the password. "
            "In a password, write @ as %40, / as %2F, ? as %3F and # as %23."
        )
    is_http = address.scheme.startswith("http")
    reported_fps, frame_count = read_video_metadata(container)
    frame_count = frame_count if is_http else 0
    # Motion JPEG over HTTP has no timestamps and no frame rate; FFmpeg reports synthetic values for both.
    has_timestamps = not is_http or frame_count > 0 or container.streams.best("video").cctx.name != "mjpeg"
    with (
        container,
        closing(_iter_timestamped_images(container, address, has_timestamps, frame_count, notify)) as images,
    ):
        first_images = list(islice(images, FPS_SAMPLE_COUNT if has_timestamps else 0))
        timestamps = [timestamp for timestamp, _ in first_images]
        frame_rate = fps or (estimate_frame_rate(reported_fps, timestamps) if has_timestamps else DEFAULT_FPS)
        yield CaptureStream(assign_frame_numbers(chain(first_images, images), frame_rate), frame_rate, frame_count)


def _connect_camera(address: CameraAddress) -> Any:
    """Return a PyAV container with a video stream, or None. FFmpeg's error is dropped, as it contains the password."""
    av = import_video_dependency("av", address.redacted_url)
    options = {"rtsp_flags": "prefer_tcp", "tls_verify": "1", "ca_file": _find_ca_bundle()}
    with suppress(av.FFmpegError):
        container = av.open(
            address.url, container_options=options, timeout=(_CONNECT_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS)
        )
        if container.streams.best("video"):
            return container
        container.close()
    return None


def _find_ca_bundle() -> str:
    """Return `SSL_CERT_FILE`, the system's bundle or certifi's. FFmpeg only knows the path on its build machine."""
    return ssl.get_default_verify_paths().cafile or import_video_dependency("certifi", "An IP camera").where()


def _validate_certificate(address: CameraAddress) -> None:
    """Repeat a TLS handshake, and raise an error if its certificate is invalid. FFmpeg reports only an I/O error."""
    if address.scheme not in _TLS_DEFAULT_PORTS:
        return
    with suppress(OSError, ValueError):
        parts = urlsplit(address.redacted_url)
        endpoint = parts.hostname, parts.port or _TLS_DEFAULT_PORTS[address.scheme]
        context = ssl.create_default_context(cafile=_find_ca_bundle())
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as in FFmpeg
        try:
            with socket.create_connection(endpoint, _READ_TIMEOUT_SECONDS) as connection:
                context.wrap_socket(connection, server_hostname=parts.hostname).close()
        except ssl.SSLCertVerificationError as error:
            raise IncreharError(
                f"The TLS certificate of {address} is not trusted ({error.verify_message}). Use the host name that it "
                "was issued for. If it is self-signed, set the environment variable SSL_CERT_FILE to a PEM copy of it."
            ) from None


def _iter_timestamped_images(
    container: Any, address: CameraAddress, has_timestamps: bool, frame_count: int, notify: NotifyCallback
) -> Generator[tuple[float, Any], None, None]:
    """A network delivers in bursts, so use the camera's timestamps while they are plausible, else the local clock."""
    seconds = 0.0
    clock_time = time.perf_counter()
    camera_time = float("nan")
    is_disconnected = False

    def advance_time(timestamp: float = float("nan")) -> float:
        nonlocal seconds, clock_time, camera_time
        camera_interval = timestamp - camera_time
        clock_interval = time.perf_counter() - clock_time
        camera_time = timestamp
        clock_time += clock_interval
        seconds += camera_interval if has_timestamps and 0 < camera_interval < _READ_TIMEOUT_SECONDS else clock_interval
        return seconds

    while True:
        image_count = 0
        if container:
            with container, closing(decode_images(container)) as images:
                for timestamp, image in images:
                    if is_disconnected:
                        notify(f"{address} has reconnected.")
                    image_count += 1
                    is_disconnected = False
                    yield advance_time(timestamp), image
        if frame_count and abs(image_count - frame_count) <= frame_count / 10:
            return
        if not is_disconnected:
            notify(f"{address} has disconnected. Retrying until it responds.")
        is_disconnected = True
        yield advance_time(), None
        time.sleep(_RETRY_INTERVAL_SECONDS)
        yield advance_time(), None  # lets pending events complete before the connection blocks
        container = _connect_camera(address)
