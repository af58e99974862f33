"""The host program of `test_privacy`: it uses the Python API, the CLI and the server, and prints a JSON summary."""

import base64
import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path


def use_increhar(registry_path, video_path, image_path):
    import sklearn  # noqa: F401  # it sets KMP_* variables on import, as does torch for others
    import torch  # noqa: F401
    from fastapi.testclient import TestClient

    environment = dict(os.environ)
    import increhar
    from increhar.serve.access import AccessPolicy
    from increhar.serve.app import create_app
    from increhar.serve.service import ModelService, ServerSettings
    from increhar_cli.main import main

    (clip,) = increhar.read_clips(video_path)
    increhar.Recognizer.open(registry_path, device="cpu").export("model.onnx")
    classes = increhar.load("model.onnx").classes
    with suppress(SystemExit):
        main(["inspect", video_path, "--json"])
    service = ModelService(ServerSettings(Path("absent").absolute(), "cpu", None, None))
    client = TestClient(create_app(service, AccessPolicy(None, ())), base_url="http://127.0.0.1")
    with client, client.websocket_connect("ws://127.0.0.1/api/watch") as socket:
        socket.send_json({"picture": base64.b64encode(Path(image_path).read_bytes()).decode()})
        reply = socket.receive_json()
    time.sleep(0.5)  # for uploader threads
    return {
        "has_poses": [bool(clip.tracked_mask.any()), bool(reply.get("pose"))],
        "has_classes": bool(classes),
        "changed_variables": sorted(name for name, _ in environment.items() ^ os.environ.items()),
        "imported_mediapipe": "mediapipe" in sys.modules,
    }


if __name__ == "__main__":
    print(json.dumps(use_increhar(*sys.argv[1:])))
