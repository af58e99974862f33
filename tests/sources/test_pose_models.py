import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from increhar import IncreharError
from increhar.sources import pose_models

pytestmark = pytest.mark.integration

pytest.importorskip("pooch")
with zipfile.ZipFile(_bundle := io.BytesIO(), "w") as _file:
    _file.writestr("pose_detector.tflite", bytes(1000))
BUNDLE = _bundle.getvalue()
POSE_LANDMARKER = replace(pose_models.POSE_LANDMARKER, sha256=hashlib.sha256(BUNDLE).hexdigest())


@pytest.fixture
def model_server(monkeypatch, tmp_path):
    """A mock download server that responds with `status` and `body`, and records `requested_paths`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requested_paths.append(self.path)
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(server.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requested_paths = []
        server.status = 200
        server.body = BUNDLE
        monkeypatch.setattr(pose_models, "MODEL_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("INCREHAR_MODEL_CACHE", str(tmp_path / "models"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_model_is_downloaded_once_with_a_warning(model_server, tmp_path, caplog):
    assert (
        POSE_LANDMARKER.ensure_downloaded()
        == POSE_LANDMARKER.ensure_downloaded()
        == tmp_path / "models" / "pose_landmarker_full.task"
    )
    assert POSE_LANDMARKER.cache_path.read_bytes() == BUNDLE
    assert model_server.requested_paths == ["/pose_landmarker/pose_landmarker_full/float16/1/pose_landmarker_full.task"]
    assert caplog.messages == [f"Downloading {POSE_LANDMARKER.download_url}, once."]


@pytest.mark.parametrize(("status", "body"), [(404, BUNDLE), (200, b"<p>Sign in to this network"), (200, BUNDLE[:600])])
def test_failed_download_caches_nothing_and_names_the_manual_steps(model_server, status, body):
    model_server.status = status
    model_server.body = body
    with pytest.raises(
        IncreharError, match=r"Download http.*full\.task to .*models, or pass its path as `pose_model=`"
    ):
        POSE_LANDMARKER.ensure_downloaded()
    assert not POSE_LANDMARKER.cache_path.exists()


def test_a_download_is_verified_but_a_file_in_the_cache_is_not(model_server):
    model = pose_models.POSE_LANDMARKER
    with pytest.raises(IncreharError, match=f"SHA256.*{model.sha256}"):
        model.ensure_downloaded()
    assert not list(model.cache_path.parent.iterdir())
    model.cache_path.write_bytes(BUNDLE)
    assert model.ensure_downloaded().read_bytes() == BUNDLE and len(model_server.requested_paths) == 1
