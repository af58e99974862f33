"""Integrity verification and garbage collection."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from increhar_registry.atomic_files import PARTIAL_SUFFIX, sync_directory, write_atomically
from increhar_registry.errors import NoSuchVersionError, RegistryError
from increhar_registry.references import Parameter
from increhar_registry.registry import TOMBSTONE_SUFFIX, Registry, RegistryWriter, build_write_error


@dataclass(frozen=True)
class VerificationSummary:
    """The number of versions and of blobs that passed verification."""

    versions: int
    blobs: int


@dataclass(frozen=True)
class Garbage:
    """The `versions` to drop, the other `files` to remove, and their total `size` in bytes."""

    versions: tuple[int, ...]
    files: tuple[Path, ...]
    size: int


def verify_registry(registry: Registry) -> VerificationSummary:
    """Verify each version's checksum and each referenced blob's hash. Raise DamagedError on any failure."""
    registry.get_latest_version_number()
    problems = []
    versions_by_blob: dict[str, list[int]] = {}
    numbers = registry.list_version_numbers()
    for number in range(numbers[0], numbers[-1] + 1):
        try:
            for blob in registry.parse_version(number).blobs:
                versions_by_blob.setdefault(blob, []).append(number)
        except ValueError as error:
            problems.append(str(error))
        except NoSuchVersionError:
            # gc drops the oldest versions first, so a gap is damage only if an older version remains.
            if registry.list_version_numbers()[0] < number and not registry.get_tombstone_path(number).exists():
                problems.append(f"{registry.get_version_path(number)} is missing.")
    for blob, referrers in versions_by_blob.items():
        if (problem := registry.find_blob_problem(blob)) and any(
            registry.get_version_path(referrer).exists() for referrer in referrers
        ):
            problems.append(problem)
    if problems:
        raise registry.build_damaged_error(problems)
    return VerificationSummary(len(numbers), len(versions_by_blob))


def find_garbage(registry: Registry, keep: int | None = None, damaged: bool = False) -> Garbage:
    """Return what `collect_garbage` would remove, without removing it.

    That is all but the newest `keep` versions (None keeps all), the damaged versions if `damaged` is set, and every
    blob, cache file and partial file that no retained version references.
    """
    if keep is not None and keep < 1:
        raise RegistryError(f"At least one version must stay: {Parameter('keep')} must be >= 1, got {keep}.")
    registry.get_latest_version_number()
    numbers = registry.list_version_numbers()
    retained = numbers[-keep:] if keep else numbers
    dropped = numbers[: -len(retained)]
    if damaged:  # retain the current version, so that verify_blobs reports its damage
        retained = sorted({*registry.iter_intact_version_numbers(), retained[-1]} & {*retained})
        candidates = (
            number
            for number in range(numbers[0], numbers[-1])
            if number in numbers or not registry.get_tombstone_path(number).exists()
        )
        dropped = [number for number in candidates if number not in retained]
    required_blobs = {blob for number in retained for blob in registry.read_version(number).blobs}
    # Older versions allow recovery from damage, so they are dropped only if the retained ones are intact.
    if dropped or damaged:
        registry.verify_blobs(sorted(required_blobs))
    unused_files = [registry.get_blob_path(blob) for blob in registry.list_blob_hashes() if blob not in required_blobs]
    unused_files += [
        path
        for directory in (registry.blob_directory, registry.log_directory)
        for path in directory.glob(f".*{PARTIAL_SUFFIX}")
    ]
    unused_files += registry.list_cache_files()
    unused_files += [
        path for path in registry.log_directory.glob(f"{'[0-9]' * 8}{TOMBSTONE_SUFFIX}") if int(path.stem) < retained[0]
    ]
    size = 0
    for path in (*unused_files, *map(registry.get_version_path, dropped)):
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return Garbage(tuple(dropped), tuple(unused_files), size)


def collect_garbage(writer: RegistryWriter, garbage: Garbage) -> None:
    """Remove `garbage`, which must have been found while `writer` held the lock."""
    registry = writer.registry
    try:
        # Remove versions before blobs, so that an interruption leaves no version with a missing blob.
        oldest_retained = min(set(registry.list_version_numbers()) - set(garbage.versions))
        for number in garbage.versions:
            if number > oldest_retained:
                write_atomically(registry.get_tombstone_path(number), b"")
            registry.get_version_path(number).unlink(missing_ok=True)
        sync_directory(registry.log_directory)
        for path in garbage.files:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise build_write_error(registry, error) from error
