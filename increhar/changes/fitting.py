"""Connect a draft to the training code: load its clips and weights, train, and stage the results."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from increhar.backends.torch_model import TorchPredictor
from increhar.changes.clip_review import review_clips
from increhar.changes.draft import ClusterVotes, VersionDraft
from increhar.changes.event_validation import add_event_familiarities
from increhar.changes.replay_set import build_replay_set
from increhar.class_names import BACKGROUND
from increhar.errors import Command, IncreharError, Parameter
from increhar.evaluation.validation_metrics import ValidationMetrics, compute_leave_one_out_metrics
from increhar.model.clusters import Mixture, compute_default_cluster_count, fit_clusters, normalise_rows
from increhar.model.parameters import DetectorParameters
from increhar.networks.cpu_threads import WorkerPool, open_worker_pool
from increhar.networks.runner import NetworkRunner
from increhar.networks.weights import Weights
from increhar.skeleton.arrays import Floats, Indices
from increhar.skeleton.encoder_joints import EMBEDDING_COLUMNS
from increhar.store.blob_codecs import (
    decode_mixture,
    encode_arbiter,
    encode_detector,
    encode_digests,
    encode_mixture,
    encode_open_set,
)
from increhar.store.snapshot import StoredModel, ValidationPrediction, encode_validation_predictions
from increhar.store.state import UNASSIGNED_CLUSTER, StoredExpert
from increhar.training.classifier_fitting import ClassifierFitter
from increhar.training.detector_training import prepare_detector_training
from increhar.training.readout_fitting import ReadoutSet
from increhar.training.trainer import NetworkTrainer
from increhar_registry import blobs


def fit_full_model(
    draft: VersionDraft,
    *,
    frozen_encoder: Weights | None = None,
    initial_weights: Weights | None = None,
    trained_digests: Collection[str] = (),
) -> ClusterVotes:
    """Fit a new cluster model, experts, arbiter and detector on all of the draft's clips. Return each class's votes.

    The encoder is `frozen_encoder`, or is trained from `initial_weights` or from scratch. Beside a bundled
    encoder, `initial_weights` are those of the experts. `trained_digests` identify the clips
    that those weights were trained on, which therefore cannot serve as held-out clips.
    """
    recipe = draft.state.recipe
    if BACKGROUND in draft.state.classes and not recipe.method.rejects_unknown:
        raise IncreharError(
            f"A recipe without an arbiter has no background. First run {Command('remove_class', name=BACKGROUND)}."
        )
    with _open_fitter(draft, True, frozenset(trained_digests)) as fitter:
        training_mask = ~fitter.examples.held_out
        clip_count = int(training_mask.sum())
        cluster_count = recipe.clusters or min(compute_default_cluster_count(len(draft.state.classes)), clip_count)
        if cluster_count > clip_count:
            raise IncreharError(
                f"These clips allow 1 to {clip_count} clusters, not {cluster_count}. Lower {Parameter('clusters')}."
            )
        draft.update_state(encoder=draft.staged_blobs.add_blob(frozen_encoder) if frozen_encoder else "")
        fitter.start_detector_training(None)
        encoder = frozen_encoder or fitter.trainer.train_encoder(initial_weights)
        draft.update_state(encoder=draft.staged_blobs.add_blob(encoder), cluster_count=cluster_count, experts={})
        mixture = fit_clusters(recipe, fitter.get_embeddings()[training_mask], cluster_count, draft.options.seed)
        draft.update_state(
            clusters=draft.staged_blobs.add_blob(draft.options.ranks.broadcast_arrays(encode_mixture(mixture)))
        )
        votes = fitter.assign_classes(draft.state.class_names, fitter.get_embeddings())
        shared_weights = None
        if recipe.initialises_experts_from_encoder:
            shared_weights = (
                fitter.trainer.train_shared_weights(initial_weights) if recipe.has_bundled_encoder else encoder
            )
        fitter.train_experts(range(cluster_count), shared_weights)
        fitter.finalize_model()
    return votes


def fit_incremental_update(
    draft: VersionDraft, changed_clusters: Collection[int] = (), expert_source: StoredModel | None = None
) -> ClusterVotes:
    """Assign new classes to clusters, retrain the affected experts, and refit the rest. Return the new classes' votes.

    An expert is affected if it gains or loses a class, or is in `changed_clusters`. `expert_source` is another version
    from which the draft has copied an expert.
    """
    state = draft.state
    with _open_fitter(draft, False, collect_retired_digests(draft, draft.base_snapshot, expert_source)) as fitter:
        fitter.start_detector_training(draft.base_snapshot)
        new_classes = [name for name in state.class_names if state.classes[name].cluster == UNASSIGNED_CLUSTER]
        votes = fitter.assign_classes(new_classes) if new_classes else {}
        if state.recipe.method.has_class_experts:
            gaining = [draft.state.classes[name].cluster for name in new_classes]
            losing = [cluster for cluster, expert in state.experts.items() if {*expert.classes} - state.classes.keys()]
            for cluster in sorted({*changed_clusters, *gaining, *losing}):
                initial_weights = draft.load_blob(state.get_latest_expert(cluster).weights)
                fitter.train_experts([cluster], initial_weights, gaining.count(cluster))
        else:  # any expert may contain any class
            fitter.train_experts(range(state.cluster_count), draft.load_blob(state.get_latest_expert().weights))
        fitter.finalize_model()
    return votes


def collect_retired_digests(draft: VersionDraft, *sources: StoredModel | None) -> frozenset[str]:
    """Return the digests of clips that `sources` were trained on, and that are not training clips of `draft`."""
    retired: set[str] = set()
    for source in filter(None, sources):
        retired |= source.load_retired_digests()
        for name, stored_class in source.state.classes.items():
            if stored_class != draft.state.classes.get(name):
                records = draft.load_records(name) if name in draft.state.classes else []
                retained = {record.digest for record in records if not record.held_out}
                retired |= {record.digest for record in source.load_records(name) if not record.held_out} - retained
    return frozenset(retired)


@contextmanager
def _open_fitter(draft: VersionDraft, is_full_fit: bool, trained_digests: frozenset[str]) -> Iterator["_DraftFitter"]:
    recipe = draft.training_recipe
    options = draft.options
    runner = NetworkRunner(draft.spec, recipe, options.device)
    # A GPU captures one CUDA graph at a time, dropout uses the global RNG, and each rank has only one core.
    parallel = runner.device.type == "cpu" and not recipe.dropout and options.ranks.world_size == 1
    with open_worker_pool(options.progress, parallel) as pool:
        yield _DraftFitter(draft, runner, pool, is_full_fit, trained_digests)


class _DraftFitter:
    """A `FittingContext` over a draft's clips: all if `is_full_fit`, and otherwise a bounded sample of each class."""

    def __init__(
        self,
        draft: VersionDraft,
        runner: NetworkRunner,
        pool: WorkerPool,
        is_full_fit: bool,
        trained_digests: frozenset[str],
    ) -> None:
        options = draft.options
        draft.training_device = str(runner.device)
        self._draft = draft
        self._pool = pool
        self._wait_for_detector: Callable[[], DetectorParameters] | None = None
        self._embeddings: Floats | None = None
        self._replay_set = build_replay_set(draft, runner, is_full_fit, trained_digests)
        draft.update_state(retired_digests=draft.staged_blobs.add_blob(encode_digests(trained_digests)))
        self.runner = runner
        self.examples = self._replay_set.examples
        self.trainer = NetworkTrainer(
            runner, self.examples, options.seed, pool.track_progress, options.ranks, is_full_fit
        )

    def get_embeddings(self) -> Floats:
        if self._embeddings is None:
            self._embeddings = self._embed_rows(np.arange(len(self.examples.labels)))
        return self._embeddings

    def load_mixture(self) -> Mixture:
        return decode_mixture(self._draft.load_blob(self._draft.state.clusters))

    def compute_readout_features(self) -> tuple[ReadoutSet, list[Floats]]:
        state = self._draft.state
        readout_set = ReadoutSet(self.runner, self.examples, self._replay_set.sample_mask, self._replay_set.cache_keys)
        networks = [(self.runner.encoder_kind, state.encoder)]
        networks += [(self.runner.expert_kind, state.experts[cluster].weights) for cluster in sorted(state.experts)]
        return readout_set, [self._get_cached_features(readout_set, kind, blob_hash) for kind, blob_hash in networks]

    def start_detector_training(self, previous: StoredModel | None) -> None:
        """Submit the detector's training job, which fine-tunes the detector of `previous` if that has one."""
        draft = self._draft
        recipe = draft.state.recipe
        if not (recipe.has_detector and draft.options.ranks.is_leader):
            return
        initial_detector = None
        if previous and previous.state.recipe.detector_width == recipe.detector_width:
            initial_detector = previous.load_detector()
        added_digests: dict[str, set[str]] = {}
        if previous and initial_detector:
            for name, clip_set in draft.state.clip_sets.items():
                if clip_set != previous.state.clip_sets.get(name):
                    previous_digests = {record.digest for record in previous.load_records(name)}
                    added_digests[name] = {record.digest for record in draft.load_records(name)} - previous_digests
        job = prepare_detector_training(
            draft, initial_detector, added_digests, self.runner.device, draft.options.seed, self._pool.track_progress
        )
        self._wait_for_detector = self._pool.submit_job(job)

    def assign_classes(self, names: Sequence[str], embeddings: Floats | None = None) -> ClusterVotes:
        """Assign each class in `names` to the cluster with most of its clips. `embeddings` cover all examples."""
        state = self._draft.state
        labels = [state.class_names.index(name) for name in names]
        rows = np.flatnonzero(np.isin(self.examples.labels, labels))
        embeddings = self._embed_rows(rows) if embeddings is None else embeddings[rows]
        mixture = self.load_mixture()
        votes = {
            state.class_names[label]: mixture.count_votes(embeddings[self.examples.labels[rows] == label])
            for label in labels
        }
        clusters = self._broadcast_indices(np.array([next(iter(counts)) for counts in votes.values()]))
        assigned_classes = {
            name: replace(state.classes[name], cluster=cluster)
            for name, cluster in zip(votes, clusters.tolist(), strict=True)
        }
        self._draft.update_state(classes=state.classes | assigned_classes)
        return votes

    def train_experts(self, clusters: Sequence[int], initial_weights: Weights | None, new_class_count: int = 0) -> None:
        """Train and stage the experts of `clusters`, and remove those that have no training clips."""
        draft = self._draft
        examples = self.examples
        ranks = draft.options.ranks
        names = draft.state.class_names
        fitter = self._create_classifier_fitter()
        initial_weights = initial_weights if draft.state.recipe.expert_start == "latest" else None
        majority_clusters = np.array([draft.state.classes[name].cluster for name in names])[examples.labels]
        clip_experts = self._broadcast_indices(fitter.assign_experts(majority_clusters))
        masks = {
            cluster: mask for cluster in clusters if (mask := (clip_experts == cluster) & ~examples.held_out).any()
        }
        # Round-robin from the largest expert balances the work across ranks.
        clusters_by_size = sorted(masks, key=lambda cluster: -masks[cluster].sum())
        expert_ranks = {cluster: index % ranks.world_size for index, cluster in enumerate(clusters_by_size)}
        jobs = {
            cluster: self._pool.submit_job(fitter.create_expert_job(cluster, mask, initial_weights, new_class_count))
            for cluster, mask in masks.items()
            if expert_ranks[cluster] == ranks.rank
        }
        local_weights = {cluster: wait_for_result() for cluster, wait_for_result in jobs.items()}
        experts = {cluster: expert for cluster, expert in draft.state.experts.items() if cluster not in clusters}
        for cluster, mask in masks.items():
            weights = ranks.broadcast_arrays(local_weights.get(cluster), expert_ranks[cluster])
            classes = tuple(names[label] for label in np.unique(examples.labels[mask]))
            experts[cluster] = StoredExpert(draft.version_number, draft.staged_blobs.add_blob(weights), classes)
        draft.update_state(experts=experts)

    def finalize_model(self) -> None:
        """Fit and stage the classifier's decision stage, the detector and the predictions for the held-out clips."""
        draft = self._draft
        labels = self.examples.labels
        names = draft.state.class_names
        add_blob = draft.staged_blobs.add_blob
        draft.update_state(arbiter="", open_set="", detector="")
        fit = self._create_classifier_fitter().fit_decision(draft.load_model())
        if fit.model.arbiter and fit.model.open_set:
            draft.update_state(
                arbiter=add_blob(encode_arbiter(fit.model.arbiter)),
                open_set=add_blob(encode_open_set(fit.model.open_set)),
            )
        rows = np.flatnonzero(self.examples.held_out)
        predictions = {
            self._replay_set.records[row].digest: ValidationPrediction(names[labels[row]], names[label], familiarity)
            for row, label, familiarity in zip(
                rows, fit.validation_labels, fit.validation_familiarity.tolist(), strict=True
            )
            if labels[row] != fit.model.background_index
        }
        draft.leave_one_out = self._score_small_classes(fit.model.background_index)
        draft.notes += review_clips(draft, self.runner, self._replay_set)
        if self._wait_for_detector:
            detector = self._wait_for_detector()
            draft.update_state(detector=add_blob(encode_detector(detector)))
            predictor = TorchPredictor(self.runner, fit.validation_model)
            predictions = add_event_familiarities(predictions, draft, predictor, detector)
        draft.update_state(validation_predictions=add_blob(encode_validation_predictions(predictions)))

    def _score_small_classes(self, background_index: int | None) -> ValidationMetrics | None:
        """Test the classes without held-out clips by leaving one out. It needs a bundled encoder."""
        labels = self.examples.labels
        is_activity = labels != background_index
        test_mask = is_activity & ~np.isin(labels, labels[self.examples.held_out])
        if not (self.runner.recipe.has_bundled_encoder and test_mask.any()):
            return None
        embeddings = normalise_rows(self.get_embeddings()[is_activity, EMBEDDING_COLUMNS]).astype(np.float32)
        activity_labels = np.unique(labels[is_activity], return_inverse=True)[1]
        if activity_labels.max() == 0:
            return None
        return compute_leave_one_out_metrics(embeddings, activity_labels, test_mask[is_activity])

    def _create_classifier_fitter(self) -> ClassifierFitter:
        # Not an attribute: the reference cycle would keep the clips in device memory until garbage collection.
        return self.runner.recipe.method.create_fitter(self)

    def _broadcast_indices(self, indices: Indices) -> Indices:
        """Return the leader's `indices`, because another rank's device may round a close assignment differently."""
        return self._draft.options.ranks.broadcast_arrays({"indices": indices})["indices"]

    def _get_cached_features(self, readout_set: ReadoutSet, kind: str, blob_hash: str) -> Floats:
        state = self._draft.state

        def compute_features(rows: Indices) -> Floats:
            network = self.runner.load_frozen_network(kind, self._draft.load_blob(blob_hash))
            return self.runner.embed_batches(network, readout_set.iter_batches(rows))

        key = blobs.compute_sha256(repr((blob_hash, state.spec, self.runner.recipe, state.person_count)).encode())
        return self._draft.feature_cache.get_or_compute_features(key, readout_set.row_keys, compute_features)

    def _embed_rows(self, rows: Indices) -> Floats:
        runner = self.runner
        encoder = runner.load_frozen_network(runner.encoder_kind, self._draft.load_blob(self._draft.state.encoder))
        return runner.embed_batches(encoder, runner.iter_unaugmented_batches(self.examples.clips, rows))
