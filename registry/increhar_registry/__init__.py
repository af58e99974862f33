"""A content-addressed directory of immutable blobs and versions, independent of the model that they store."""

from increhar_registry import blobs
from increhar_registry.blobs import NamedArrays, StagedBlobs
from increhar_registry.errors import BusyError, DamagedError, NoSuchVersionError, RegistryError
from increhar_registry.maintenance import Garbage, VerificationSummary, collect_garbage, find_garbage, verify_registry
from increhar_registry.registry import Registry, RegistryWriter
from increhar_registry.version import REGISTRY_FORMAT, Version

__all__ = [
    "REGISTRY_FORMAT",
    "BusyError",
    "DamagedError",
    "Garbage",
    "NamedArrays",
    "NoSuchVersionError",
    "Registry",
    "RegistryError",
    "RegistryWriter",
    "StagedBlobs",
    "VerificationSummary",
    "Version",
    "atomic_files",
    "blobs",
    "collect_garbage",
    "find_garbage",
    "verify_registry",
]
