"""The early-exit cascade: the first stage selects a clip or its mirror image, and two experts decide close cases."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from increhar.model.decision_head import DecisionHead
from increhar.networks.clip_normalisation import compute_log_movement, mirror_clips

# Maps clips and the (clips,) index of each one's expert to (clips, width) features and (clips, classes) distances.
type ExpertRunner = Callable[[Tensor, Tensor], Sequence[Tensor]]
type _Tensors = tuple[Tensor, ...]


class ClassScores(NamedTuple):
    scores: Tensor  # (clips, classes)
    distances: Tensor  # (clips, classes), minus the class limits
    background_margins: Tensor  # (clips, classes), positive where a background window is nearer than the class
    mirrored: Tensor  # (clips,) mask


class CascadeStage(nn.Module):
    """Maps normalised clips to one expert's features and distances."""

    def __init__(self, network: nn.Module, distance: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.distance = distance

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        features = self.network(clips)
        return features, self.distance(features)


class ExpertBank(nn.Module):
    """An `ExpertRunner` that runs each expert once, on all of its clips."""

    def __init__(self, head: DecisionHead, networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(map(CascadeStage, networks, head.expert_distances))

    def forward(self, clips: Tensor, expert_indices: Tensor) -> list[Tensor]:
        order = expert_indices.argsort()
        groups = order.split(expert_indices.bincount().tolist())
        outputs = [stage(clips[rows]) for stage, rows in zip(self.stages, groups, strict=False) if len(rows)]
        return [torch.cat(parts)[order.argsort()] for parts in zip(*outputs, strict=True)]


class Cascade(nn.Module):
    """`mirror_indices` maps each joint to its left-right counterpart. `torch.export` takes it for one clip."""

    def __init__(
        self,
        head: DecisionHead,
        encoder: Callable[[Tensor], Tensor],
        experts: ExpertRunner,
        mirror_indices: Sequence[int],
    ) -> None:
        super().__init__()
        self.head = head
        self.encoder = encoder
        self.experts = experts
        self.mirror_indices = nn.Buffer(torch.tensor(mirror_indices))

    def forward(self, clips: Tensor, durations: Tensor, mirrorable: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Classify normalised clips.

        Args:
            clips: (clips, people, frames, joints, channels).
            durations: (clips,) durations in frames at the training frame rate.
            mirrorable: (classes,) mask of the classes that a mirrored clip may be assigned to.

        Returns:
            (clips, classes) probabilities, (clips,) familiarity, and a (clips,) mask of the mirrored results.
        """
        *scores, mirrored = self.compute_scores(clips, mirrorable)
        movement = compute_log_movement(clips, self.head.recipe.jitter)
        return *self.head.compute_decision(*scores, movement=movement, durations=durations), mirrored

    def compute_scores(self, clips: Tensor, mirrorable: Tensor) -> ClassScores:
        """Score the view that `DecisionHead.prefers_mirror` selects. Class thresholds take no part in that."""
        head = self.head

        def select_view(features: Tensor, distances: Tensor, background: Tensor, _: Tensor, clips: Tensor) -> _Tensors:
            mirror_features, mirror_distances, mirror_background = self._run_first_stage(
                mirror_clips(clips, self.mirror_indices)
            )
            mirrored = head.prefers_mirror(distances, mirror_distances, mirrorable)
            return (
                torch.where(mirrored[:, None], mirror_features, features),
                torch.where(mirrored[:, None], mirror_distances, distances),
                # A movement that was taught as background stays rejected, even if its mirror image is a class.
                torch.where(mirrored, background.minimum(mirror_background), background),
                mirrored,
            )

        features, distances, background = self._run_first_stage(clips)
        features, distances, background, mirrored = _update_rows(
            head.may_prefer_mirror(distances) & mirrorable.any(),
            select_view,
            (features, distances, background, torch.zeros_like(background, dtype=torch.bool)),
            (clips,),
        )
        margins = distances + head.first_limits - background[:, None]
        scores, uncertain = head.score_first_stage(distances)
        scores, distances = _update_rows(
            uncertain, self._score_with_experts, (scores, distances), (clips, features, mirrored)
        )
        return ClassScores(scores, distances, margins, mirrored)

    def _run_first_stage(self, clips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if first_stage := self.head.first_stage:
            features = self.experts(clips, clips.new_full(clips.shape[:1], first_stage - 1, dtype=torch.int64))[0]
        else:
            features = self.encoder(clips)
        return features, *self.head.measure_distances(features)

    def _score_with_experts(
        self, scores: Tensor, distances: Tensor, clips: Tensor, first_features: Tensor, mirrored: Tensor
    ) -> _Tensors:
        head = self.head
        is_mirrored = mirrored.reshape(-1, *[1] * (clips.ndim - 1))
        clips = torch.where(is_mirrored, mirror_clips(clips, self.mirror_indices), clips)
        pair_indices = head.select_expert_pairs(scores)
        pairs = head.pairs[pair_indices]
        features, pair_distances = (
            output.unflatten(0, pairs.shape)
            for output in self.experts(clips.repeat_interleave(pairs.shape[1], 0), pairs.flatten())
        )
        if not head.experts_have_gaussians:
            pair_distances = distances[:, None].expand(-1, pairs.shape[1], -1)
        embeddings = self.encoder(clips) if head.first_stage else first_features
        return head.score_expert_pairs(pair_indices, embeddings, features, pair_distances)


def _update_rows(mask: Tensor, update: Callable[..., _Tensors], values: _Tensors, context: _Tensors) -> _Tensors:
    """Replace the rows of `values` that `mask` selects by `update(*values, *context)` of those rows alone."""
    if torch.compiler.is_exporting():  # an exported graph has one row
        return torch.cond(
            mask[0], update, lambda *inputs: tuple(tensor.clone() for tensor in inputs[: len(values)]), values + context
        )
    rows = mask.nonzero()[:, 0]
    if len(rows) in (0, len(mask)):
        return update(*values, *context) if len(rows) else values
    updated = update(*(tensor[rows] for tensor in values + context))
    return tuple(tensor.index_copy(0, rows, new_rows) for tensor, new_rows in zip(values, updated, strict=True))


class _FeatureLookup(nn.Module):
    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.features = features

    def forward(self, row_numbers: Tensor) -> Tensor:
        return self.features[row_numbers.flatten()]


def compute_scores_from_features(head: DecisionHead, features: Sequence[Tensor]) -> ClassScores:
    """Return `Cascade.compute_scores` for precomputed (clips, width) `features` of the encoder and each expert."""
    encoder, *experts = map(_FeatureLookup, features)
    row_numbers = torch.arange(len(features[0])).reshape(-1, 1, 1, 1, 1)
    cascade = Cascade(head, encoder, ExpertBank(head, experts), [0])
    return cascade.compute_scores(row_numbers, torch.zeros(len(head.first_limits), dtype=torch.bool))
