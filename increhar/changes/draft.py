"""The transaction of a change: a draft version, which reaches the registry only in `commit_version`."""

import platform
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from increhar.config.recipe import validate_seed
from increhar.errors import IncreharError, Parameter
from increhar.evaluation.validation_metrics import (
    RecordingEventCounts,
    ValidationComparison,
    ValidationMetrics,
    ValidationOutcomes,
    compute_validation_outcomes,
)
from increhar.model.thresholds import FALLBACK_THRESHOLD_KEY
from increhar.progress import ProgressTracker, iter_without_progress
from increhar.store.feature_cache import FeatureCache
from increhar.store.snapshot import Snapshot, StoredModel
from increhar.store.state import ModelState
from increhar.training.distributed import RankGroup
from increhar_registry import DamagedError, NamedArrays, Registry, RegistryWriter, StagedBlobs, blobs

_RECORDED_LIBRARIES = ("increhar", "torch", "numpy", "scikit-learn", "safetensors")

# For each new class, its clip count in each cluster.
ClusterVotes = dict[str, dict[int, int]]


@dataclass(frozen=True)
class Change:
    """The result of a change.

    `version` is the new version, or None after a dry run. `previous` is the version to roll back to, if it is intact.
    """

    version: int | None
    previous: int | None
    action: str
    classes: list[str]  # the taught or restored classes
    removed: list[str]  # the removed classes
    clips: dict[str, int]  # the signed change in each class's clip count
    clusters: dict[str, int]  # the cluster of every class after the change
    members: dict[int, list[str]]  # the classes of every expert after the change
    experts: list[int]  # the clusters whose expert was added, changed or removed
    scores: ValidationComparison
    seconds: float
    restored: int | None = None  # the version that a rollback restored
    votes: ClusterVotes = field(default_factory=dict)
    removed_clips: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ChangeConfig:
    """The settings of one change. `Recognizer` and `ChangeOptions` describe them."""

    device: str = "auto"
    seed: int = 0
    dry_run: bool = False
    max_drop: float | None = None
    wait: float = 600
    progress: ProgressTracker = iter_without_progress
    on_wait: Callable[[str], None] | None = None
    ranks: RankGroup = field(default_factory=RankGroup)
    start_time: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        validate_seed(self.seed)
        if self.device not in ("auto", "cpu"):  # fail before the clips are read, which can take long
            from increhar.networks.devices import select_device

            select_device(self.device)
        if not self.wait >= 0:  # also rejects NaN
            raise IncreharError(f"{Parameter('wait')} must be >= 0 seconds, got {self.wait}.")
        if not (self.max_drop or 0) >= 0:
            raise IncreharError(f"{Parameter('max_drop')} must be >= 0, got {self.max_drop}.")


