"""Train an encoder without labels. The default objective is contrastive (MoCo v2)."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from increhar.config.recipe import Recipe
from increhar.config.setting_groups import PretrainingSettings
from increhar.networks.embedding_network import EmbeddingNetwork, seed_torch_rng
from increhar.networks.runner import NetworkRunner
from increhar.networks.weights import Weights
from increhar.progress import ProgressTracker
from increhar.skeleton.layout import Layout
from increhar.training.augmentation import ClipAugmenter
from increhar.training.distributed import RankGroup
from increhar.training.loop import CheckpointOptions, TrainingObjective, TrainingRun, run_training_loop
from increhar.training.training_set import BatchGenerator, StratifiedSampler

PROJECTION_WIDTH = 128


@dataclass(frozen=True)
class PretrainingTask:
    """A self-supervised objective on the device of its clips, with its training length and peak learning rate."""

    objective: TrainingObjective
    epochs: float
    learning_rate: float


class ContrastiveObjective(nn.Module):
    """MoCo v2. A query is a clip from `batches`, and its key is the same clip augmented by `key_augmenter`."""

    def __init__(
        self,
        encoder: EmbeddingNetwork,
        batches: BatchGenerator,
        key_augmenter: ClipAugmenter,
        recipe: PretrainingSettings,
    ) -> None:
        super().__init__()
        self.batches = batches
        self.key_augmenter = key_augmenter
        self.recipe = recipe
        self.draw_count = batches.draw_count + key_augmenter.draw_count
        head = (nn.Linear(encoder.width, encoder.width), nn.ReLU(), nn.Linear(encoder.width, PROJECTION_WIDTH))
        self.query = nn.Sequential(encoder, *head).train()
        # Running statistics, because batch statistics would leak which keys belong to the current queries.
        self.key = copy.deepcopy(self.query).eval().requires_grad_(False)
        # A longer queue would hold several keys of the query's own clip as negatives.
        queue_length = min(recipe.queue, batches.sampler.row_count)
        self.queue = nn.Buffer(nn.functional.normalize(torch.randn(queue_length, PROJECTION_WIDTH)))

    def forward(self, uniform: Tensor) -> Tensor:
        rows, clips = self.batches(uniform[:, : self.batches.draw_count])
        queries = self.query(clips)
        with torch.no_grad():
            for key_tensor, query_tensor in zip(
                self.key.state_dict().values(), self.query.state_dict().values(), strict=True
            ):
                if key_tensor.is_floating_point():
                    key_tensor.lerp_(query_tensor, 1 - self.recipe.momentum)
            keys = self.key(self.key_augmenter(self.batches.clips[rows], uniform[:, self.batches.draw_count :]))
        with torch.autocast(uniform.device.type, enabled=False):
            queries, keys = (nn.functional.normalize(projection.float()) for projection in (queries, keys))
            negatives = self.queue.clone()
            self.queue.copy_(torch.cat([keys, negatives])[: len(negatives)])
            return compute_info_nce_loss(queries, keys, negatives, self.recipe.temperature)


def train_self_supervised(
    runner: NetworkRunner,
    encoder: EmbeddingNetwork,
    clips: Tensor,
    seed: int,
    progress: ProgressTracker,
    ranks: RankGroup,
    checkpoints: CheckpointOptions | None = None,
) -> Weights:
    """Train `encoder` with its architecture's pretraining task. `clips` come from `runner.prepare_training_clips`."""
    recipe = runner.recipe
    with seed_torch_rng(seed):
        task: PretrainingTask = recipe.encoder_architecture.create_pretraining_task(
            encoder, recipe, runner.spec.layout, clips
        )
    steps = recipe.compute_step_count(recipe.encoder_steps, task.epochs, len(clips) / ranks.world_size)
    run = TrainingRun(steps, task.learning_rate, seed, "Training the encoder", progress, checkpoints, ranks)
    run_training_loop(task.objective, recipe, run)
    return ranks.broadcast_arrays(encoder.to_weights())


def create_unlabelled_batches(recipe: Recipe, layout: Layout, clips: Tensor) -> BatchGenerator:
    """Return a generator that samples `clips` uniformly and applies the augmentations of `recipe`."""
    sampler = StratifiedSampler(np.ones(len(clips)), clips.device)
    return BatchGenerator(clips, sampler, ClipAugmenter(recipe, layout, clips))


def create_contrastive_task(
    encoder: EmbeddingNetwork, recipe: Recipe, layout: Layout, clips: Tensor
) -> PretrainingTask:
    """Return the MoCo v2 task that trains `encoder` on `clips`."""
    key_augmenter = ClipAugmenter(build_key_augmentation_recipe(recipe), layout, clips)
    objective = ContrastiveObjective(encoder, create_unlabelled_batches(recipe, layout, clips), key_augmenter, recipe)
    return PretrainingTask(objective.to(clips.device), recipe.pretrain_epochs, recipe.learning_rate)


def build_key_augmentation_recipe(recipe: Recipe) -> Recipe:
    """Return `recipe` with exactly eight augmentations: shear, mirror, rotation, axis mask, time flip, crop, noise
    and blur.
    """
    enabled = dict.fromkeys(("mirror_chance", "axis_mask_chance", "flip_chance", "noise_chance", "blur_chance"), 0.5)
    tracker_keys = ("bone_length", "joint_offset", "joint_jitter")
    disabled = dict.fromkeys(("warp", "amplitude", "stretch", "shift", "joint_mask_chance", *tracker_keys), 0)
    return replace(recipe, shear=0.5, shear_chance=1, turn=30, tilt=30, crop=1 / 6, **enabled, **disabled)  # type: ignore[arg-type]


def compute_info_nce_loss(queries: Tensor, keys: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """Return the mean InfoNCE loss of `queries` against their `keys` and all `negatives`. All rows have unit
    length.
    """
    logits = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ negatives.T], 1) / temperature
    return -logits.log_softmax(1)[:, 0].mean()
