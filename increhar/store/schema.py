"""Conversion between dataclasses and stored documents, and the only mapping of field names to keys on disk."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import msgspec
import numpy as np

# By class name: the key on disk of each field whose name differs from it. The keys are part of the registry format
# (docs/registry.md), so renaming a field of a stored class takes an entry here.
STORED_KEYS: dict[str, dict[str, str]] = {
    "ModelState": {"validation_predictions": "answers", "retired_digests": "retired", "domain_index": "place"},
    "ClipRecord": {"import_index": "lot", "domain_index": "place"},
    "Arbiter": {
        "class_experts": "expert_of",
        "readouts": "read_outs",
        "speed_groups": "twins",
        "mean_log_durations": "log_frames",
        "mirror_pair_mask": "has_mirror_twin",
        "readout_indices": "read_out_of",
    },
    "OpenSetModel": {"min_movement": "too_still", "background_features": "background"},
}


def to_stored_fields(instance: Any) -> dict[str, Any]:
    """Return the unconverted field values of a dataclass `instance`, by their keys on disk."""
    return _to_stored_keys(type(instance), {field.name: getattr(instance, field.name) for field in fields(instance)})


def from_stored_fields[Schema](schema: type[Schema], values: Mapping[str, Any]) -> Schema:
    """Invert `to_stored_fields`. Keys without a field, which format 1 has, are ignored."""
    field_names = schema.__annotations__
    return schema(**{name: value for name, value in _to_field_names(schema, values).items() if name in field_names})


def to_builtins(value: object) -> Any:
    """Return `value` as types that JSON can hold. Dataclasses become dicts, keyed by field name."""
    return msgspec.to_builtins(value, enc_hook=_to_builtin_scalar)


def to_document(instance: object) -> dict[str, Any]:
    """Return a dataclass `instance` as types that JSON can hold, with its top-level keys as they are on disk."""
    return _to_stored_keys(type(instance), to_builtins(instance))


def from_document[Schema](schema: type[Schema], document: Mapping[str, Any]) -> Schema:
    """Invert `to_document`. Raises `msgspec.ValidationError`, a ValueError, if `document` does not fit `schema`."""
    return msgspec.convert(_to_field_names(schema, document), schema, str_keys=True)


def _to_builtin_scalar(value: object) -> object:
    """Convert NumPy scalars and subclasses of str, which callers may pass as frame rates and class names."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str):
        return str(value)
    raise TypeError(f"A value of type {type(value).__name__} cannot be stored as JSON.")


def _to_stored_keys(schema: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` with the field names of the dataclass `schema` replaced by their keys on disk."""
    keys = STORED_KEYS.get(schema.__name__, {})
    return {keys.get(name, name): value for name, value in values.items()}


def _to_field_names(schema: type, document: Mapping[str, Any]) -> dict[str, Any]:
    """Return `document` with its keys on disk replaced by the field names of the dataclass `schema`."""
    names = {key: name for name, key in STORED_KEYS.get(schema.__name__, {}).items()}
    return {names.get(key, key): value for key, value in document.items()}