class VersionDraft(StoredModel):
    """An uncommitted successor of the version `base`, initially `state`. Without a `writer` it commits nothing."""

    def __init__(
        self,
        registry: Registry,
        state: ModelState,
        base: Snapshot | None,
        writer: RegistryWriter | None,
        options: ChangeConfig,
    ) -> None:
        self.state = state
        self.base_snapshot = base
        self.writer = writer
        self.options = options
        self.blob_source = base  # supplies the blobs that are not staged
        self.can_roll_back = base is not None
        self.version_number = writer.next_version_number if writer else base.version_number + 1 if base else 1
        self.parent_version_number = base.version_number if base else None
        self.staged_blobs = StagedBlobs(None if options.dry_run else registry.path)
        self.feature_cache = FeatureCache(registry)
        self.training_device: str | None = None  # None if the change trains nothing
        self.notes: list[str] = []  # about its training
        self.leave_one_out: ValidationMetrics | None = None

    def load_blob(self, blob_hash: str) -> NamedArrays:
        if blob_hash in self.staged_blobs or self.blob_source is None:
            return blobs.decode_blob(self.staged_blobs[blob_hash])
        return self.blob_source.load_blob(blob_hash)

    def update_state(self, **fields: Any) -> None:
        self.state = replace(self.state, **fields)

    def commit_version(
        self,
        action: str,
        taught_classes: Sequence[str] = (),
        recording_events: RecordingEventCounts | None = None,
        **details: Any,
    ) -> Change:
        """Score the draft against its base, and commit it unless a metric drops by more than `max_drop`.

        Args:
            action: The name of the change in the history.
            taught_classes: The classes that received new clips.
            recording_events: The score on the activities in the change's background recordings.
            details: Optional fields of `Change`.
        """
        threshold_keys = {FALLBACK_THRESHOLD_KEY, *self.state.classes}
        self.update_state(
            thresholds={name: value for name, value in self.state.thresholds.items() if name in threshold_keys}
        )
        state = self.state
        options = self.options
        before = self.base_snapshot.state if self.base_snapshot else ModelState(state.recipe)
        scores = ValidationComparison.compare_outcomes(
            self._compute_base_outcomes(), compute_validation_outcomes(self), taught_classes
        )
        scores = replace(scores, recording_events=recording_events, leave_one_out=self.leave_one_out)
        _check_max_drop(scores, options.max_drop)
        classes = [name for name in state.activity_names if name in taught_classes or name not in before.classes]
        removed = [name for name in before.class_names if name not in state.classes]
        experts = sorted(
            cluster
            for cluster in state.experts | before.experts
            if state.experts.get(cluster) != before.experts.get(cluster)
        )
        if pair_classes := [name for name in classes if state.classes[name].people == 2]:
            self.notes.append(f"Taught with two people, and so found only in pairs: {', '.join(pair_classes)}.")
        details["notes"] = [*details.get("notes", ()), *self.notes]
        version = None
        if self.writer:
            change = {
                "classes": classes,
                "removed": removed,
                "experts": experts,
                "restored": details.get("restored"),
                "scores": asdict(scores),
                "seed": options.seed if self.training_device else None,
                "device": self.training_device,
                "libraries": _read_library_versions(),
            }
            content = {"change": change, "model": state.to_dict()}
            version = self.writer.commit_version(
                action, self.parent_version_number, content, state.iter_blob_hashes(), self.staged_blobs
            ).number
            if self.training_device:
                self.feature_cache.save_entries()
        members = {cluster: list(expert.classes) for cluster, expert in sorted(state.experts.items())}
        clusters = {name: state.classes[name].cluster for name in state.class_names}
        previous = self.base_snapshot.version_number if self.base_snapshot and self.can_roll_back else None
        counts = Counter({name: stored.clips for name, stored in state.classes.items()})
        counts.subtract({name: stored.clips for name, stored in before.classes.items()})
        clips = {name: count for name, count in sorted(counts.items()) if count}
        seconds = time.perf_counter() - options.start_time
        return Change(
            version, previous, action, classes, removed, clips, clusters, members, experts, scores, seconds, **details
        )

    def _compute_base_outcomes(self) -> ValidationOutcomes:
        try:
            return compute_validation_outcomes(self.base_snapshot) if self.base_snapshot else {}
        except DamagedError:  # must not block the rollback or rebuild that repairs it
            if self.options.max_drop is not None:
                raise
            return {}


@contextmanager
def acquire_writer(
    registry: Registry, options: ChangeConfig, allow_empty_registry: bool = False
) -> Iterator[RegistryWriter | None]:
    """Hold the write lock, or yield None on other ranks and in a dry run, which works on a read-only mount."""
    if not allow_empty_registry:
        registry.get_latest_version_number()  # raises if there is no registry
    if options.dry_run or not options.ranks.is_leader:
        yield None
    else:
        with registry.open_writer(options.wait, options.on_wait) as writer:
            yield writer


@contextmanager
def open_draft(registry: Registry, options: ChangeConfig) -> Iterator[VersionDraft]:
    """Yield a draft of the latest version, holding the write lock until the block ends."""
    with acquire_writer(registry, options) as writer:
        base = Snapshot(registry)
        yield VersionDraft(registry, base.state, base, writer, options)


def _check_max_drop(scores: ValidationComparison, max_drop: float | None) -> None:
    if max_drop is None:
        return
    clip_count = scores.old_after.clips
    if scores.drop_points is None or scores.worst_metric is None:
        raise IncreharError(
            f"{Parameter('max_drop')} cannot be checked: the existing classes have {clip_count} held-out clips, too "
            "few for a metric. Nothing was changed. Teach them more clips, or omit the option."
        )
    if scores.drop_points > max_drop:
        metric, before, after, test_data = scores.worst_metric
        raise IncreharError(
            f"This would cost the existing classes {scores.drop_points:.1f} points of {metric} ({before:.1%} to "
            f"{after:.1%} on {test_data}), and {Parameter('max_drop')} is {max_drop:g}. "
            f"Nothing was changed. To see the details, pass {Parameter('dry_run', True)} instead."
        )


def _read_library_versions() -> dict[str, str]:
    from importlib.metadata import distributions

    versions = {name: distribution.version for name in _RECORDED_LIBRARIES for distribution in distributions(name=name)}
    return {"python": platform.python_version()} | versions
