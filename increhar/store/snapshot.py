"""Read access to a model: its state, and the blobs that the state refers to."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from increhar.class_names import BACKGROUND
from increhar.config.recipe import Recipe
from increhar.errors import Command
from increhar.model.parameters import DetectorParameters, ModelParameters
from increhar.skeleton.clip import Clip
from increhar.skeleton.input_spec import InputSpec
from increhar.store.blob_codecs import (
    decode_arbiter,
    decode_detector,
    decode_digests,
    decode_json_blob,
    decode_mixture,
    decode_open_set,
    encode_json_blob,
)
from increhar.store.clip_records import ClipRecord, decode_clip_index, decode_shard
from increhar.store.state import ModelState
from increhar_registry import DamagedError, NamedArrays, NoSuchVersionError, Registry

_PREDICTIONS_KEY = "answers"


class ValidationPrediction(NamedTuple):
    """A model's prediction for one held-out clip, stored as a JSON array. Format 1 stored neither familiarity.

    `event_familiarity` is that of the `true_label` event which the clip gives as a stream, or -1 if it gives none.
    """

    true_label: str
    predicted_label: str
    familiarity: float | None = None
    event_familiarity: float | None = None


ValidationPredictions = dict[str, ValidationPrediction]  # by digest


class StoredModel:
    """Decodes the blobs of `state`. A subclass implements `load_blob`."""

    state: ModelState

    def load_blob(self, blob_hash: str) -> NamedArrays:
        raise NotImplementedError

    @cached_property
    def spec(self) -> InputSpec:
        return InputSpec.from_dict(decode_json_blob("form", self.load_blob(self.state.spec)))

    @property
    def training_recipe(self) -> Recipe:
        """The recipe, with its augmentation scaled to the input dimensions and the class count."""
        return self.state.recipe.scale_augmentation(self.spec.dimensions, len(self.state.activity_names))

    def load_validation_predictions(self) -> ValidationPredictions:
        stored = decode_json_blob(_PREDICTIONS_KEY, self.load_blob(self.state.validation_predictions))
        return {digest: ValidationPrediction(*values) for digest, values in stored.items()}

    def load_retired_digests(self) -> frozenset[str]:
        """Return the digests of removed and pretraining clips that a network trained on. They must not validate it."""
        return decode_digests(self.load_blob(self.state.retired_digests))

    def load_records(self, name: str) -> list[ClipRecord]:
        """Return the index of the class `name` or of GAPS, or an empty list if it has no stored clips."""
        stored = self.state.clip_sets.get(name)
        return decode_clip_index(self.load_blob(stored.index)) if stored else []

    def load_clips(self, records: Sequence[ClipRecord]) -> list[Clip]:
        """Return the clips of `records`, in order. Each shard is decoded once."""
        load_shard = cache(lambda blob_hash: decode_shard(self.load_blob(blob_hash)))
        return [load_shard(record.shard).clips[record.digest] for record in records]

    def load_records_by_digest(self) -> dict[str, tuple[str, ClipRecord]]:
        """Return the class name and record of every stored clip, by digest. Gaps are excluded."""
        return {record.digest: (name, record) for name in self.state.class_names for record in self.load_records(name)}

    def load_detector(self) -> DetectorParameters | None:
        return decode_detector(self.load_blob(self.state.detector)) if self.state.detector else None

    def load_model(self) -> ModelParameters:
        """Load the clip classifier: every trained part except the detector."""
        state = self.state
        experts = sorted(state.experts.items())
        label_by_name = {name: label for label, name in enumerate(state.class_names)}
        return ModelParameters(
            self.load_blob(state.encoder),
            decode_mixture(self.load_blob(state.clusters)),
            experts={cluster: self.load_blob(expert.weights) for cluster, expert in experts},
            expert_classes={cluster: [label_by_name[name] for name in expert.classes] for cluster, expert in experts},
            class_clusters=np.array([state.classes[name].cluster for name in label_by_name]),
            arbiter=decode_arbiter(self.load_blob(state.arbiter)) if state.arbiter else None,
            open_set=decode_open_set(self.load_blob(state.open_set)) if state.open_set else None,
            background_index=label_by_name.get(BACKGROUND),
            either_side=np.array([state.classes[name].either_side for name in label_by_name]),
            fps=state.fps,
        )


class Snapshot(StoredModel):
    """One committed version: `version_number`, or by default the latest."""

    def __init__(self, registry: Registry, version_number: int | None = None) -> None:
        self.registry = registry
        self.version = registry.read_version(
            registry.get_latest_version_number() if version_number is None else operator.index(version_number)
        )
        self.version_number = self.version.number
        self.state = ModelState.from_version(self.version)

    def load_blob(self, blob_hash: str) -> NamedArrays:
        try:
            return self.registry.load_blob(blob_hash, self.version_number)
        except DamagedError as error:
            class_name = next(
                (name for name, stored in self.state.clip_sets.items() if blob_hash in stored.shards), None
            )
            if class_name is None or error.whole is None:
                raise
            alternative = (
                f"That file holds clips of {class_name}; "
                f"{Command('rebuild', accept_loss=True)} keeps all that is intact."
            )
            raise DamagedError(error.problems, error.whole, f"{error.advice}\n{alternative}") from None

    def verify_blobs(self, blob_hashes: Iterable[str]) -> None:
        """Raise DamagedError if one of these blobs is missing or corrupt."""
        for blob_hash in blob_hashes:
            self.load_blob(blob_hash)


def encode_validation_predictions(predictions: ValidationPredictions) -> NamedArrays:
    """Return the blob that `StoredModel.load_validation_predictions` reads."""
    return encode_json_blob(_PREDICTIONS_KEY, predictions)


def read_snapshot_with_retry[ReadResult](
    registry: Registry, version_number: int | None, read: Callable[[Snapshot], ReadResult]
) -> ReadResult:
    """Return `read(snapshot)` without taking the lock.

    If `version_number` is None and gc deletes the latest version during the read, retry with the new latest version.
    """
    while True:
        requested_version = registry.get_latest_version_number() if version_number is None else version_number
        try:
            return read(Snapshot(registry, requested_version))
        except NoSuchVersionError:
            if version_number is not None or registry.get_latest_version_number() == requested_version:
                raise
