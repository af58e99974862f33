"""Two processes over gloo, on the loopback address."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from increhar import Recognizer, pretrain
from increhar.store.encoder_file import read_encoder_file
from tests.support import (
    ADDED_CLASSES,
    INITIAL_CLASSES,
    PROBE_CLIPS,
    TINY_RECIPE,
    create_tiny_model,
    generate_class_clips,
    read_directory_contents,
    save_npy_clips,
    start_process,
)

pytestmark = pytest.mark.integration

CLASS_NAMES = [*INITIAL_CLASSES, *ADDED_CLASSES[:2]]


def run_as_rank(rank, port, function, *arguments):
    environment = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    os.environ.update(
        {key: str(value) for key, value in environment.items()}, TORCHELASTIC_RUN_ID="test", GLOO_SOCKET_IFNAME="lo"
    )
    function(rank, *arguments)
    assert not any("gloo" in thread.read_text() for thread in Path("/proc/self/task").glob("*/comm"))


def run_on_two_ranks(function, *arguments):
    if sys.platform != "linux":
        pytest.skip("names the loopback interface as Linux does")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    ranks = [start_process(run_as_rank, rank, port, function, *arguments) for rank in range(2)]
    for rank in ranks:
        rank.join(120)
    return [rank.exitcode for rank in ranks]


def rebuild_model(rank, path, kill_stage, seeds=(0, 0)):
    def track_progress(items, description):
        (path.parent / f"{description} on {rank}").touch()
        for index, item in enumerate(items):
            if rank == 1 and kill_stage and description.startswith(kill_stage) and index == len(items) - 1:
                os.kill(os.getpid(), signal.SIGKILL)
            yield item

    Recognizer(path, device="cpu", progress=track_progress, distributed=True).rebuild(seed=seeds[rank])


def pretrain_encoder(rank, path):
    pretrain(PROBE_CLIPS, path, recipe=TINY_RECIPE, device="cpu", distributed=True)


def test_init_under_torchrun_commits_once_and_is_as_accurate_as_one_process(tmp_path, tiny_recipe_path):
    for name, clips in generate_class_clips(CLASS_NAMES).items():
        save_npy_clips(tmp_path / "clips" / name, clips)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    rendezvous_arguments = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "increhar_cli"]
    init_arguments = [
        "init",
        "--data",
        "clips",
        "--layout",
        "kinect-v1",
        "--recipe",
        tiny_recipe_path,
        "--device",
        "cpu",
        "--json",
    ]
    loopback = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    result = subprocess.run(
        [*torchrun, *rendezvous_arguments, *init_arguments], cwd=tmp_path, env=loopback, capture_output=True, text=True
    )
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 1), result.stderr
    distributed_model = Recognizer.open(tmp_path / ".increhar")
    single_process_model = create_tiny_model(tmp_path / "alone", generate_class_clips(CLASS_NAMES))
    assert (distributed_model.version, distributed_model.verify().versions) == (1, 1)
    assert distributed_model.show().encoder != single_process_model.show().encoder
    test_clips = generate_class_clips(CLASS_NAMES, 20, seed=1)
    assert distributed_model.evaluate(test_clips).accuracy >= max(
        0.95, single_process_model.evaluate(test_clips).accuracy - 0.02
    )


def test_both_ranks_train_the_encoder_and_each_expert_is_trained_once(registry, tmp_path):
    assert run_on_two_ranks(rebuild_model, registry, None) == [0, 0]
    model = Recognizer.open(registry)
    trained = [path.name.split() for path in tmp_path.glob("Training expert*")]
    assert sorted(int(words[2]) for words in trained) == sorted(model.show().experts)
    assert {words[-1] for words in trained} == {"0", "1"}
    assert (len(list(tmp_path.glob("Training the encoder*"))), model.version) == (2, 2)


@pytest.mark.parametrize("kill_stage", ["Training the encoder", "Training expert"])
def test_a_killed_rank_commits_nothing(registry, kill_stage):
    before = read_directory_contents(registry)
    assert run_on_two_ranks(rebuild_model, registry, kill_stage) == [1, -signal.SIGKILL]
    assert read_directory_contents(registry) == before


def test_ranks_with_different_seeds_commit_nothing(registry):
    before = read_directory_contents(registry)
    assert run_on_two_ranks(rebuild_model, registry, None, (0, 1)) == [1, 1]
    assert read_directory_contents(registry) == before


def test_pretraining_writes_one_encoder(tmp_path):
    assert run_on_two_ranks(pretrain_encoder, tmp_path / "encoder") == [0, 0]
    assert len(read_encoder_file(tmp_path / "encoder").trained_digests) == len(PROBE_CLIPS)
    assert [path.name for path in tmp_path.iterdir()] == ["encoder"]
