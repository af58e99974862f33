"""Lock-free reads of a registry, and commits under an exclusive lock."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from increhar_registry import blobs, version
from increhar_registry.atomic_files import PARTIAL_SUFFIX, sync_directory, write_atomically
from increhar_registry.errors import BusyError, DamagedError, NoSuchVersionError, RegistryError
from increhar_registry.references import Command, Parameter
from increhar_registry.version import REGISTRY_FORMAT, Version

TOMBSTONE_SUFFIX = ".dropped"
_VERSION_FILE_PATTERN = re.compile(r"\d{8}\.yaml")
_CACHE_FILE_PATTERN = re.compile(rf"\.?{blobs.HASH_PATTERN.pattern}\.(npz|safetensors)({re.escape(PARTIAL_SUFFIX)})?")


class Registry:
    """The registry directory at `path`. The constructor performs no I/O."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.log_directory = self.path / "log"
        self.blob_directory = self.path / "blobs"
        self.cache_directory = self.path / "cache"  # derived files, which gc removes

    def get_version_path(self, number: int) -> Path:
        return self.log_directory / f"{number:08d}.yaml"

    def get_tombstone_path(self, number: int) -> Path:
        """Return the path of the marker that distinguishes a version dropped by gc from a missing version file."""
        return self.log_directory / f"{number:08d}{TOMBSTONE_SUFFIX}"

    def get_blob_path(self, blob: str) -> Path:
        return self.blob_directory / f"{blob}.safetensors"

    def list_version_numbers(self) -> list[int]:
        """Return the numbers of the existing version files in ascending order."""
        try:
            # Path.iterdir would build one Path per version, which is slow for a thousand versions.
            names = os.listdir(self.log_directory)  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(int(name[:8]) for name in names if _VERSION_FILE_PATTERN.fullmatch(name))

    def list_blob_hashes(self) -> list[str]:
        """Return the hashes of all blob files, referenced or not."""
        return sorted(
            path.stem for path in self.blob_directory.glob("*.safetensors") if blobs.HASH_PATTERN.fullmatch(path.stem)
        )

    def list_cache_files(self, kind: str = "*") -> list[Path]:
        """Return the cache files in the subdirectory `kind`.

        Only files named by a hash count. A registry may share its directory with the user's files.
        """
        return sorted(
            path for path in self.cache_directory.glob(f"{kind}/*") if _CACHE_FILE_PATTERN.fullmatch(path.name)
        )

    def get_latest_version_number(self) -> int:
        """Return the current version number. Raise RegistryError if there is no version."""
        if numbers := self.list_version_numbers():
            return numbers[-1]
        if self.list_blob_hashes():
            raise RegistryError(
                f"{self.path} holds blobs but no version. If its log was lost, {Command('rebuild')} recovers from the "
                f"stored clips. If {Command('init')} was interrupted, run it again."
            )
        raise RegistryError(
            f"There is no registry at {self.path}. Create one with {Command('init')}, "
            f"or pass an existing one as {Parameter('path')}."
        )

    def read_version(self, number: int) -> Version:
        """Return version `number`. Raise NoSuchVersionError if it is absent, and DamagedError if it is damaged."""
        try:
            return self.parse_version(number)
        except ValueError as error:
            raise self.build_damaged_error([str(error)]) from None

    def load_blob(self, blob: str, number: int) -> blobs.NamedArrays:
        """Verify and decode the blob with the hash `blob`, which version `number` references."""
        try:
            return blobs.decode_blob(self.read_verified_bytes(blob))
        except ValueError as error:
            # gc removes a version file before its blobs, so a missing file means dropped, not damaged.
            if not self.get_version_path(number).exists():
                raise self._build_no_such_version_error(number) from None
            raise self.build_damaged_error([str(error)]) from None

    def parse_version(self, number: int) -> Version:
        """Like `read_version`, but raise ValueError on damage and skip the search for an intact version."""
        path = self.get_version_path(number)
        try:
            content = _read_file(path)
        except FileNotFoundError:
            raise self._build_no_such_version_error(number) from None
        format_number = version.parse_format_number(content) or REGISTRY_FORMAT
        if format_number > REGISTRY_FORMAT and not version.has_format_bit_flip(content):
            raise RegistryError(
                f"{path} has registry format {format_number}, which is newer than the format {REGISTRY_FORMAT} "
                "that this increhar reads. Upgrade increhar."
            )
        try:
            return version.decode_version(content, number)
        except ValueError as error:
            raise ValueError(f"{path} is damaged: {error}.") from None

    def read_verified_bytes(self, blob: str) -> bytes:
        """Return the content of `blob`. Raise a ValueError that names the file if it is missing or damaged."""
        path = self.get_blob_path(blob)
        try:
            content = _read_file(path)
        except FileNotFoundError:
            raise ValueError(f"{path} is missing.") from None
        if blobs.compute_sha256(content) != blob:
            raise ValueError(f"{path} is damaged: its bytes do not match its hash.")
        return content

    def find_blob_problem(self, blob: str) -> str | None:
        """Return the error message for `blob`, or None if it is intact."""
        try:
            self.read_verified_bytes(blob)
        except ValueError as error:
            return str(error)
        return None

    def verify_blobs(self, hashes: Iterable[str]) -> None:
        """Raise DamagedError unless every blob in `hashes` is intact."""
        if problems := [problem for blob in hashes if (problem := self.find_blob_problem(blob))]:
            raise self.build_damaged_error(problems)

    def iter_intact_version_numbers(self) -> Iterator[int]:
        """Yield the numbers of the intact versions, newest first."""
        find_problem = cache(self.find_blob_problem)
        for number in reversed(self.list_version_numbers()):
            with suppress(ValueError, RegistryError):
                if not any(find_problem(blob) for blob in self.parse_version(number).blobs):
                    yield number

    def build_damaged_error(self, problems: Iterable[str]) -> DamagedError:
        """Return a DamagedError for `problems`, with the recovery step that applies to this registry."""
        intact_number = next(self.iter_intact_version_numbers(), None)
        if intact_number is None:
            advice = f"No version is intact. {Command('rebuild')} creates a new one from the stored clips."
        elif intact_number == self.get_latest_version_number():
            advice = (
                f"The current version, {intact_number}, is intact. "
                f"{Command('gc', damaged=True)} drops only the damaged versions."
            )
        else:
            advice = (
                f"The newest intact version is {intact_number}. "
                f"Restore it with {Command('rollback', to=intact_number)}."
            )
        return DamagedError(list(problems), intact_number, advice)

    @contextmanager
    def open_writer(self, timeout: float, on_wait: Callable[[str], None] | None = None) -> Iterator["RegistryWriter"]:
        """Acquire the writer lock, or raise BusyError after `timeout` seconds.

        `on_wait` receives a message if another writer holds the lock. The operating system releases the lock if the
        process is killed.
        """
        from filelock import FileLock, Timeout  # imported late: it loads asyncio, which readers do not need

        lock = FileLock(self.path / "lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=0)
            except Timeout:
                if on_wait and timeout > 0:
                    on_wait(f"Waiting for another writer to finish with {self.path}.")
                lock.acquire(timeout=timeout)
        except Timeout:
            raise BusyError(
                f"Timed out after {timeout:g} s waiting for another writer of {self.path}. "
                f"Try again, or increase {Parameter('wait')}."
            ) from None
        except OSError as error:
            raise build_write_error(self, error) from error
        try:
            yield RegistryWriter(self)
        finally:
            lock.release()

    def _build_no_such_version_error(self, number: int) -> NoSuchVersionError:
        newest = self.get_latest_version_number()
        cause = "gc has dropped it" if 0 < number < newest else f"the newest is {newest}"
        return NoSuchVersionError(f"{self.path} has no version {number}: {cause}. {Command('versions')} lists them.")


class RegistryWriter:
    """The holder of the writer lock. `next_version_number` is the number that its commit will get."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.next_version_number = max(registry.list_version_numbers(), default=0) + 1

    def commit_version(
        self,
        action: str,
        parent: int | None,
        content: dict[str, Any],
        required_blobs: Iterable[str],
        staged: blobs.StagedBlobs,
    ) -> Version:
        """Commit a version that references `required_blobs`, and write those of them that are in `staged`.

        `action` names the change, `parent` is the rollback target and `content` must be JSON-serializable. Renaming the
        version file is the single atomic step that makes the version current.
        """
        registry = self.registry
        created = datetime.now(UTC).isoformat(timespec="seconds")
        new_version = Version(
            self.next_version_number, parent, created, action, tuple(sorted(set(required_blobs))), content
        )
        if missing_blobs := [
            blob for blob in new_version.blobs if blob not in staged and not registry.get_blob_path(blob).exists()
        ]:
            raise registry.build_damaged_error(f"{registry.get_blob_path(blob)} is missing." for blob in missing_blobs)
        version_path = registry.get_version_path(new_version.number)
        created_paths = []
        try:
            for directory in (registry.blob_directory, registry.log_directory):
                directory.mkdir(exist_ok=True)
            for blob in new_version.blobs:
                # Replacing a damaged file of the same hash repairs every version that references it.
                if blob in staged and registry.find_blob_problem(blob):
                    path = registry.get_blob_path(blob)
                    if not path.exists():
                        created_paths.append(path)
                    write_atomically(path, staged[blob])
            sync_directory(registry.blob_directory)
            if new_version.number == 1:
                sync_directory(registry.path)
            write_atomically(version_path, version.encode_version(new_version))
            sync_directory(registry.log_directory)
        except BaseException as error:
            if version_path.exists():
                if isinstance(error, OSError):
                    raise RegistryError(
                        f"Version {new_version.number} is in {registry.path}, but the disk did not confirm it "
                        f"({error.strerror}). Check the disk, then run {Command('verify')}."
                    ) from error
                raise
            for path in created_paths:
                with suppress(OSError):
                    path.unlink()
            if isinstance(error, OSError):
                raise build_write_error(registry, error) from error
            raise
        return new_version


def build_write_error(registry: Registry, error: OSError) -> RegistryError:
    """Return the RegistryError for a failed write, with a next step that depends on `error.errno`."""
    is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    advice = (
        f"Free some space; {Command('gc')} can help"
        if is_disk_full
        else "Check the disk and the directory's permissions"
    )
    return RegistryError(f"Cannot write to {registry.path}: {error.strerror or error}. {advice}.")


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        if error.errno == errno.EIO:
            raise ValueError(f"{path} is damaged: the disk cannot read it.") from error
        raise
