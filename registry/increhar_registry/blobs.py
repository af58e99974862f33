"""Blobs: named arrays in the safetensors format, addressed by the SHA-256 of their bytes."""

import hashlib
import os
import re
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

NamedArrays = dict[str, NDArray[Any]]
HASH_PATTERN = re.compile(r"[0-9a-f]{64}")
_MAX_IN_MEMORY_BYTES = 256_000_000


class StagedBlobs(Mapping[str, bytes]):
    """A mapping from hash to content for new blobs, which only a commit writes to the registry.

    The content is buffered in memory. Above `_MAX_IN_MEMORY_BYTES` it moves to an anonymous temporary file on the file
    system of `registry_path`, which is deleted when the process exits.
    """

    def __init__(self, registry_path: Path | None = None) -> None:
        candidates = (registry_path, *registry_path.absolute().parents) if registry_path else ()
        directory = str(next(filter(Path.is_dir, candidates))) if candidates else None
        self._file = tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES, dir=directory)  # noqa: SIM115
        self._byte_ranges: dict[str, tuple[int, int]] = {}
        weakref.finalize(self, self._file.close)

    def add_blob(self, arrays: Mapping[str, NDArray[Any]]) -> str:
        """Stage `arrays` as one blob and return its hash."""
        content = encode_blob(arrays)
        blob_hash = compute_sha256(content)
        if blob_hash not in self:
            self._byte_ranges[blob_hash] = self._file.seek(0, os.SEEK_END), self._file.write(content)
        return blob_hash

    def __getitem__(self, blob_hash: str) -> bytes:
        offset, size = self._byte_ranges[blob_hash]
        self._file.seek(offset)
        return self._file.read(size)

    def __contains__(self, blob_hash: object) -> bool:
        return blob_hash in self._byte_ranges

    def __iter__(self) -> Iterator[str]:
        return iter(self._byte_ranges)

    def __len__(self) -> int:
        return len(self._byte_ranges)


def encode_blob(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Serialize `arrays` deterministically: equal arrays give equal bytes."""
    # safetensors writes the raw buffer, so each array must be C-contiguous. No metadata is passed, because its
    # key order, and therefore the hash, would differ between runs.
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def decode_blob(content: bytes) -> NamedArrays:
    return safetensors.numpy.load(content)


def compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
