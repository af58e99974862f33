import numpy as np
import pytest
import torch

from increhar import IncreharError
from increhar.networks.embedding_network import seed_torch_rng
from increhar.pretraining.body_motion import render_body_performances, sample_body_programs
from increhar.pretraining.pairs import PairGenerator, PairSettings
from increhar.pretraining.run import EncoderTraining, train_bundled_encoder
from increhar.skeleton.encoder_joints import ENCODER_JOINTS
from increhar.store.bundled_encoder import load_bundled_weights
from increhar_registry import blobs

SETTINGS = EncoderTraining(steps=4, batch=16, pool_batches=1, pool_epochs=3)


@pytest.fixture
def motion_capture_path(tmp_path):
    with seed_torch_rng(0):
        points = render_body_performances(sample_body_programs(4), style=1).flatten(0, 1).numpy()
    np.savez(tmp_path / "motion.npz", points=points, lengths=[48] * 4)
    return tmp_path / "motion.npz"


def interrupt_at_step_2(steps, description):
    for step in steps:
        if step == 2:
            raise KeyboardInterrupt
        yield step


@pytest.mark.parametrize("name", ENCODER_JOINTS)
def test_the_two_views_of_a_pair_are_more_alike_than_unrelated_clips(name):
    with seed_torch_rng(0):
        pairs = PairGenerator(ENCODER_JOINTS[name], PairSettings(), None).generate_pairs(128)
    assert pairs.inputs.isfinite().all() and pairs.targets.isfinite().all()
    first, second = pairs.inputs.float().flatten(2).unbind(1)
    distances = torch.cdist(first, second)
    assert 0 < distances.diagonal().median() < 0.85 * distances.median()


def test_a_resumed_run_gives_the_same_weights_in_the_shipped_shape(tmp_path, motion_capture_path):
    uninterrupted, resumed = tmp_path / "uninterrupted", tmp_path / "resumed"
    train_bundled_encoder(uninterrupted, SETTINGS, motion_capture_path, "cpu")
    with pytest.raises(KeyboardInterrupt):
        train_bundled_encoder(resumed, SETTINGS, motion_capture_path, "cpu", interrupt_at_step_2, checkpoint_seconds=0)
    with pytest.raises(IncreharError, match="other settings"):
        train_bundled_encoder(resumed, SETTINGS, None, "cpu")
    train_bundled_encoder(resumed, SETTINGS, motion_capture_path, "cpu")
    assert resumed.read_bytes() == uninterrupted.read_bytes()
    assert not (tmp_path / "resumed.resume").exists()
    trained_shapes, shipped_shapes = (
        {name: (array.shape, array.dtype) for name, array in weights.items()}
        for weights in (blobs.decode_blob(uninterrupted.read_bytes()), load_bundled_weights("body"))
    )
    assert trained_shapes == shipped_shapes
