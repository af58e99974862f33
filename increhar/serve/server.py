"""Open the listening socket, and run the application on it."""

import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import uvicorn
from threadpoolctl import threadpool_limits

from increhar.config.recipe import RecipeLike, get_recipe
from increhar.errors import IncreharError, Parameter
from increhar.progress import NotifyCallback, discard_notification
from increhar.readers.options import PathLike
from increhar.serve import limits, worker
from increhar.serve.access import AccessPolicy, is_loopback
from increhar.serve.app import create_app
from increhar.serve.service import ModelService, ServerSettings
from increhar.serve.working_directory import delete_stale_working_directories


def serve(
    path: PathLike = ".increhar",
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    origins: Sequence[str] = (),
    cert: PathLike | None = None,
    key: PathLike | None = None,
    recipe: RecipeLike | None = None,
    pose_model: PathLike | None = None,
    device: str = "auto",
    notify: NotifyCallback = discard_notification,
) -> None:
    """Serve the registry at `path`, which need not exist yet, until SIGINT or SIGTERM. `notify` receives the URL.

    It starts processes, so call it under `if __name__ == "__main__":`.

    Args:
        token: The secret that every client must send. Required unless `host` is a loopback address.
        origins: Other sites whose pages may use the API, as in "http://localhost:3000".
        cert, key: PEM files, for HTTPS.
        recipe: The recipe to use if the server creates the registry.
        pose_model: MediaPipe's model file, for images and video.
    """
    access_policy = AccessPolicy(token, tuple(origins))
    pose_model_path = Path(pose_model).absolute() if pose_model else None
    settings = ServerSettings(Path(path).absolute(), device, get_recipe(recipe) if recipe else None, pose_model_path)
    _check_certificate(cert, key)
    delete_stale_working_directories()
    with _create_listener(host, port, token) as listener, suppress(KeyboardInterrupt):
        import torch

        from increhar.networks.devices import select_device

        select_device(device)
        # More threads are no faster on single frames and clips, and training needs the other cores.
        torch.set_num_threads(1)
        threadpool_limits(1, "blas")
        service = ModelService(settings)
        if not service.load_latest_model():  # the first request will then be a training job
            worker.start_fork_server()
        config = uvicorn.Config(
            create_app(service, access_policy), ssl_certfile=cert, ssl_keyfile=key, ws="websockets-sansio",
            ws_max_size=limits.MAX_FRAME_BYTES, ws_per_message_deflate=False, timeout_graceful_shutdown=2,
            proxy_headers=False, log_level="warning", access_log=False,
        )  # fmt: skip
        scheme = "https" if cert else "http"
        url_host = f"[{host}]" if ":" in host else host
        notify(f"Open {scheme}://{url_host}:{listener.getsockname()[1]}/ in a browser. Ctrl-C stops.")
        uvicorn.Server(config).run([listener])


def _create_listener(host: str, port: int, token: str | None) -> socket.socket:
    if not (token or is_loopback(host)):
        raise IncreharError(
            f"Other machines could reach {host or 'every address'}, and read or change the model. "
            f"Set {Parameter('token')} (INCREHAR_TOKEN on the command line) to a secret, or omit {Parameter('host')}."
        )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise IncreharError(
            f"Cannot listen on port {port} of {host or 'every address'}: {error.strerror}. "
            f"Choose another {Parameter('port')} or {Parameter('host')}."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio does not set this on such a socket
    return listener


def _check_certificate(cert: PathLike | None, key: PathLike | None) -> None:
    try:
        if cert or key:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert or "", key)
    except OSError as error:
        raise IncreharError(
            f"{Parameter('cert')} and {Parameter('key')} must be a PEM certificate and its private key: {error}."
        ) from error
