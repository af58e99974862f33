"""Descriptions of versions, built from the version files without loading blobs."""

from dataclasses import dataclass
from typing import Any

from increhar.class_names import BACKGROUND
from increhar.evaluation.validation_metrics import ValidationComparison
from increhar.model.thresholds import resolve_class_thresholds
from increhar.store.snapshot import Snapshot
from increhar_registry import DamagedError, NoSuchVersionError, Registry


@dataclass(frozen=True)
class ExpertInfo:
    """`version` is the registry version in which the expert was trained, and `hash` identifies its weights."""

    version: int
    hash: str
    classes: list[str]


@dataclass(frozen=True)
class VersionInfo:
    """One version. `encoder`, `clusters` and `detector` are blob hashes; `detector` is empty if there is none.

    `seed` and `device` are None if nothing was computed.
    """

    version: int
    created: str
    action: str
    parent: int | None
    restored: int | None
    classes: list[str]
    taught: list[str]
    removed: list[str]
    changed_experts: list[int]
    layout: str
    encoder: str
    clusters: str
    cluster_count: int
    experts: dict[int, ExpertInfo]
    clips: dict[str, int]
    held_out: dict[str, int]
    gap_frames: int
    detector: str
    thresholds: dict[str, float]
    scores: ValidationComparison
    recipe: dict[str, Any]
    seed: int | None
    device: str | None
    libraries: dict[str, str]


def describe_version(snapshot: Snapshot) -> VersionInfo:
    version = snapshot.version
    state = snapshot.state
    change = snapshot.version.content["change"]
    return VersionInfo(
        version=version.number,
        created=version.created,
        action=version.action,
        parent=version.parent,
        restored=change["restored"],
        classes=state.activity_names,
        taught=change["classes"],
        removed=change["removed"],
        changed_experts=change["experts"],
        layout=state.layout,
        encoder=state.encoder,
        clusters=state.clusters,
        cluster_count=state.cluster_count,
        experts={
            cluster: ExpertInfo(expert.version, expert.weights, list(expert.classes))
            for cluster, expert in state.experts.items()
        },
        clips={name: state.classes[name].clips for name in state.class_names},
        held_out={name: state.classes[name].held_out for name in state.class_names},
        gap_frames=state.gaps.frames if state.gaps else 0,
        detector=state.detector,
        thresholds={
            name: threshold for name, threshold in resolve_class_thresholds({}, state).items() if name != BACKGROUND
        },
        scores=ValidationComparison.from_dict(change["scores"]),
        recipe=state.recipe.to_dict(),
        seed=change["seed"],
        device=change["device"],
        libraries=change["libraries"],
    )


def list_versions(registry: Registry, expert: int | None, last: int | None, skip_damaged: bool) -> list[VersionInfo]:
    """Return the newest `last` versions (None for all) in ascending order.

    If `expert` is set, only versions that changed that expert count. A damaged version raises DamagedError unless
    `skip_damaged` is set.
    """
    registry.get_latest_version_number()
    version_infos: list[VersionInfo] = []
    for number in reversed(registry.list_version_numbers()):
        if len(version_infos) == last:
            break
        try:
            info = describe_version(Snapshot(registry, number))
        except NoSuchVersionError:  # a concurrent gc dropped it
            continue
        except DamagedError:
            if skip_damaged:
                continue
            raise
        if expert is None or expert in info.changed_experts:
            version_infos.append(info)
    return version_infos[::-1]
