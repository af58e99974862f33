"""Convert data of registry formats 1 and 2 to the current format in memory. No stored file is rewritten."""

from typing import Any

from increhar_registry import NamedArrays, Version

# Settings that format 1 hard-coded or lacked. These values are frozen: they must not follow the defaults.
FORMAT_1_RECIPE = {
    "long_gap": 0.1,
    "arc_length": 0.0,
    "hands": "as-body",
    "parts_from": 1000,
    "bone_length": 0.0,
    "joint_offset": 0.0,
    "joint_jitter": 0.0,
    "flat_distortion": 0.0,
    "borderline_inside": 0.2,
    "borderline_outside": 0.5,
    "early_exit_scale": 0.3,
    "distance_weight": 3.0,
    "stillness_weight": 5.0,
    "jitter": 0.04,
    "background_weight": 8.0,
    "mirror_below": 0.88,
    "mirror_odds": 2.7,
    "mirror_floor": 0.05,
    "tempo_deviation": 0.35,
    "detector_width": 96,
    "detector_effort": 1.5,
    "event_cost": 8.0,
    "event_bias": 1.0,
    "detector_mirror_share": 0.25,
    "event_mirror_cost": 0.5,
    "event_trim": 0.7,
    "event_weights": [-0.8, 0.7, 0.5, 0.7, 1.0],
    "event_odds_ranges": [-4.0, 4.0, -6.0, 4.0],
    "event_floor": 1e-3,
}
_FORMAT_1_MODEL_KEYS = {"form": "spec", "usual": "open_set"}
_FORMAT_1_ARRAY_KEYS = {
    "head_start": "small_class_bias",
    "sharpness": "inverse_temperature",
    "scout": "first_stage",
}


def migrate_model_entry(version: Version) -> dict[str, Any]:
    """Return `content.model` of a version file in the current format."""
    entry = version.content["model"]
    if version.format > 1:
        return entry
    renamed = {_FORMAT_1_MODEL_KEYS.get(key, key): value for key, value in entry.items()}
    return renamed | {"recipe": FORMAT_1_RECIPE | entry["recipe"], "detector": "", "gaps": None}


def migrate_detector_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a detector in the current format.

    In format 2 only still poses were lasting, and there was one head, which therefore also gives the current activity.
    """
    if "still" not in fields:
        return fields
    weights = fields["weights"]
    weights = weights | {f"current_{key}": weights[key] for key in ("head.weight", "head.bias")}
    return fields | {"weights": weights, "lasting": fields["still"], "take_samples": [1] * len(fields["still"])}


def migrate_array_keys(arrays: NamedArrays) -> NamedArrays:
    """Return the arrays of an arbiter or an open-set model under their current keys.

    This does not depend on the version's format, because a rollback puts old blobs into a new version.
    """
    migrated = {_FORMAT_1_ARRAY_KEYS.get(key, key): array for key, array in arrays.items()}
    if "least_movement" in migrated:
        migrated["too_still"] = migrated.pop("least_movement") - 0.1
    return migrated
