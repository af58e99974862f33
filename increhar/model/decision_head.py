"""The decision head: maps the networks' features to class probabilities and a familiarity."""

from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from increhar.config.recipe import Recipe
from increhar.model.arbiter import Arbiter
from increhar.model.open_set import MIN_SQUARED_DISTANCE, ClassGaussians, OpenSetModel
from increhar.model.parameters import ModelParameters
from increhar.model.speed_groups import DurationLogProbabilities

_MASKED_SCORE = -1e4  # added to a score to exclude it from the maximum


class MahalanobisDistance(nn.Module):
    """Maps one network's (clips, width) features to (clips, classes) log squared distances minus the class limits."""

    def __init__(self, gaussians: ClassGaussians) -> None:
        super().__init__()
        centres = torch.tensor(gaussians.centres)
        self.width = len(gaussians.whitening)
        self.whitening = nn.Buffer(torch.tensor(gaussians.whitening))
        self.limits = nn.Buffer(torch.tensor(gaussians.limits))
        self.offset = nn.Buffer(-centres.mean(0))  # centring both operands keeps the squared terms small
        centres += self.offset
        self.centre_weights = nn.Buffer(-2 * centres.T.contiguous())
        self.centre_squared_norms = nn.Buffer(centres.square().sum(1) + MIN_SQUARED_DISTANCE)

    def forward(self, features: Tensor) -> Tensor:
        whitened = torch.addmm(self.offset, nn.functional.normalize(features[:, -self.width :]), self.whitening)
        distances = torch.addmm(self.centre_squared_norms, whitened, self.centre_weights) + whitened.square().sum(
            1, keepdim=True
        )
        return distances.clamp(min=MIN_SQUARED_DISTANCE).log() - self.limits


