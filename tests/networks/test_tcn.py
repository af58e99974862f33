import numpy as np
import pytest
import torch

from increhar import get_layout
from increhar.config.detector_constants import NORMALISER_HISTORY_SAMPLES, TCN_STATE_STEPS
from increhar.networks.stream_normalisation import StreamNormaliser
from increhar.networks.tcn import TCN_CONTEXT_STEPS, DetectorTCN
from increhar.training.augmentation import build_axis_rotations


def make_stream(joints, people=1):
    samples = torch.tensor(np.random.default_rng(0).normal(size=(200, people, joints, 4)), dtype=torch.float32)
    samples[..., 3] = 0
    return samples


@pytest.mark.parametrize("name", ["kinect-v1", "hand21"])
def test_an_output_depends_only_on_its_receptive_field(name):
    layout = get_layout(name)
    normaliser = StreamNormaliser(layout)
    network = DetectorTCN(layout, 3, 16, 2).eval()
    samples = make_stream(len(layout.joints))
    full_output = network(normaliser(samples)[None, NORMALISER_HISTORY_SAMPLES:])
    partial_output = network(normaliser(samples[40:160])[None, NORMALISER_HISTORY_SAMPLES:])
    assert partial_output.shape[1] == (120 - NORMALISER_HISTORY_SAMPLES) // 2 - TCN_CONTEXT_STEPS
    torch.testing.assert_close(partial_output, full_output[:, 20 : 20 + partial_output.shape[1]], atol=1e-4, rtol=0)


@pytest.mark.parametrize("people", [1, 2])
@pytest.mark.parametrize("steps", [1, 7])
def test_streaming_forward_equals_batch_forward(people, steps):
    layout = get_layout("kinect-v1")
    network = DetectorTCN(layout, 3, 16, 2).freeze_for_inference()
    samples = StreamNormaliser(layout)(make_stream(20, people))
    state = torch.rand(1, TCN_STATE_STEPS, 16)
    chunks = []
    for start in range(0, len(samples) - 2, 2 * steps):
        logits, state = network.forward_streaming(samples[None, start : start + 2 + 2 * steps], state)
        chunks.append(logits[0])
    torch.testing.assert_close(torch.cat(chunks)[TCN_STATE_STEPS:], network(samples[None])[0], atol=1e-4, rtol=0)


def test_the_normaliser_is_invariant_to_position_size_and_heading():
    normaliser = StreamNormaliser(get_layout("kinect-v1"))
    samples = make_stream(20)
    moved = samples.clone()
    moved[..., :3] = 250 * samples[..., :3] @ build_axis_rotations(1, torch.tensor(2.0)) + 40
    torch.testing.assert_close(normaliser(moved), normaliser(samples), atol=2e-3, rtol=0)


def test_person_order_and_an_absent_person_do_not_change_the_output():
    layout = get_layout("kinect-v1")
    normaliser = StreamNormaliser(layout)
    network = DetectorTCN(layout, 3, 16, 2).eval()
    pair = make_stream(20, people=2)
    torch.testing.assert_close(network(normaliser(pair)[None]), network(normaliser(pair.flip(1))[None]))
    pair[:, 1] = torch.tensor([0.0, 0, 0, 1])
    torch.testing.assert_close(
        network(normaliser(pair)[None]), network(normaliser(pair[:, :1])[None]), atol=1e-4, rtol=0
    )


def test_freezing_keeps_the_outputs():
    network = DetectorTCN(get_layout("kinect-v1"), 3, 16, 2)
    samples = make_stream(22)[None]
    network(3 * samples + 1)  # updates the batch norms' statistics
    expected = network.eval()(samples)
    torch.testing.assert_close(network.freeze_for_inference()(samples), expected, atol=1e-4, rtol=0)
