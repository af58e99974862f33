import os
import signal
import subprocess
import sys
import tempfile

import pytest

from increhar.serve import working_directory
from increhar.serve.working_directory import create_working_directory, delete_stale_working_directories
from tests.serve.servers import wait_until

# Loads the module by its path, because importing its package takes seconds.
SERVER_SCRIPT = """
import runpy, sys
with runpy.run_path(sys.argv[1])["create_working_directory"]() as directory:
    (directory / "video.mp4").touch()
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.integration
@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("signal_name", ["SIGHUP", "SIGKILL"])
def test_uploads_are_deleted_after_a_signal_to_the_process_group(tmp_path, signal_name):
    script = f"import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)\n{SERVER_SCRIPT}"  # as without nohup
    with subprocess.Popen(
        [sys.executable, "-c", script, working_directory.__file__],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as server:
        server.stdout.readline()
        assert list(tmp_path.glob("*/video.mp4"))
        os.killpg(server.pid, getattr(signal, signal_name))
        wait_until(lambda: not list(tmp_path.iterdir()))


@pytest.mark.integration
def test_only_directories_without_a_running_server_are_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in ("increhar-upload-stale", "unrelated"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "server.lock").touch()
    with create_working_directory() as directory:
        delete_stale_working_directories()
        assert set(tmp_path.iterdir()) == {directory, tmp_path / "unrelated"}
