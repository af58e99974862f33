"""A cache of each network's features of the stored clips, so that a change reruns only the networks it retrains."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from increhar.skeleton.arrays import Floats
from increhar.store.blob_codecs import decode_json_blob, encode_json_blob, read_checksummed_file, write_checksummed_file
from increhar_registry import NamedArrays, Registry

MIN_CACHED_ROWS = 3000  # fewer rows are quick to recompute


class FeatureCache:
    """One file per network. A missing or corrupt file is recomputed."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._directory = registry.cache_directory / "features"
        self._requested_files: dict[Path, NamedArrays | None] = {}  # None where the file is up to date

    def get_or_compute_features(
        self, network_key: str, keys: Sequence[str], compute: Callable[[NDArray[np.intp]], Floats]
    ) -> Floats:
        """Return (len(keys), width) features, computing only the rows that are not cached.

        Args:
            network_key: Identifies the network and all else, apart from the row, that the features depend on.
            keys: One identifier per row.
            compute: Returns the features at the indices into `keys` that it is passed.
        """
        if len(keys) < MIN_CACHED_ROWS:
            return compute(np.arange(len(keys)))
        path = self._directory / f"{network_key}.safetensors"
        try:
            cached = read_checksummed_file(path)
            row_by_key = {key: row for row, key in enumerate(decode_json_blob("keys", cached))}
        except (OSError, ValueError):
            row_by_key = {}
        rows = np.array([row_by_key.get(key, -1) for key in keys])
        missing_rows = np.flatnonzero(rows < 0)
        if len(missing_rows) == len(keys):
            features = compute(missing_rows)
        else:
            features = cached["features"][rows]
            if len(missing_rows):
                features[missing_rows] = compute(missing_rows)
        is_unchanged = not len(missing_rows) and len(row_by_key) == len(keys)
        self._requested_files[path] = None if is_unchanged else {"features": features} | encode_json_blob("keys", keys)
        return features

    def save_entries(self) -> None:
        """Write the requested rows and delete all others, so that a removed clip's features leave the disk too."""
        with suppress(OSError):
            for path in set(self._registry.list_cache_files(self._directory.name)) - self._requested_files.keys():
                path.unlink()
            for path, arrays in self._requested_files.items():
                if arrays:
                    self._directory.mkdir(parents=True, exist_ok=True)
                    write_checksummed_file(path, arrays)
