"""The HTML report: one self-contained page without scripts or external resources."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray

from increhar.backends.loaded_model import LoadedModel
from increhar.errors import IncreharError, Parameter
from increhar.evaluation.accuracy import ClassificationMetrics, TestSet, build_timelines
from increhar.evaluation.audit import audit_model
from increhar.evaluation.event_metrics import EventEvaluation, Timeline, score_events
from increhar.evaluation.validation_metrics import MIN_CLIPS_PER_METRIC
from increhar.model.clusters import normalise_rows
from increhar.progress import ProgressTracker
from increhar.reports.svg_geometry import (
    ScatterPlot,
    SkeletonAnimation,
    build_scatter_plot,
    build_skeleton_animation,
    get_palette_colour,
    project_embeddings,
)
from increhar.reports.templates import write_page
from increhar.reports.version_history import VersionInfo, describe_version, list_versions
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import Clip
from increhar.store.clip_records import CLIP_ID_LENGTH, ClipRecord, sample_records
from increhar.store.snapshot import Snapshot
from increhar_registry import RegistryError

MAX_SCATTER_POINTS = 1500
MAX_MISCLASSIFIED_EXAMPLES = 12
MAX_TIMELINES = 40
MAX_PLOTTED_VERSIONS = 200
_SOURCE_DOMAIN_LABEL = "source domains"
_TARGET_DOMAIN_LABEL = "target domain"


def write_report(
    output_path: Path, model: LoadedModel, test_set: TestSet | None, seed: int, progress: ProgressTracker
) -> None:
    """Write the report of `model` to `output_path`, scored on `test_set` or else on the validation clips.

    `seed` fixes the t-SNE projections.
    """
    if output_path.suffix.casefold() not in (
        ".html",
        ".htm",
    ):  # a mistyped path must not overwrite a clip or an encoder
        raise IncreharError(f"{output_path} is not an HTML file name. {Parameter('out')} must end in .html.")
    if not output_path.absolute().parent.is_dir():
        raise IncreharError(
            f"The directory {output_path.parent} does not exist. Create it, or change {Parameter('out')}."
        )
    write_page(
        output_path,
        "page.html.jinja",
        info=describe_version(model.snapshot),
        sections=ReportSections(model, test_set, seed, progress),
        min_clips=MIN_CLIPS_PER_METRIC,
    )


@dataclass(frozen=True)
class ReportPrediction:
    """A clip's true and predicted labels. Stored validation predictions have no `confidence`."""

    clip: Clip
    truth: str
    label: str
    confidence: float | None


