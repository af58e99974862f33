"""Fit the arbiter and the open-set model in closed form, on a bounded sample of each class and augmented copies."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch

from increhar.model.arbiter import Arbiter, fit_arbiter, fit_inverse_temperature
from increhar.model.cascade import compute_scores_from_features
from increhar.model.decision_head import DecisionHead
from increhar.model.embedding_head import balance_scores, fit_cosine_readout, fit_embedding_gaussians
from increhar.model.open_set import OpenSetModel, fit_open_set
from increhar.networks.clip_normalisation import compute_log_movement
from increhar.networks.runner import InferenceBatch, NetworkRunner
from increhar.skeleton.arrays import Floats, Indices, Mask
from increhar.skeleton.encoder_joints import EMBEDDING_COLUMNS
from increhar.training.augmentation import ClipAugmenter
from increhar.training.loop import create_divergence_error
from increhar.training.training_set import TrainingSet

# Augmented copies simulate people and cameras that a class's clips do not cover.
_COPIES_PER_CLASS = 32
_EFFECTIVE_COPY_COUNT = 8
_MAX_CACHED_ROWS = 3000  # up to this many rows stay in memory between networks


@dataclass(frozen=True)
class ReadoutFit:
    """The fitted models. `validation_models` is the same pair fitted without the held-out clips, if there are any.

    That pair produced `validation_labels` and `validation_familiarity`, and determined the calibration and the
    first stage.
    """

    arbiter: Arbiter
    open_set: OpenSetModel
    validation_models: tuple[Arbiter, OpenSetModel] | None
    validation_labels: Indices
    validation_familiarity: Floats


class ReadoutSet:
    """Rows for the clips in `sample_mask`, followed by augmented copies. `row_keys` are derived from `clip_keys`.

    A copy depends only on its key, so its features can be cached between changes.
    """

    def __init__(
        self, runner: NetworkRunner, examples: TrainingSet, sample_mask: Mask, clip_keys: Sequence[str]
    ) -> None:
        self._runner = runner
        self._examples = examples
        self._sample_mask = sample_mask
        original_rows = np.flatnonzero(sample_mask)
        training_rows = original_rows[~examples.held_out[original_rows]]
        rows_by_class = (
            training_rows[examples.labels[training_rows] == label].tolist() for label in range(examples.class_count)
        )
        copied_rows = np.concatenate(
            [np.resize(sorted(rows, key=clip_keys.__getitem__), _COPIES_PER_CLASS) for rows in rows_by_class]
        )
        self._clip_indices = np.concatenate([original_rows, copied_rows])
        self._original_count = len(original_rows)
        self.row_keys = [clip_keys[row] for row in original_rows.tolist()]
        self.row_keys += [f"{clip_keys[row]}/{index % _COPIES_PER_CLASS}" for index, row in enumerate(copied_rows)]

    def iter_batches(self, rows: Indices) -> Iterable[InferenceBatch]:
        """Return the batches for `rows`, which must be sorted."""
        return (
            self._cached_batches
            if len(rows) == len(self.row_keys) <= _MAX_CACHED_ROWS
            else self._generate_batches(rows)
        )

    @cached_property
    def _cached_batches(self) -> list[InferenceBatch]:
        return list(self._generate_batches(np.arange(len(self.row_keys))))

    def _generate_batches(self, rows: Indices) -> Iterator[InferenceBatch]:
        runner = self._runner
        clips = self._examples.clips
        yield from runner.iter_unaugmented_batches(clips, self._clip_indices[rows[rows < self._original_count]])
        augmenter = ClipAugmenter(runner.recipe, runner.spec.layout, clips)
        for batch_rows in runner.split_rows(rows[rows >= self._original_count]):
            noise = b"".join(
                hashlib.shake_128(self.row_keys[row].encode()).digest(2 * augmenter.draw_count) for row in batch_rows
            )
            uniform = np.frombuffer(noise, "<u2").reshape(len(batch_rows), -1) / np.float32(2**16)
            yield runner.create_batch(
                augmenter(clips[self._clip_indices[batch_rows]], torch.tensor(uniform, device=runner.device))
            )

    def fit_readouts(self, features: Sequence[Floats], class_experts: Indices, background: int | None) -> ReadoutFit:
        """Fit on each network's (rows, width) `features`, encoder first.

        `class_experts` is each class's expert index, and `background` is the background's label, if any.
        """
        if not np.isfinite(sum(values.sum() for values in features)):
            raise create_divergence_error("Training")
        examples = self._examples
        recipe = self._runner.recipe
        labels = examples.labels[self._clip_indices]
        held_out = examples.held_out[self._clip_indices]
        durations = examples.durations[self._clip_indices]
        is_copy = np.arange(len(labels)) >= self._original_count
        batches = self.iter_batches(np.arange(len(labels)))
        log_movement = torch.cat([compute_log_movement(batch.clips, recipe.jitter) for batch in batches]).cpu().numpy()

        def fit_subset(clip_mask: Mask, first_stage: int | None = None) -> tuple[Arbiter, OpenSetModel]:
            rows = clip_mask[self._clip_indices]
            row_labels = labels[rows]
            copy_mask = is_copy[rows]
            sizes = np.bincount(row_labels[~copy_mask])
            weights = examples.compute_sample_weights(self._sample_mask & clip_mask, recipe)[self._clip_indices[rows]]
            # A class's weight is split between its clips and their copies, which count as a few extra clips.
            share = np.where(copy_mask, _EFFECTIVE_COPY_COUNT, sizes[row_labels]) / (
                _EFFECTIVE_COPY_COUNT + sizes[row_labels]
            )
            weights += 1e-9 * copy_mask  # a class's copies may all be of clips that have no weight
            strata = 2 * row_labels + copy_mask
            weights *= (
                share * np.bincount(row_labels, weights * ~copy_mask)[row_labels] / np.bincount(strata, weights)[strata]
            )
            row_features = [values[rows] for values in features]
            speed_groups = examples.speed_groups
            weights /= np.bincount(speed_groups)[speed_groups][row_labels]
            background_group = None if background is None else int(speed_groups[background])
            groups = speed_groups[row_labels]
            embedding_gaussians = None
            if recipe.has_bundled_encoder:
                embeddings = row_features[0][:, EMBEDDING_COLUMNS]
                embedding_gaussians = fit_embedding_gaussians(embeddings, groups, weights, copy_mask, background_group)
            open_set = fit_open_set(
                row_features,
                log_movement[rows],
                groups,
                weights,
                copy_mask,
                background_group,
                first_stage,
                embedding_gaussians,
            )
            # A bundled encoder generalises better than the experts, which a joint regression on their training clips
            # cannot see. It therefore gets a readout of its own.
            encoder_features = row_features[0]
            row_features[0] = encoder_features[:, :0] if recipe.has_bundled_encoder else encoder_features
            sizes = np.bincount(groups[~copy_mask])
            arbiter = fit_arbiter(
                row_features, groups, weights, class_experts, sizes, recipe.ridge, open_set.first_stage, speed_groups
            )
            if recipe.has_bundled_encoder:
                balance = balance_scores(sizes)
                encoder_readout = balance.encoder_weight * fit_cosine_readout(encoder_features, groups, weights)
                arbiter = arbiter.prepend_encoder_readout(encoder_readout, balance.expert_weight)
                open_set = replace(open_set, lead_scale=balance.lead_scale)
            mean_log_durations = np.bincount(row_labels, np.log(durations[rows])) / np.bincount(row_labels)
            return arbiter.expand_speed_groups(
                speed_groups, mean_log_durations.astype(np.float32)
            ), open_set.expand_speed_groups(speed_groups)

        validation_mask = held_out & ~is_copy
        scores = np.empty((0, examples.class_count), np.float32)
        familiarity = np.empty(0, np.float32)
        validation_models = None
        predicted_labels = np.empty(0, np.int64)
        if validation_mask.any():
            head = DecisionHead(*(validation_models := fit_subset(~examples.held_out)), recipe, background)
            outputs = compute_scores_from_features(head, [torch.from_numpy(rows[validation_mask]) for rows in features])
            probabilities, validation_familiarity = head.compute_decision(
                *outputs[:-1],
                movement=torch.from_numpy(log_movement[validation_mask]),
                durations=torch.from_numpy(durations[validation_mask]),
            )
            scores = outputs.scores.numpy()
            familiarity = validation_familiarity.numpy()
            predicted_labels = probabilities.argmax(1).numpy()
        arbiter, open_set = fit_subset(
            np.ones_like(examples.held_out), validation_models[1].first_stage if validation_models else None
        )
        activity_mask = np.arange(examples.class_count) != background
        true_labels = labels[validation_mask]
        rows = activity_mask[true_labels]  # confidences exclude the background
        inverse_temperature = fit_inverse_temperature(
            scores[rows][:, activity_mask], (activity_mask.cumsum() - 1)[true_labels[rows]]
        )
        calibrate = partial(replace, inverse_temperature=np.array(inverse_temperature, np.float32))
        validation_models = validation_models and (calibrate(validation_models[0]), validation_models[1])
        return ReadoutFit(calibrate(arbiter), open_set, validation_models, predicted_labels, familiarity)
