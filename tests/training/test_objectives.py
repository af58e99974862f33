import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from increhar import Recipe, get_layout
from increhar.networks.runner import NetworkRunner
from increhar.papers.reconstruction import ReconstructionObjective
from increhar.skeleton.input_spec import InputSpec
from increhar.training.augmentation import ClipAugmenter
from increhar.training.loop import TrainingRun, compute_one_cycle_factor, run_training_loop
from increhar.training.self_supervised import ContrastiveObjective, compute_info_nce_loss
from increhar.training.training_set import BatchGenerator, StratifiedSampler
from tests.support import PROBE_CLIPS, TINY_PAPER_RECIPE, TINY_RECIPE

SPEC = InputSpec(get_layout("kinect-v1"), 3, "y")
CPU = torch.device("cpu")


def draw_uniform(*shape):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(0))


def create_encoder_and_batches(recipe):
    runner = NetworkRunner(SPEC, recipe, "cpu")
    clips = runner.prepare_training_clips([clip.to_network_input() for clip in PROBE_CLIPS])
    batches = BatchGenerator(
        clips, StratifiedSampler(np.ones(len(clips)), CPU), ClipAugmenter(recipe, SPEC.layout, clips)
    )
    return runner.create_network(runner.encoder_kind, 0), batches


class QuadraticObjective(nn.Module):
    draw_count = 1

    def __init__(self):
        super().__init__()
        self.position = nn.Parameter(draw_uniform(2, 3, 4, 5).contiguous(memory_format=torch.channels_last))

    def forward(self, uniform):
        return (self.position.flatten() - torch.arange(120) / 60).square().sum()


@pytest.mark.parametrize("paper", [False, True])
def test_the_loop_matches_torchs_optimiser(paper):
    actual = QuadraticObjective()
    reference = QuadraticObjective()
    run_training_loop(
        actual, Recipe(optimiser="adam", schedule="constant") if paper else Recipe(), TrainingRun(30, 0.01)
    )
    optimiser_class, options = (torch.optim.Adam, {}) if paper else (torch.optim.AdamW, {"betas": (0.9, 0.99)})
    optimiser = optimiser_class(reference.parameters(), weight_decay=Recipe.weight_decay, **options)
    for step in range(30):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 if paper else compute_one_cycle_factor((step + 0.5) / 30))
        optimiser.zero_grad()
        reference(None).backward()
        optimiser.step()
    torch.testing.assert_close(actual.position, reference.position)
    assert not torch.allclose(actual.position, QuadraticObjective().position, atol=0.05)


def test_rows_are_sampled_in_proportion_to_their_weights():
    sampler = StratifiedSampler(np.array([0, 1, 0, 3, 0.0]), CPU)
    assert sampler(draw_uniform(8)).tolist() == [1, 1, 3, 3, 3, 3, 3, 3]
    assert sampler(torch.tensor([0, 1 - 1e-9])).tolist() == [1, 3]


def test_info_nce_matches_its_definition():
    queries, keys, negatives = nn.functional.normalize(draw_uniform(3, 5, 8) - 0.5, dim=2).double()
    losses = []
    for query, key in zip(queries, keys, strict=True):
        positive = math.exp(query @ key / 0.07)
        losses.append(
            -math.log(positive / (positive + sum(math.exp(query @ negative / 0.07) for negative in negatives)))
        )
    assert compute_info_nce_loss(queries, keys, negatives, 0.07).item() == pytest.approx(np.mean(losses))


def test_the_key_encoder_is_a_moving_average_and_the_queue_is_fifo():
    encoder, batches = create_encoder_and_batches(TINY_RECIPE)
    objective = ContrastiveObjective(encoder, batches, batches.augmenter, TINY_RECIPE)
    query = objective.query[-1].weight
    key = objective.key[-1].weight
    with torch.no_grad():
        query += 1
    expected = 0.99 * key + 0.01 * query
    queue = objective.queue.clone()
    objective(draw_uniform(4, objective.draw_count)).backward()
    torch.testing.assert_close(key, expected)
    assert key.grad is None and query.grad.any()
    assert objective.queue.shape == (len(PROBE_CLIPS), 128)
    assert torch.equal(objective.queue[4:], queue[:-4]) and not torch.equal(objective.queue[:4], queue[:4])


@pytest.mark.parametrize("decoder", ["fixed-weights", "fixed-states"])
def test_the_decoder_receives_zeros_or_the_state_and_its_l1_loss_decreases(decoder):
    encoder, batches = create_encoder_and_batches(
        replace(TINY_PAPER_RECIPE, frames=90)
    )  # longer than any clip, so there is padding
    objective = ReconstructionObjective(encoder, decoder, batches)
    decoder_calls = []
    objective.decoder.register_forward_pre_hook(lambda _, inputs: decoder_calls.append(inputs))
    uniform = draw_uniform(4, objective.draw_count)
    clips = batches(uniform)[1]
    loss = objective(uniform)
    states = encoder(clips)
    (inputs, initial_state) = decoder_calls[0]
    assert torch.equal(initial_state[0], states)
    assert (inputs == (states[:, None] if decoder == "fixed-states" else 0)).all()
    errors = (objective.decode_states(states, 90).reshape(4, 1, 90, 20, 3) - clips[..., :3]).abs()
    torch.testing.assert_close(loss, errors[clips[..., 3] == 0].mean())

    before = objective.decoder.weight_hh_l0.clone()
    run_training_loop(objective, TINY_PAPER_RECIPE, TrainingRun(25, 0.01))
    assert objective(uniform) < 0.7 * loss
    assert torch.equal(objective.decoder.weight_hh_l0, before) == (decoder == "fixed-weights")