class ReportSections:
    """The data of each section of the template.

    Metrics use `test_set`, or the validation clips if it has no clips. The scatter plots and cluster votes use a sample
    of the stored clips.
    """

    def __init__(self, model: LoadedModel, test_set: TestSet | None, seed: int, progress: ProgressTracker) -> None:
        self._model = model
        self._snapshot = model.snapshot
        self._seed = seed
        self._progress = progress
        self.test_set = test_set
        self.class_names = self._snapshot.state.class_names
        self.activity_names = self._snapshot.state.activity_names
        self.uses_validation_clips = not (test_set and test_set.clips)
        self._labels: list[str] = []
        self._records: list[ClipRecord] = []
        self._clips: list[Clip] = []
        for name in self.class_names:
            records = sample_records(
                self._snapshot.load_records(name), max(2, MAX_SCATTER_POINTS // len(self.class_names))
            )
            self._labels += [name] * len(records)
            self._records += records
            self._clips += self._snapshot.load_clips(records)
        self._embeddings = self._compute_embeddings(model)
        self._clusters = model.parameters.mixture.assign_clusters(self._embeddings).tolist()

    @cached_property
    def predictions(self) -> list[ReportPrediction]:
        if self.test_set and self.test_set.clips:
            predictions = self._model.predict(self.test_set.clips, 1, self._progress)
            pairs = zip(self.test_set.clips, self.test_set.true_labels, predictions, strict=True)
            return [
                ReportPrediction(clip, truth, prediction.label, prediction.confidence)
                for clip, truth, prediction in pairs
            ]
        validation_predictions = self._snapshot.load_validation_predictions()
        records_by_digest = self._snapshot.load_records_by_digest()
        clips = self._snapshot.load_clips([records_by_digest[digest][1] for digest in validation_predictions])
        return [
            ReportPrediction(clip, prediction.true_label, prediction.predicted_label, None)
            for clip, prediction in zip(clips, validation_predictions.values(), strict=True)
        ]

    @cached_property
    def metrics(self) -> ClassificationMetrics:
        return ClassificationMetrics.from_label_pairs(
            [(prediction.truth, prediction.label) for prediction in self.predictions]
        )

    def compute_confusion_rows(self) -> list[tuple[str, list[int]]]:
        """Return each true label with its prediction counts, in the order of `activity_names`."""
        counts = Counter((prediction.truth, prediction.label) for prediction in self.predictions)
        return [(truth, [counts[truth, label] for label in self.activity_names]) for truth in self.metrics.per_class]

    @cached_property
    def timelines(self) -> list[Timeline]:
        return build_timelines(self._model, self.test_set.recordings if self.test_set else [], None, self._progress)

    def compute_event_metrics(self) -> EventEvaluation:
        return score_events(self.timelines, self.activity_names, 1, 0)

    def select_worst_timelines(self) -> list[Timeline]:
        """Return up to `MAX_TIMELINES` timelines, by descending count of missed spans and false positives."""

        def count_errors(timeline: Timeline) -> int:
            return len(timeline.truths) + sum(-1 if match.truth else 1 for match in timeline.reported)

        return sorted(self.timelines, key=count_errors, reverse=True)[:MAX_TIMELINES]

    def get_class_colour(self, label: str) -> str:
        return get_palette_colour(self.class_names.index(label)) if label in self.class_names else "#8a94a3"

    def count_cluster_votes(self) -> list[tuple[str, int, list[int]]]:
        """Return each class's name, its assigned cluster, and its clip count per cluster."""
        state = self._snapshot.state
        counts = Counter(zip(self._labels, self._clusters, strict=True))
        class_clusters = sorted((stored.cluster, name) for name, stored in state.classes.items())
        return [
            (name, class_cluster, [counts[name, cluster] for cluster in range(state.cluster_count)])
            for class_cluster, name in class_clusters
        ]

    def build_embedding_plots(self) -> list[ScatterPlot]:
        cluster_names = [f"cluster {cluster}" for cluster in range(self._snapshot.state.cluster_count)]
        return [
            build_scatter_plot(
                "By class", self._positions, self._labels, self.class_names, self._tooltips, inline_labels=True
            ),
            build_scatter_plot(
                "By cluster",
                self._positions,
                [cluster_names[cluster] for cluster in self._clusters],
                cluster_names,
                self._tooltips,
                inline_labels=False,
            ),
        ]

    def build_domain_plots(self) -> list[ScatterPlot]:
        """Plot source against target domain under the current encoder and, if still stored, the one before `adapt`."""
        domain = self._snapshot.state.domain_index
        groups = [
            _TARGET_DOMAIN_LABEL if record.domain_index == domain > 0 else _SOURCE_DOMAIN_LABEL
            for record in self._records
        ]
        if _TARGET_DOMAIN_LABEL not in groups:
            return []
        projections = {"Now": self._positions}
        with suppress(RegistryError):
            earlier_snapshot = self._snapshot
            while earlier_snapshot.state.domain_index >= domain and earlier_snapshot.version.parent:
                earlier_snapshot = Snapshot(earlier_snapshot.registry, earlier_snapshot.version.parent)
            earlier_positions = project_embeddings(
                self._compute_embeddings(LoadedModel(earlier_snapshot, self._model.device)), self._seed
            )
            projections = {f"Before, in version {earlier_snapshot.version_number}": earlier_positions} | projections
        draw_order = np.argsort([group == _TARGET_DOMAIN_LABEL for group in groups], kind="stable").tolist()
        groups = [groups[row] for row in draw_order]
        tooltips = [self._tooltips[row] for row in draw_order]
        return [
            build_scatter_plot(
                title,
                positions[draw_order],
                groups,
                [_SOURCE_DOMAIN_LABEL, _TARGET_DOMAIN_LABEL],
                tooltips,
                inline_labels=False,
            )
            for title, positions in projections.items()
        ]

    def list_scored_versions(self) -> list[VersionInfo]:
        version_infos = list_versions(self._snapshot.registry, None, MAX_PLOTTED_VERSIONS, skip_damaged=True)
        return [info for info in version_infos if info.scores.overall.accuracy is not None]

    def build_class_examples(self) -> list[SkeletonAnimation]:
        """Return an animation of the clip nearest to each class's mean embedding."""
        animations = []
        for name in self.class_names:
            rows = [row for row, label in enumerate(self._labels) if label == name]
            embeddings = normalise_rows(self._embeddings[rows])
            clip = self._clips[rows[(embeddings @ embeddings.mean(0)).argmax()]]
            animations.append(build_skeleton_animation(clip, name, f"{self._snapshot.state.classes[name].clips} clips"))
        return animations

    def build_error_examples(self) -> list[SkeletonAnimation]:
        """Return animations of up to `MAX_MISCLASSIFIED_EXAMPLES` misclassified clips."""
        errors_by_pair: dict[tuple[str, str], list[ReportPrediction]] = {}
        for prediction in self.predictions:
            if prediction.truth != prediction.label:
                errors_by_pair.setdefault((prediction.truth, prediction.label), []).append(prediction)
        # Sort by descending confidence. Validation predictions have none, so they keep this round-robin order
        # over the confusion pairs, most frequent pair first.
        interleaved = chain.from_iterable(zip_longest(*sorted(errors_by_pair.values(), key=len, reverse=True)))
        errors = sorted(filter(None, interleaved), key=lambda prediction: -(prediction.confidence or 0))
        animations = []
        for prediction in errors[:MAX_MISCLASSIFIED_EXAMPLES]:
            confidence_text = "" if prediction.confidence is None else f" at {prediction.confidence:.0%}"
            caption = f"predicted as {prediction.label}{confidence_text}\n{PurePath(prediction.clip.source).name}"
            animations.append(build_skeleton_animation(prediction.clip, prediction.truth, caption))
        return animations

    def build_suspect_examples(self) -> list[SkeletonAnimation]:
        """Return animations of the first `MAX_MISCLASSIFIED_EXAMPLES` clips that `audit` lists."""
        suspects = audit_model(self._model, self._progress)[:MAX_MISCLASSIFIED_EXAMPLES]
        records = {
            digest[:CLIP_ID_LENGTH]: record for digest, (_, record) in self._snapshot.load_records_by_digest().items()
        }
        return [
            build_skeleton_animation(clip, suspect.label, f"{suspect.problem}\n{PurePath(suspect.clip).name}")
            for suspect, clip in zip(
                suspects, self._snapshot.load_clips([records[item.id] for item in suspects]), strict=True
            )
        ]

    @cached_property
    def _positions(self) -> NDArray[np.float64]:
        return project_embeddings(self._embeddings, self._seed)

    @cached_property
    def _tooltips(self) -> list[str]:
        return [f"{label}: {PurePath(clip.source).name}" for label, clip in zip(self._labels, self._clips, strict=True)]

    def _compute_embeddings(self, model: LoadedModel) -> Floats:
        return model.predictor.embed_poses(model.extract_poses(self._clips))
