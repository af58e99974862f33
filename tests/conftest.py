import errno
import io
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
import yaml
from filelock import FileLock
from hypothesis import settings
from threadpoolctl import threadpool_limits

from increhar import Recognizer
from increhar_cli.main import main
from tests.support import (
    ADDED_CLASSES,
    INITIAL_CLASSES,
    OPEN_SET_RECIPE,
    TINY_RECIPE,
    create_tiny_model,
    generate_class_clips,
    make_os_error_stub,
    require_format_sample,
    require_pose_models,
)

# Rounding depends on the thread count, so fix it, also for the processes that tests start.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
torch.set_num_threads(1)
threadpool_limits(1)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime directly

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def build_cached_registry(tmp_path_factory):
    """Return a function that gives the path of the registry `name`. Only its first caller runs `build(path)`."""
    base_directory = tmp_path_factory.getbasetemp()
    cache_directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    cache_directory = Path(os.environ.get("INCREHAR_TEST_CACHE", cache_directory))

    def get_or_build(name, build):
        with FileLock(cache_directory / f"{name}.lock"):
            if not (cache_directory / name).exists():
                build(path := tmp_path_factory.mktemp(f"{name}-") / "registry")
                path.rename(cache_directory / name)
        return cache_directory / name

    return get_or_build


@pytest.fixture(scope="session")
def initial_registry_template(build_cached_registry):
    return build_cached_registry("first", lambda path: create_tiny_model(path, generate_class_clips(INITIAL_CLASSES)))


@pytest.fixture(scope="session")
def extended_registry_template(build_cached_registry, initial_registry_template):
    def add_classes(path):
        shutil.copytree(initial_registry_template, path)
        for name, clips in generate_class_clips(ADDED_CLASSES).items():
            Recognizer(path, device="cpu").add_class(name, clips)

    return build_cached_registry("grown", add_classes)


@pytest.fixture
def registry(tmp_path, initial_registry_template, monkeypatch):
    """A copy of a registry with INITIAL_CLASSES, at the default registry path."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(initial_registry_template, tmp_path / ".increhar")


@pytest.fixture
def model(registry):
    return Recognizer.open(registry, device="cpu")


@pytest.fixture
def extended_model(tmp_path, extended_registry_template):
    """The initial model plus the five ADDED_CLASSES, with one version for each."""
    return Recognizer.open(shutil.copytree(extended_registry_template, tmp_path / "grown"), device="cpu")


@pytest.fixture(scope="session")
def open_set_registry_template(build_cached_registry):
    return build_cached_registry(
        "keen", lambda path: create_tiny_model(path, generate_class_clips(INITIAL_CLASSES, 30), recipe=OPEN_SET_RECIPE)
    )


@pytest.fixture
def open_set_model(tmp_path, open_set_registry_template, monkeypatch):
    """A model of INITIAL_CLASSES that rejects untaught movements, at the default registry path."""
    monkeypatch.chdir(tmp_path)
    return Recognizer.open(shutil.copytree(open_set_registry_template, tmp_path / ".increhar"), device="cpu")


@pytest.fixture(scope="session")
def pushup_video_path():
    require_pose_models()
    return require_format_sample("video/pushup/correct1.mp4")


@pytest.fixture
def force_float32(monkeypatch):
    """Predict in float32, even on a processor that supports bfloat16."""
    monkeypatch.setattr("increhar.networks.runner.select_compute_dtype", lambda device: torch.float32)


@pytest.fixture
def simulate_read_only_mount(monkeypatch):
    """Return a function that makes later writes fail. It patches `open`, because permissions do not stop root."""

    def mount_read_only():
        raise_read_only = make_os_error_stub(errno.EROFS)
        real_open = io.open
        real_os_open = os.open
        monkeypatch.setattr(
            io,
            "open",
            lambda path, mode="r", *args, **kwargs: (real_open if "r" in mode else raise_read_only)(
                path, mode, *args, **kwargs
            ),
        )
        monkeypatch.setattr(
            os,
            "open",
            lambda path, flags, *args, **kwargs: (raise_read_only if flags & 3 else real_os_open)(
                path, flags, *args, **kwargs
            ),
        )

    return mount_read_only


@pytest.fixture
def tiny_recipe_path(tmp_path):
    path = tmp_path / "tiny.yaml"
    path.write_text(yaml.safe_dump(TINY_RECIPE.to_dict()))
    return path


@dataclass
class CliResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json_lines(self):
        assert self.exit_code == 0, self.stderr
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def json(self):
        (document,) = self.json_lines
        return document


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("INCREHAR_REGISTRY", raising=False)

    def run_cli(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return CliResult(exit_info.value.code, *capsys.readouterr())

    return run_cli
