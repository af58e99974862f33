import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvicorn

from increhar.serve.access import AccessPolicy
from increhar.serve.app import create_app
from increhar.serve.service import ModelService, ServerSettings
from tests.serve.servers import FAST_RECIPE, TOKEN, RunningServer, run_server
from tests.support import INITIAL_CLASSES, create_tiny_model, generate_class_clips


@pytest.fixture(scope="session")
def running_server():
    with run_server() as server:
        yield server


@pytest.fixture
def empty_server(running_server):
    """The server, with no registry."""
    shutil.rmtree(running_server.registry, ignore_errors=True)
    return running_server


@pytest.fixture
def server_with_model(empty_server, initial_registry_template):
    """The server, with four classes."""
    shutil.copytree(initial_registry_template, empty_server.registry)
    return empty_server


@pytest.fixture(scope="module")
def authenticated_server(tmp_path_factory):
    """Another server, with a token and an allowed origin. It runs on a thread, to avoid another torch import."""
    registry = tmp_path_factory.mktemp("authenticated") / "registry"
    app = create_app(
        ModelService(ServerSettings(registry, "cpu", None, None)), AccessPolicy(TOKEN, ("http://app.example",))
    )
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        pool.submit(server.run, [listener])
        yield RunningServer(f"http://127.0.0.1:{listener.getsockname()[1]}", registry)
        server.should_exit = True


@pytest.fixture(scope="session")
def fast_registry_template(build_cached_registry):
    clips_by_class = generate_class_clips(INITIAL_CLASSES[:2], 4)
    return build_cached_registry(
        "serve-fast", lambda path: create_tiny_model(path, clips_by_class, recipe=FAST_RECIPE, clusters=1)
    )


@pytest.fixture
def fast_training_server(empty_server, fast_registry_template):
    """The server, with two classes and a recipe that makes changes cheap."""
    shutil.copytree(fast_registry_template, empty_server.registry)
    return empty_server
