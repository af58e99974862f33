from copy import deepcopy
from dataclasses import replace

import pytest
import torch

from increhar import Layout, get_layout
from increhar.config.recipe import get_recipe
from increhar.networks.devices import select_compute_dtype
from increhar.networks.embedding_network import copy_with_weights
from increhar.networks.runner import NetworkRunner
from increhar.networks.skeleton_graph import compute_spatial_partitions
from increhar.skeleton.input_spec import InputSpec
from tests.support import TINY_RECIPE

SPEC = InputSpec(get_layout("kinect-v1"), 3, "y")
KINDS = ("compact", "published", "gru")


def create_network(kind, seed=0, recipe=TINY_RECIPE):
    return NetworkRunner(SPEC, recipe, "cpu").create_network(kind, seed)


def make_batch(people=1):
    clips = torch.randn(5, people, 16, 20, 4, generator=torch.Generator().manual_seed(0))
    clips[..., 3] = 0
    return clips


def test_partitions_of_a_fork_match_a_manual_calculation():
    fork = Layout("fork", ("a", "b", "c", "d"), (("a", "b"), ("b", "c"), ("b", "d")), "a")
    same, nearer, farther = compute_spatial_partitions(fork).tolist()
    assert same == torch.eye(4).tolist()
    assert nearer == [[0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 1, 0, 0]]
    assert farther == [[0, 1, 0, 0], [0, 0, 0.5, 0.5], [0, 0, 0, 0], [0, 0, 0, 0]]


def test_neighbours_at_equal_depth_are_in_the_first_partition():
    ring = Layout("ring", ("a", "b", "c"), (("a", "b"), ("a", "c"), ("b", "c")), "a")
    assert compute_spatial_partitions(ring)[0].tolist() == [[1, 0, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]]


@pytest.mark.parametrize("kind", KINDS)
def test_freezing_and_saving_keep_the_features(kind):
    network = create_network(kind, recipe=replace(TINY_RECIPE, dropout=0.5))
    network(3 * make_batch() + 1)  # updates the batch norms' statistics
    loaded = copy_with_weights(create_network(kind, seed=1), network.to_weights())
    torch.testing.assert_close(
        loaded.freeze_for_inference(torch.float32)(make_batch()), network.eval()(make_batch()), atol=1e-5, rtol=1e-4
    )


@pytest.mark.skipif(
    select_compute_dtype(torch.device("cpu")) != torch.bfloat16, reason="needs a processor with bfloat16"
)
@pytest.mark.parametrize("channels", [(16, 32), (1, 7)])
def test_bfloat16_gives_nearly_the_same_features(channels):
    network = create_network("compact", recipe=replace(TINY_RECIPE, channels=channels))
    network(3 * make_batch() + 1)
    reduced_precision = deepcopy(network).freeze_for_inference(torch.bfloat16)
    inputs = network.compute_input_channels(make_batch(people=2)).bfloat16()
    torch.testing.assert_close(
        reduced_precision.embed_channels(inputs), network.eval()(make_batch(people=2)), atol=0.02, rtol=0.02
    )
    torch.testing.assert_close(
        reduced_precision.embed_channels(inputs[2:3]), reduced_precision.embed_channels(inputs)[2:3], atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("kind", KINDS)
def test_an_absent_second_person_changes_nothing(kind):
    network = create_network(kind).eval()
    pair = make_batch(people=2)
    pair[:, 1, ..., 3] = 1
    torch.testing.assert_close(network(pair), network(pair[:, :1]))


def test_the_grus_forward_state_is_that_of_the_last_real_frame():
    network = create_network("gru")
    padded = make_batch()
    padded[:, :, 10:] = torch.tensor([0.0, 0, 0, 1])
    _, states = network.gru(padded[:, 0, :10, :, :3].flatten(2))
    torch.testing.assert_close(network(padded)[:, : TINY_RECIPE.gru_units], states[0])


def test_the_papers_networks_have_the_published_shapes():
    recipe = get_recipe("paper")
    units = create_network("published", recipe=recipe).units
    gru = create_network("gru", recipe=recipe)
    assert [unit.in_time[2].out_channels for unit in units] == [64] * 3 + [128] * 3 + [256] * 3
    assert [unit.in_time[2].stride[0] for unit in units] == [1, 1, 2] * 3
    assert [unit.shortcut is not None for unit in units] == [False] + [True] * 8
    assert (gru.width, gru.gru.num_layers, gru.gru.bidirectional) == (2048, 3, True)


def test_creating_a_network_preserves_the_global_rng_state():
    before = torch.get_rng_state()
    create_network("compact", seed=5)
    assert torch.equal(torch.get_rng_state(), before)
