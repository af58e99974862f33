"""Codecs between stored values and the named arrays of a blob or of a checksummed safetensors file."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from increhar.model.arbiter import Arbiter
from increhar.model.clusters import Mixture
from increhar.model.open_set import ClassGaussians, OpenSetModel
from increhar.model.parameters import DetectorParameters, MatcherParameters
from increhar.store.migrations import migrate_array_keys, migrate_detector_fields
from increhar.store.schema import from_stored_fields, to_builtins, to_stored_fields
from increhar_registry import NamedArrays, blobs
from increhar_registry.atomic_files import write_atomically

_DIGEST_BYTES = 16
_DETECTOR_KEY = "detector"
_MATCHER_PREFIX = "matcher."
_CHECKSUM_KEY = "checksum"
_OPTIONAL_OPEN_SET_KEYS = ("encoder_weight", "lead_scale")


def encode_json_blob(key: str, document: object) -> NamedArrays:
    """Return `document` as JSON in a uint8 array named `key`."""
    # Changes compare blobs by hash, so equal content must keep the bytes of released versions; msgspec.json's differ.
    return {key: np.frombuffer(json.dumps(to_builtins(document)).encode(), np.uint8)}


def decode_json_blob(key: str, arrays: NamedArrays) -> Any:
    """Parse the JSON in the array named `key`."""
    return json.loads(arrays[key].tobytes())


def encode_digests(digests: Iterable[str]) -> NamedArrays:
    """Return hexadecimal clip `digests` as one sorted (digests, 16) uint8 array."""
    return {"digests": np.frombuffer(bytes.fromhex("".join(sorted(digests))), np.uint8).reshape(-1, _DIGEST_BYTES)}


def decode_digests(arrays: NamedArrays) -> frozenset[str]:
    return frozenset(row.tobytes().hex() for row in arrays["digests"])


def encode_mixture(mixture: Mixture) -> NamedArrays:
    return to_stored_fields(mixture)


def decode_mixture(arrays: NamedArrays) -> Mixture:
    return from_stored_fields(Mixture, arrays)


def encode_arbiter(arbiter: Arbiter) -> NamedArrays:
    return to_stored_fields(arbiter)


def decode_arbiter(arrays: NamedArrays) -> Arbiter:
    """Decode an arbiter of any registry format."""
    return from_stored_fields(Arbiter, migrate_array_keys(arrays))


def encode_open_set(open_set: OpenSetModel) -> NamedArrays:
    """Return the arrays of `open_set`. Those of network N's Gaussians have the prefix "N."."""
    arrays = to_stored_fields(open_set)
    for network, gaussians in arrays.pop("gaussians").items():
        arrays |= {f"{network}.{key}": array for key, array in to_stored_fields(gaussians).items()}
    for key in _OPTIONAL_OPEN_SET_KEYS:
        if arrays[key] == getattr(OpenSetModel, key):
            del arrays[key]  # equal content must keep the bytes of released versions
    return {key: np.asarray(value) for key, value in arrays.items()}


def decode_open_set(arrays: NamedArrays) -> OpenSetModel:
    """Decode an open-set model of any registry format."""
    fields: dict[str, Any] = {}
    arrays_by_network: dict[int, NamedArrays] = {}
    for key, array in migrate_array_keys(arrays).items():
        network, _, gaussian_key = key.partition(".")
        if gaussian_key:
            arrays_by_network.setdefault(int(network), {})[gaussian_key] = array
        else:
            fields[key] = array
    fields |= {key: fields[key].item() for key in ("first_stage", *_OPTIONAL_OPEN_SET_KEYS) if key in fields}
    fields["gaussians"] = {
        network: from_stored_fields(ClassGaussians, arrays_by_network[network]) for network in sorted(arrays_by_network)
    }
    return from_stored_fields(OpenSetModel, fields)


def encode_detector(detector: DetectorParameters) -> NamedArrays:
    """Return the weights of `detector`, the arrays of its matcher, and its other fields as JSON."""
    metadata = to_stored_fields(detector)
    arrays = dict(metadata.pop("weights"))
    if matcher := metadata.pop("matcher"):
        arrays |= {_MATCHER_PREFIX + key: array for key, array in to_stored_fields(matcher).items()}
    return arrays | encode_json_blob(_DETECTOR_KEY, metadata)


def decode_detector(arrays: NamedArrays) -> DetectorParameters:
    """Decode a detector of any registry format."""
    weights = {key: array for key, array in arrays.items() if key != _DETECTOR_KEY}
    matcher = {key.removeprefix(_MATCHER_PREFIX): weights.pop(key) for key in arrays if key.startswith(_MATCHER_PREFIX)}
    fields = decode_json_blob(_DETECTOR_KEY, arrays) | {"weights": weights}
    fields["matcher"] = from_stored_fields(MatcherParameters, matcher) if matcher else None
    return from_stored_fields(DetectorParameters, migrate_detector_fields(fields))


def write_checksummed_file(path: Path, arrays: NamedArrays) -> None:
    """Write `arrays` atomically with their checksum, which a file outside the content-addressed blobs needs."""
    checksum = blobs.compute_sha256(blobs.encode_blob(arrays))
    write_atomically(path, blobs.encode_blob(arrays | encode_json_blob(_CHECKSUM_KEY, checksum)))


def read_checksummed_file(path: Path) -> NamedArrays:
    """Read the arrays that `write_checksummed_file` wrote. Raises ValueError if the file is corrupt."""
    try:
        arrays = blobs.decode_blob(path.read_bytes())
        checksum = decode_json_blob(_CHECKSUM_KEY, arrays)
    except (SafetensorError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a checksummed safetensors file") from error
    del arrays[_CHECKSUM_KEY]
    if checksum != blobs.compute_sha256(blobs.encode_blob(arrays)):
        raise ValueError(f"{path} does not match its checksum")
    return arrays
