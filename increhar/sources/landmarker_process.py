"""Run MediaPipe in a worker process. No other process of increhar imports it.

MediaPipe uploads usage metrics through its own libcurl, and has no setting against that. The worker's environment names
a proxy scheme that libcurl rejects before it opens a socket. The worker also contains MediaPipe's aborts and log lines.
"""

import atexit
import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from increhar.errors import IncreharError
from increhar.sources.dependencies import build_dependency_error

_BLOCKING_PROXY_ENVIRONMENT = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), "disabled://usage-metrics")
_PIPE_BYTES = 1 << 20  # Linux's limit; the default of 64 KiB needs many more context switches per image

# Maps a field of MediaPipe's result to its people or hands, each a list of (x, y, z, visibility). Omits empty fields.
Landmarks = dict[str, list[list[tuple[float, float, float, float | None]]]]


class MediaPipeError(IncreharError):
    """MediaPipe raised an exception, whose message is `reason`. The worker is still usable."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"MediaPipe failed: {self.reason}"


class LandmarkerProcess:
    """A worker process. One thread at a time may use it."""

    def __init__(self) -> None:
        # Drop the host's proxy variables, because `no_proxy` would exempt hosts from the blocking proxy.
        environment = {name: value for name, value in os.environ.items() if not name.casefold().endswith("_proxy")}
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("landmarker_worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment | _BLOCKING_PROXY_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # the terminal's signals go to the client only
            pipesize=_PIPE_BYTES,
        )
        try:
            self.call_method("load_library")
        except MediaPipeError as error:
            self.kill()
            raise build_dependency_error("Pose estimation", error.reason) from None

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def call_method(self, method_name: str, *arguments: object) -> Any:
        """Return the result of a method of `landmarker_worker._LandmarkerService`."""
        try:
            pickle.dump((method_name, arguments), self._process.stdin, protocol=5)  # 5 does not copy arrays
            self._process.stdin.flush()
            result, error_message = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            self.kill()
            raise IncreharError(
                f"MediaPipe's process exited with status {self._process.returncode}. "
                "Check the input and the free memory, and try again."
            ) from error
        except BaseException:  # after an interrupt, the next response would belong to this request
            self.kill()
            raise
        if error_message:
            raise MediaPipeError(error_message)
        return result

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        with suppress(OSError):  # it flushes any partial request
            self._process.stdin.close()


# Starting a worker takes about a second, so one is kept for the next file. `pop` and `append` are thread-safe.
_idle_processes = deque[LandmarkerProcess]()


@contextmanager
def acquire_landmarker_process() -> Iterator[LandmarkerProcess]:
    """Yield a worker for exclusive use. The tasks that were created in it are closed afterwards."""
    process = None
    with suppress(IndexError):
        process = _idle_processes.pop()
    if process is None or not process.is_running:  # in a forked child, the parent's worker counts as exited
        process = LandmarkerProcess()
    try:
        yield process
    finally:
        try:
            process.call_method("close_tasks")
        except IncreharError:
            process.kill()
        else:
            kill_idle_processes()
            _idle_processes.append(process)


@atexit.register
def kill_idle_processes() -> None:
    with suppress(IndexError):
        while True:
            _idle_processes.pop().kill()
