import numpy as np
import pytest
import torch

from increhar.skeleton.figure import generate, join
from tests.support import read_directory_contents, save_npy_clips


@pytest.fixture
def input_directories(tmp_path):
    (tmp_path / "empty").mkdir()
    save_npy_clips(tmp_path / "single", generate("yawn", 1))
    save_npy_clips(tmp_path / "untrimmed", [join(generate("yawn", 12))[0]])
    save_npy_clips(tmp_path / "set" / "yawn", generate("yawn", 3))
    save_npy_clips(tmp_path / "set" / "kick", generate("kick", 3))
    save_npy_clips(tmp_path / "one-class" / "kick", generate("kick", 3))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("add-class --name yawn --data empty", "empty holds no clips. Put"),
        ("add-class --name yawn --data nowhere", "nowhere does not exist"),
        ("add-class --name yawn --data untrimmed", "only one clip, untrimmed/0.npy"),
        ("add-class --name yawn --data set", "without --name"),
        ("add-class --data set/yawn", "pass --name"),
        ("add-class --name wave --data set/yawn", "increhar add-clips"),
        ("add-class --name yawn --data set/yawn --registry nowhere", "no registry at nowhere"),
        ("add-class --name yawn --data set/yawn --device tpu", "Choose auto, cpu"),
        ("add-class --name yawn --data set/yawn --device cuda:99", "--device cpu"),
        ("add-class --name yawn --data set/yawn --seed -1", "--seed must be between"),
        ("add-clips --name Wave --data set/yawn", "Did you mean wave?"),
        ("remove-class --name wav", "Did you mean wave?"),
        ("init --data set --layout kinect-v1", "already a registry"),
        ("init --data set --registry new", "--layout, such as kinect-v1"),
        ("init --data one-class --registry new", "two classes or more"),
        ("init --data set --registry new --layout kinect-v1 --clusters 7", "1 to 6 clusters"),
        ("init --data set --registry new --recipe fast", "no recipe called fast"),
        ("init --data set --registry new --encoder single/0.npy", "is not an encoder file"),
        ("pretrain --data set --out single/0.npy", "exists already"),
        ("pretrain --data single --out e", "two different clips"),
        ("adapt --data set --recipe paper", "sets encoder to gru"),
        ("report --out nowhere/a.html", "nowhere"),
        ("prepare utd-mhad empty out --fold 2", "--fold does not apply"),
        ("predict set --version 9", "no version 9"),
        ("predict set --up sideways", "up axis"),
        ("rollback --expert 7", "numbered 0 to 2"),
        ("versions --expert 7", "numbered 0 to 2"),
        ("versions --registry nowhere", "increhar init"),
        ("gc --registry nowhere", "increhar init"),
        ("prepare utd empty out", "utd-mhad"),
        ("prepare utd-mhad empty out", "no file like a1_s1_t1_skeleton.mat"),
    ],
)
def test_invalid_input_prints_one_error_and_changes_nothing(
    cli, registry, input_directories, tmp_path, command, message
):
    original_contents = read_directory_contents(tmp_path), set(tmp_path.iterdir())
    result = cli(*command.split(), "--json")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
    assert (read_directory_contents(tmp_path), set(tmp_path.iterdir())) == original_contents


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu_recommends_the_cpu(cli, registry, input_directories):
    result = cli("predict", "set", "--device", "cuda")
    assert result.exit_code == 1 and "--device cpu" in result.stderr


def test_one_error_lists_all_invalid_files_before_training(cli, registry, tmp_path):
    directory = save_npy_clips(tmp_path / "yawn", generate("yawn", 3))
    np.save(directory / "joints.npy", np.ones((9, 17, 3)))
    np.save(directory / "nobody.npy", np.zeros((9, 20, 3)))
    (directory / "cut.npy").write_bytes((directory / "0.npy").read_bytes()[:500])
    (directory / "copy.npy").write_bytes((directory / "0.npy").read_bytes())
    original_contents = read_directory_contents(registry)
    result = cli("add-class", "--name", "yawn", "--data", "yawn")
    _, truncated_line, joints_line, empty_line, duplicate_line = result.stderr.splitlines()
    assert "copy.npy is the same clip as yawn/0.npy" in duplicate_line
    assert "cut.npy is truncated" in truncated_line
    assert "joints.npy has 17 joints" in joints_line
    assert "nobody.npy contains no person" in empty_line
    assert (result.exit_code, read_directory_contents(registry)) == (1, original_contents)


def test_a_usage_error_exits_with_status_2(cli):
    assert cli("add-class").exit_code == cli("predict", "a", "--top", 0).exit_code == cli("dance").exit_code == 2
