"""Temporary directories for uploads, which are deleted however the server ends."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "increhar-upload-"
_LOCK_FILE_NAME = "server.lock"
# Its stdin reaches end of file when the server exits, even by SIGKILL.
_WATCHDOG_SCRIPT = "import sys; sys.stdin.read(); import shutil; shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def create_working_directory() -> Iterator[Path]:
    """Yield a private directory. It is deleted after the block or, if this process dies, by a watchdog process."""
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as directory, FileLock(Path(directory, _LOCK_FILE_NAME)):
        command = [sys.executable, "-I", "-S", "-c", _WATCHDOG_SCRIPT, directory]
        # In its own session, the watchdog receives no signal that is sent to the server's process group.
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
            try:
                yield Path(directory)
            finally:
                watchdog.kill()


def delete_stale_working_directories() -> None:
    """Delete the directories whose server and watchdog both died, as in a power failure. Those in use are locked."""
    for lock_path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK_FILE_NAME}"):
        with suppress(OSError):  # includes the lock's timeout, and another user's directory
            with FileLock(lock_path, blocking=False):
                pass
            shutil.rmtree(lock_path.parent)
