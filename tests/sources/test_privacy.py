"""Trace the network calls of programs that run in a network namespace with only loopback, where nothing can leave."""

import json
import os
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
from PIL import Image

from increhar.sources.pose_models import POSE_LANDMARKER
from increhar.sources.video_capture import open_capture
from tests.support import write_video

pytestmark = pytest.mark.integration

UNSHARE = ("unshare", "--map-root-user", "--net")
UNPROTECTED_MEDIAPIPE = """
import sys, mediapipe, numpy
with mediapipe.tasks.vision.PoseLandmarker.create_from_model_path(sys.argv[1]) as task:
    task.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, numpy.zeros((64, 64, 3), "uint8")))
"""


@pytest.fixture
def run_traced(tmp_path):
    """Return a function that runs Python in the namespace, and returns its result and its traced IP calls."""
    pytest.importorskip("onnxruntime")
    if not all(map(shutil.which, ("unshare", "strace", "ip"))):
        pytest.skip("needs unshare, strace and ip")
    if subprocess.run([*UNSHARE, "strace", "true"], capture_output=True).returncode:
        pytest.skip("may not create a network namespace, or trace in it")
    # ONNX Runtime also disables its telemetry if it finds a variable such as CI, so inherit only these.
    inherited_names = ("PATH", "PYTHONPATH", "INCREHAR_MODEL_CACHE", "OMP_NUM_THREADS")
    environment = {name: os.environ[name] for name in inherited_names if name in os.environ}
    environment |= {
        "HOME": str(tmp_path / "home"),
        "TMPDIR": str(tmp_path / "home"),
        "no_proxy": "*",
        "MPLCONFIGDIR": str(tmp_path.parent / "mpl"),
    }
    environment["INCREHAR_MODEL_CACHE"] = str(POSE_LANDMARKER.cache_path.parent)
    (tmp_path / "home").mkdir()

    def run_python(*arguments):
        trace_path = tmp_path / "trace.txt"
        strace = ("strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-o", trace_path)
        command = [*UNSHARE, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *strace, sys.executable, *arguments]
        result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=240)
        assert result.returncode == 0, result.stderr
        return result, [line for line in trace_path.read_text().splitlines() if "AF_INET" in line]

    return run_python


def test_no_interface_opens_a_connection_writes_an_id_or_changes_the_environment(
    run_traced, initial_registry_template, pushup_video_path, tmp_path
):
    with open_capture(pushup_video_path) as video:
        images = [image for _, image in islice(video.images, 5)]
    Image.fromarray(images[0]).save(tmp_path / "a.jpg")
    write_video(tmp_path / "a.mp4", images)
    shutil.copytree(initial_registry_template, tmp_path / "registry")
    result, network_calls = run_traced(
        "-Wignore", Path(__file__).with_name("run_offline.py"), "registry", "a.mp4", "a.jpg"
    )
    assert network_calls == []
    assert [path for path in (tmp_path / "home").rglob("*") if path.is_file()] == []
    assert result.stderr == ""
    cli_output, summary = map(json.loads, result.stdout.splitlines())
    assert "mediapipe33" in str(cli_output)
    assert summary == {
        "has_poses": [True, True],
        "has_classes": True,
        "changed_variables": [],
        "imported_mediapipe": False,
    }


@pytest.mark.usefixtures("pushup_video_path")
def test_the_trace_detects_the_usage_metrics_of_the_unprotected_libraries(run_traced, tmp_path):
    assert run_traced("-c", UNPROTECTED_MEDIAPIPE, POSE_LANDMARKER.cache_path)[1]
    run_traced("-c", "import onnxruntime")
    assert list((tmp_path / "home").rglob("deviceid"))
