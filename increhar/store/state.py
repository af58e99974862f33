"""The schema of `content.model` in a version file."""

import statistics
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from increhar.class_names import BACKGROUND, GAPS
from increhar.config.recipe import Recipe
from increhar.store.migrations import migrate_model_entry
from increhar.store.schema import from_document, to_document
from increhar_registry import Version

UNASSIGNED_CLUSTER = -1
MIN_CLIPS_PER_CLASS = 1
MIN_BACKGROUND_WINDOWS = 2


@dataclass(frozen=True)
class StoredClass:
    """A class's cluster and clips. `shards` are the hashes of the blobs that hold the clips; `index` lists them."""

    cluster: int
    clips: int
    held_out: int
    index: str
    shards: tuple[str, ...]
    frames: tuple[float, float]  # the 5th and 95th percentiles of its clips' lengths, in frames at `fps`
    fps: float | None  # the median frame rate of the clips that have one
    people: int  # the median over its clips
    either_side: bool = False  # whether its mirror image is recognised even with `mirror=False`

    @property
    def is_still(self) -> bool:
        """Whether the class is a static pose: its clips have one frame."""
        return self.frames[1] == 1


@dataclass(frozen=True)
class StoredGaps:
    """The segments without an activity, stored in shards and an index as a class's clips are."""

    frames: int
    index: str
    shards: tuple[str, ...]


@dataclass(frozen=True)
class StoredExpert:
    """One cluster's expert. `version` is the model version that trained it, and `weights` is a blob hash."""

    version: int
    weights: str
    classes: tuple[str, ...]


@dataclass(frozen=True)
class ModelState:
    """All that a version records of its model.

    Every `str` field except `layout` is a blob hash, and is empty until that part is trained.
    """

    recipe: Recipe
    spec: str = ""
    layout: str = ""  # a human-readable description of the input spec
    classes: dict[str, StoredClass] = field(default_factory=dict)
    encoder: str = ""
    clusters: str = ""
    cluster_count: int = 0
    experts: dict[int, StoredExpert] = field(default_factory=dict)
    arbiter: str = ""  # empty if the recipe has no arbiter
    open_set: str = ""  # empty if the recipe has no arbiter
    detector: str = ""  # empty if the recipe has no detector, or the weights date from format 1
    gaps: StoredGaps | None = None
    validation_predictions: str = ""  # the prediction for each held-out clip
    retired_digests: str = ""  # clips that the networks trained on, other than the stored training clips
    domain_index: int = 0  # how often the model has been adapted
    thresholds: dict[str, float] = field(default_factory=dict)  # set by the user, by class; "" is the fallback

    @property
    def class_names(self) -> list[str]:
        """The classes in the arbiter's order: sorted, so that the order of teaching has no effect."""
        return sorted(self.classes)

    @property
    def activity_names(self) -> list[str]:
        """The classes except the background."""
        return [name for name in self.class_names if name != BACKGROUND]

    @property
    def person_count(self) -> int:
        """2 if most clips of some activity have two people, else 1. A few clips with a bystander do not count."""
        return max(self.classes[name].people for name in self.activity_names)

    @property
    def fps(self) -> float | None:
        """The median frame rate of the activities that are not stills, or None if none has one."""
        rates = [
            fps for name in self.activity_names if (fps := self.classes[name].fps) and not self.classes[name].is_still
        ]
        return statistics.median(rates) if rates else None

    @property
    def clip_sets(self) -> dict[str, StoredClass | StoredGaps]:
        """The classes, and the gaps under the name GAPS."""
        return {**self.classes, **({GAPS: self.gaps} if self.gaps else {})}

    def get_cluster_classes(self, cluster: int) -> list[str]:
        return [name for name in self.class_names if self.classes[name].cluster == cluster]

    def get_latest_expert(self, preferred_cluster: int | None = None) -> StoredExpert:
        """Return the most recently trained expert, which has seen the most classes for the most steps.

        Ties go to `preferred_cluster`, and then to the lowest cluster.
        """
        latest_cluster = max(
            self.experts, key=lambda cluster: (self.experts[cluster].version, cluster == preferred_cluster, -cluster)
        )
        return self.experts[latest_cluster]

    def iter_blob_hashes(self) -> Iterator[str]:
        """Yield the hash of every blob that the version needs."""
        yield from filter(None, (self.encoder, self.clusters, self.arbiter, self.open_set))
        yield from filter(None, (self.validation_predictions, self.retired_digests, self.detector))
        yield from (expert.weights for expert in self.experts.values())
        yield from self.iter_clip_blob_hashes()

    def iter_clip_blob_hashes(self) -> Iterator[str]:
        """Yield the hashes of the blobs that training cannot regenerate."""
        yield self.spec
        for stored in self.clip_sets.values():
            yield from (stored.index, *stored.shards)

    def to_dict(self) -> dict[str, Any]:
        """Return `content.model` for a version file, where the classes are a list of entries with a `name`."""
        return to_document(self) | {
            "recipe": self.recipe.to_dict(),
            "classes": [{"name": name} | to_document(self.classes[name]) for name in self.class_names],
            "experts": {cluster: to_document(expert) for cluster, expert in sorted(self.experts.items())},
            "gaps": self.gaps and to_document(self.gaps),
        }

    @classmethod
    def from_version(cls, version: Version) -> Self:
        """Parse `content.model` of a version of any format."""
        document = migrate_model_entry(version)
        nested = {
            "recipe": Recipe(**document["recipe"]),
            "classes": {entry["name"]: from_document(StoredClass, entry) for entry in document["classes"]},
            "experts": {key: from_document(StoredExpert, entry) for key, entry in document["experts"].items()},
            "gaps": document["gaps"] and from_document(StoredGaps, document["gaps"]),
        }
        return from_document(cls, document | nested)


def has_enough_classes(class_names: Collection[str]) -> bool:
    """Return whether these classes can form a model. One of the two that it needs may be the background."""
    return len(class_names) >= 2
