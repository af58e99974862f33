"""Run real servers on loopback, and build requests for them."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import yaml
from websockets.sync.client import connect

from tests.support import TINY_RECIPE

# For changes whose accuracy is not tested.
FAST_RECIPE = replace(TINY_RECIPE, encoder_steps=20, expert_steps=5, detector_effort=0.05)
TOKEN = "a-token-for-these-tests"
TIMEOUT_SECONDS = 180  # so that only a hang fails


@dataclass
class RunningServer:
    url: str
    registry: Path
    process: subprocess.Popen | None = None

    def __post_init__(self):
        self.http_client = httpx.Client(base_url=f"{self.url}/api", timeout=TIMEOUT_SECONDS, trust_env=False)
        self.address = "127.0.0.1", int(self.url.rpartition(":")[2])

    def fetch_json(self, method, route, clips=None, **options):
        """Send a request, assert that it succeeded, and return its JSON."""
        response = self.http_client.request(method, route, json=clips and {"clips": clips}, **options)
        assert response.is_success, response.text
        return response.json()

    def connect_websocket(self, query="", **options):
        return connect(f"ws{self.url[4:]}/api/watch?{query}", proxy=None, open_timeout=TIMEOUT_SECONDS, **options)


@contextmanager
def run_server():
    """Run `increhar serve` with no registry. Its temporary files go in the registry's parent directory."""
    with TemporaryDirectory() as directory:  # pytest's tmp_path can exceed the length limit of a Unix socket path
        yield from _start_server_process(Path(directory))


def _start_server_process(directory):
    (directory / "fast.yaml").write_text(yaml.safe_dump(FAST_RECIPE.to_dict()))
    arguments = [
        sys.executable,
        "-m",
        "increhar_cli",
        "serve",
        "--port",
        "0",
        "--recipe",
        "fast.yaml",
        "--device",
        "cpu",
    ]
    environment = os.environ | {"TMPDIR": str(directory), "INCREHAR_REGISTRY": "registry"}
    with (log := directory / "log").open("w") as file:
        process = subprocess.Popen(arguments, cwd=directory, stderr=file, env=environment)
    try:
        url = wait_until(lambda: re.search(r"http://[\d.:]+", log.read_text()) or process.poll())
        assert process.poll() is None, log.read_text()
        yield RunningServer(url[0], directory / "registry", process)
    finally:
        process.terminate()
        process.wait()
    assert "Traceback" not in log.read_text(), log.read_text()


def wait_until(condition):
    for _ in range(20 * TIMEOUT_SECONDS):
        if result := condition():
            return result
        time.sleep(0.05)
    raise TimeoutError


def to_clip_bodies(clips, **fields):
    return [{"points": clip.points.tolist(), "layout": clip.layout.name, "fps": clip.fps, **fields} for clip in clips]


def send_and_receive(socket, frame):
    socket.send(frame if isinstance(frame, str | bytes) else json.dumps(frame))
    return json.loads(socket.recv(TIMEOUT_SECONDS))