class DecisionHead(nn.Module):
    """The scoring steps of the cascade: the first stage can exit early, or the arbiter combines three networks.

    All weights come from the version's blobs or its `recipe`. `background_index` is the index of the background class,
    or None.
    """

    def __init__(self, arbiter: Arbiter, open_set: OpenSetModel, recipe: Recipe, background_index: int | None) -> None:
        super().__init__()
        self.recipe = recipe
        self.background_index = background_index
        self.first_stage = open_set.first_stage
        self.inverse_temperature = float(arbiter.inverse_temperature)
        self.small_class_bias = nn.Buffer(torch.tensor(arbiter.small_class_bias))
        expert_count = int(arbiter.pairs.max()) + 1
        gaussians = open_set.gaussians
        self.encoder_distance = MahalanobisDistance(gaussians[0])
        self.experts_have_gaussians = len(gaussians) > expert_count
        self.expert_distances = nn.ModuleList(
            MahalanobisDistance(gaussians[1 + expert]) if self.experts_have_gaussians else nn.Identity()
            for expert in range(expert_count)
        )
        self.expert_width = recipe.block_widths[-1]
        self.encoder_width = arbiter.readouts.shape[1] - 1 - self.expert_width * arbiter.pairs.shape[1]
        self.encoder_weight = open_set.encoder_weight
        self.min_lead = recipe.sure_lead * open_set.lead_scale
        first_gaussians = open_set.gaussians[open_set.first_stage]
        self.first_limits = nn.Buffer(torch.tensor(first_gaussians.limits))
        centres = np.vstack([first_gaussians.centres, open_set.background_features])  # classes, then background windows
        limits = np.pad(first_gaussians.limits, (0, len(open_set.background_features)))
        self.first_distance = MahalanobisDistance(replace(first_gaussians, centres=centres, limits=limits))
        class_experts = torch.tensor(arbiter.class_experts)
        self.pairs = nn.Buffer(torch.tensor(arbiter.pairs))
        self.score_columns = nn.Buffer(torch.tensor(arbiter.score_columns))
        self.readouts = nn.Buffer(torch.tensor(np.hstack(list(arbiter.readouts)), dtype=torch.float32))
        self.expert_penalty = nn.Buffer(_MASKED_SCORE * (class_experts != torch.arange(expert_count)[:, None]))
        self.background_penalty = nn.Buffer(
            _MASKED_SCORE * (torch.arange(len(class_experts)) == (-1 if background_index is None else background_index))
        )
        self.min_movement = nn.Buffer(torch.tensor(open_set.min_movement))
        self.duration_model = (
            DurationLogProbabilities(arbiter.speed_groups, arbiter.mean_log_durations, recipe.tempo_deviation)
            if len(arbiter.speed_groups)
            else None
        )

    @classmethod
    def from_parameters(cls, model: ModelParameters, recipe: Recipe) -> Self:
        """Build the head of a `model` that has an arbiter."""
        assert model.arbiter and model.open_set
        return cls(model.arbiter, model.open_set, recipe, model.background_index)

    def measure_distances(self, first_features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (clips, classes) distances minus their limits, and the (clips,) distance to the background."""
        distances = self.first_distance(first_features)
        class_count = len(self.first_limits)
        if self.background_index is None:
            return distances, torch.full_like(distances[:, 0], -_MASKED_SCORE)
        # `torch.cond` needs standard strides, and `contiguous` would keep those of a slice that has one row.
        class_distances = distances[:, :class_count].clone(memory_format=torch.contiguous_format)
        return class_distances, distances[:, class_count:].amin(1)

    def may_prefer_mirror(self, distances: Tensor) -> Tensor:
        """Return a (clips,) mask of the clips whose first-stage familiarity is below `mirror_below`."""
        return self._find_nearest_activity(distances)[0].sigmoid() < self.recipe.mirror_below

    def prefers_mirror(self, distances: Tensor, mirror_distances: Tensor, mirrorable: Tensor) -> Tensor:
        """Return a (clips,) mask of the clips whose mirror image is `mirror_odds` times as familiar to the first stage.

        Its familiarity must also exceed `mirror_floor`, and its nearest class must be in the mask `mirrorable`.
        """
        log_odds = self._find_nearest_activity(distances)[0]
        mirror_log_odds, label = self._find_nearest_activity(mirror_distances)
        is_more_familiar = (mirror_log_odds - log_odds).exp() > self.recipe.mirror_odds
        return is_more_familiar & (mirror_log_odds.sigmoid() > self.recipe.mirror_floor) & mirrorable[label]

    def _find_nearest_activity(self, distances: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log odds of the first stage's familiarity, and the class that it refers to."""
        return (self.background_penalty - self.recipe.distance_weight * distances).max(1)

    def score_first_stage(self, distances: Tensor) -> tuple[Tensor, Tensor]:
        """Return (clips, classes) scores for the first stage's `distances`, and a (clips,) mask of uncertain clips.

        A clip needs the arbiter if its top two scores are close, or if it is near the limit of its best class.
        """
        recipe = self.recipe
        scores = self.small_class_bias - self.first_limits - distances  # the nearest class scores highest
        top_scores, top_classes = scores.topk(2)
        class_distance = distances.gather(1, top_classes[:, :1])[:, 0]
        is_borderline = (class_distance > -recipe.borderline_inside) & (class_distance < recipe.borderline_outside)
        return recipe.early_exit_scale * scores, is_borderline | (top_scores[:, 0] - top_scores[:, 1] < self.min_lead)

    def select_expert_pairs(self, scores: Tensor) -> Tensor:
        """Return, for (clips, classes) `scores`, the row of `pairs` whose experts cover each clip's best classes."""
        return (scores[:, None] + self.expert_penalty).amax(2)[:, self.pairs].sum(2).argmax(1)

    def score_expert_pairs(
        self, pair_indices: Tensor, embeddings: Tensor, features: Tensor, distances: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the arbiter's scores and the mean distances over its networks, both (clips, classes).

        Args:
            pair_indices: (clips,) rows of `pairs`.
            embeddings: (clips, width) encoder features.
            features: (clips, experts per pair, width) features of the selected experts.
            distances: (clips, experts per pair, classes) distances of the selected experts.
        """
        inputs = torch.cat([embeddings, features.flatten(1), torch.ones_like(embeddings[:, :1])], 1)
        scores = (inputs @ self.readouts).gather(
            1, self.score_columns.index_select(0, pair_indices)
        ) + self.small_class_bias
        distance_sum = self.encoder_weight * self.encoder_distance(embeddings) + distances.sum(1)
        return scores, distance_sum / (self.encoder_weight + distances.shape[1])

    def compute_decision(
        self, scores: Tensor, distances: Tensor, background_margins: Tensor, *, movement: Tensor, durations: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the (clips, classes) probabilities, and the (clips,) familiarity for the best class.

        Familiarity is < 0.5 if the clip is too far from its class, moves too little for it, or is nearer to background.

        Args:
            scores, distances, background_margins: (clips, classes), as in `ClassScores`.
            movement: (clips,) result of `compute_log_movement`.
            durations: (clips,) durations in frames.
        """
        recipe = self.recipe
        logits = self.inverse_temperature * scores
        logits = logits + self.duration_model(durations) if self.duration_model else logits
        activity_logits = logits + self.background_penalty
        best_logit, label = activity_logits.max(1)
        distance = distances.gather(1, label[:, None])[:, 0]
        stillness = (self.min_movement[label] - movement).relu()
        log_odds = -recipe.distance_weight * distance - recipe.stillness_weight * stillness
        if self.background_index is not None:
            # Far inside a class's limit, the high log odds would otherwise outweigh any background window.
            margin = background_margins.gather(1, label[:, None])[:, 0].relu() * (-distance).clamp(min=1)
            log_odds = torch.minimum(
                log_odds - recipe.background_weight * margin, best_logit - logits[:, self.background_index]
            )
        return activity_logits.softmax(1), log_odds.sigmoid()
