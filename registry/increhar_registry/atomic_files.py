"""Atomic, durable file writes: after a power failure, a file is either complete or absent."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PARTIAL_SUFFIX = ".partial"


@contextmanager
def open_atomically(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a hidden temporary file, which replaces `path` if the block succeeds and is deleted otherwise.

    An existing file keeps its permissions, and a symbolic link is followed. A device or pipe is written directly.
    An `OSError` names `path`. Concurrent writers are not supported.

    Args:
        path: The output file.
        durable: Sync the content before the rename, so that it also survives a power failure.
    """
    if path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
        return
    target_path = path.resolve() if path.is_symlink() else path
    partial_path = target_path.with_name(f".{target_path.name}{PARTIAL_SUFFIX}")
    try:
        with partial_path.open("wb") as file:
            with suppress(OSError):  # the file is new, or its file system has no permissions
                shutil.copymode(target_path, partial_path)
            yield file
            file.flush()
            if durable:
                _sync_descriptor(file.fileno())
        partial_path.replace(target_path)
    except BaseException as error:
        with suppress(OSError):
            partial_path.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(partial_path)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Write `content` to `path` with `open_atomically`."""
    with open_atomically(path, durable=durable) as file:
        file.write(content)


def sync_directory(directory: Path) -> None:
    """Make the renames and removals in `directory` durable."""
    if os.name == "nt":  # Windows cannot open a directory
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        _sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def _sync_descriptor(descriptor: int) -> None:
    """Flush `descriptor` to the storage device.

    On macOS, fsync does not flush the drive's cache, so F_FULLFSYNC is used where the file system supports it.
    """
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                raise
    os.fsync(descriptor)
