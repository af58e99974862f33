import io
import json
import re
import shutil
import socket
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from PIL import Image

from increhar import Recognizer, write_npz
from increhar.serve import limits
from increhar.skeleton.figure import generate
from tests.serve.servers import run_server, send_and_receive, to_clip_bodies, wait_until
from tests.support import PROBE_CLIPS, flip_bit, generate_recording, read_directory_contents, write_labelled_recording

pytestmark = pytest.mark.integration

BOW_CLIPS = to_clip_bodies(generate("bow", 1, 7))
YAWN_CLIPS = to_clip_bodies(generate("yawn", 3))


def encode_npz(clip):
    with TemporaryDirectory() as directory:
        write_npz(clip, path := Path(directory, "clip.npz"))
        return path.read_bytes()


def send_raw_request(server, route, body, length=None):
    """Send a request, and return its connection without reading the response."""
    connection = socket.create_connection(server.address)
    head = f"POST /api/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return closing(connection)


def start_training(server):
    """Request a new class, and return the open connection once training has started."""
    request = send_raw_request(server, "add-class?name=yawn", json.dumps({"clips": YAWN_CLIPS}).encode())
    wait_until(lambda: (server.fetch_json("GET", "status")["progress"] or {}).get("step", "").startswith("Training"))
    return request


def list_upload_directories(server):
    return list(server.registry.parent.glob("increhar-*"))


def test_json_and_file_uploads_return_the_library_predictions(server_with_model):
    expected = [
        asdict(prediction) for prediction in Recognizer.open(server_with_model.registry).predict(PROBE_CLIPS[:2], top=2)
    ]
    files = [("files", (f"{index}.npz", encode_npz(clip))) for index, clip in enumerate(PROBE_CLIPS[:2])]
    for request_options in ({"clips": to_clip_bodies(PROBE_CLIPS[:2])}, {"files": files}):
        predictions = server_with_model.fetch_json("POST", "predict?top=2", **request_options)
        assert [prediction.keys() for prediction in predictions] == [prediction.keys() for prediction in expected]
        assert [(prediction["label"], len(prediction["top"])) for prediction in predictions] == [
            (prediction["label"], 2) for prediction in expected
        ]
        assert [prediction["confidence"] for prediction in predictions] == pytest.approx(
            [prediction["confidence"] for prediction in expected], abs=0.01
        )


def test_many_clips_are_predicted_in_order(server_with_model):
    predictions = server_with_model.fetch_json(
        "POST", "predict", [{"points": clip.points[0, ::4].tolist()} for clip in PROBE_CLIPS]
    )
    assert [prediction["clip"] for prediction in predictions] == [f"clip {index}" for index in range(len(PROBE_CLIPS))]


def test_the_first_add_class_creates_the_registry_and_stores_the_gaps(empty_server):
    assert (empty_server.fetch_json("GET", "status")["version"], empty_server.fetch_json("GET", "versions")) == (
        None,
        [],
    )
    assert empty_server.http_client.post("predict", json={"clips": BOW_CLIPS}).status_code == 409
    recording, spans = generate_recording("wave", "wave")
    name = "../<b>=1 wave"
    waves = to_clip_bodies(
        [recording], label=name, name=name, spans=[{"start": start, "end": end} for start, end in spans]
    )
    change = empty_server.fetch_json("POST", "add-class", waves + to_clip_bodies(generate("bow", 2), label="bow"))
    assert (change["version"], change["clips"]) == (1, {name: 2, "bow": 2})
    assert Recognizer(empty_server.registry).show().gap_frames == recording.frame_count - sum(
        end - start for start, end in spans
    )
    assert empty_server.fetch_json("GET", "status")["classes"] == [name, "bow"]


def test_a_model_is_taught_and_rolled_back(fast_training_server):
    files = [("files", (f"../../{index}.npz", encode_npz(clip))) for index, clip in enumerate(generate("yawn", 2))]
    assert fast_training_server.fetch_json("POST", "add-class?name=yawn", files=files)["classes"] == ["yawn"]
    assert fast_training_server.fetch_json("POST", "add-clips?name=bow", BOW_CLIPS)["clips"] == {"bow": 1}
    assert fast_training_server.fetch_json("POST", "predict", BOW_CLIPS)[0]["version"] == 3
    stored = Recognizer(fast_training_server.registry).stored_clips()["yawn"]
    assert sorted(record.source for record in stored) == ["upload/_._.._0.npz", "upload/_._.._1.npz"]
    assert fast_training_server.fetch_json("POST", "rollback?to=1")["removed"] == ["yawn"]
    assert [info["action"] for info in fast_training_server.fetch_json("GET", "versions?last=2")] == [
        "add-clips",
        "rollback",
    ]
    assert list_upload_directories(fast_training_server) == []


def test_a_false_alarm_is_taught_as_background(fast_training_server):
    change = fast_training_server.fetch_json(
        "POST", "add-background", to_clip_bodies([generate_recording("bow")[0]], spans=[])
    )
    assert (change["action"], change["notes"]) == ("add-background", []) and change["clips"]["(background)"] > 0


def test_files_are_read_into_clips_that_the_other_routes_take(server_with_model):
    np.save(content := io.BytesIO(), PROBE_CLIPS[0].points[0])
    (clip,) = server_with_model.fetch_json("POST", "read", files={"files": ("a.npy", content.getvalue())})["clips"]
    assert (clip["name"], clip["layout"]) == ("a.npy", "kinect-v1")
    assert np.allclose(clip["points"], PROBE_CLIPS[0].points, atol=1e-4)
    assert server_with_model.fetch_json("POST", "predict", [clip])[0]["label"] == "wave"


def test_takes_are_read_with_their_labels_and_bad_files_are_listed(fast_training_server, tmp_path):
    recording, spans = write_labelled_recording(tmp_path, "session", "wave", "yawn")
    table_lines = [
        "clip,label,frame," + ",".join(f"{joint}_{axis}" for joint in recording.layout.joints for axis in "xyz")
    ]
    for index, label in enumerate(("kick", "squat")):
        poses = generate("squat", 1, index)[0].points[0]
        table_lines += [f"{index},{label},{frame}," + ",".join(map(str, pose.flat)) for frame, pose in enumerate(poses)]
    contents = {
        "data/jump/1.npz": encode_npz(generate("wave", 1, 8)[0]),
        "data/run/1.npz": encode_npz(generate("wave", 1, 9)[0]),
        "data/run/damaged.npz": b"nonsense",
        "data/run/stored.npz": encode_npz(generate("bow", 4)[0]),
        "data/notes.txt": b"Recorded on Monday.",
        "data/table.csv": "\n".join(table_lines).encode(),
    } | {f"data/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
    response = fast_training_server.fetch_json(
        "POST", "read-takes", files=[("files", item) for item in contents.items()]
    )
    clips = {take["clip"]["label"]: take["clip"] for take in response["takes"]}
    assert sorted(clips) == ["jump", "kick", "run", "squat", "wave", "yawn"] and len(response["takes"]) == 6
    assert clips["wave"]["spans"] == [{"start": spans[0][0], "end": spans[0][1]}]
    assert sum(len(clips[label]["points"][0]) for label in ("wave", "yawn")) == recording.frame_count
    damaged, stored, unrelated = (problem["detail"] for problem in response["problems"])
    assert "damaged.npz" in damaged and "stored.npz: it is already taught as bow" in stored
    assert unrelated.startswith("Skipped data/notes.txt:")


def test_oversized_json_and_images_are_rejected_before_parsing(empty_server):
    values = b'{"clips": [{"points": [' + b"0," * limits.MAX_JSON_VALUES + b"0]}]}"
    Image.new("1", (8000, 8000)).save(image := io.BytesIO(), "PNG")
    for request_options, expected_message in (
        ({"content": values}, "JSON values"),
        ({"content": b"{" + b'"key": 0,' * limits.MAX_JSON_KEYS + b'"clips": []}'}, "JSON keys"),
        ({"files": {"files": ("a.json", values)}}, "a.json has over"),
        ({"files": {"files": ("a.png", image.getvalue())}}, "pixels"),
    ):
        response = empty_server.http_client.post("read", **request_options)
        assert response.status_code == 413 and expected_message in response.json()["detail"], response.text
    assert list_upload_directories(empty_server) == []


def test_the_exported_file_predicts_the_same_label(fast_training_server):
    session = pytest.importorskip("onnxruntime").InferenceSession(
        fast_training_server.http_client.get("export?mirror=false").content
    )
    (labels,) = session.run(["label"], {"clips": np.array(BOW_CLIPS[0]["points"], np.float32)})
    assert labels.tolist() == [fast_training_server.fetch_json("POST", "predict?mirror=false", BOW_CLIPS)[0]["label"]]


def test_an_external_change_is_loaded_and_a_damaged_version_is_reported(server_with_model):
    model = Recognizer(server_with_model.registry)
    model.set_threshold(1)
    assert [
        (prediction["version"], prediction["known"])
        for prediction in server_with_model.fetch_json("POST", "predict", BOW_CLIPS)
    ] == [(2, False)]
    model.set_threshold(0.1)
    flip_bit(server_with_model.registry / "log" / "00000003.yaml")
    status = server_with_model.fetch_json("GET", "status")
    assert status["version"] == 2 and "damaged" in status["problem"]
    assert (
        server_with_model.fetch_json("POST", "rollback?to=1")["version"] == 4
        and server_with_model.fetch_json("GET", "status")["problem"] is None
    )


@pytest.mark.parametrize(
    ("route", "request_options", "status", "expected_message"),
    [
        ("predict", {"content": b"{"}, 400, "Invalid JSON"),
        ("predict", {"json": {"clips": ["fast.yaml"]}}, 400, "clips.0"),
        ("predict", {"json": {"clips": [{"points": [[1], [2, 3]]}]}}, 400, "not a rectangular array"),
        ("predict", {"json": {"clips": [{"points": [[[1, 2, 3]] * 5] * 9}]}}, 400, "5 joints"),
        ("predict?layout=fast.yaml", {"json": {"clips": BOW_CLIPS}}, 400, "no layout has this name"),
        ("predict", {"json": {"clips": [BOW_CLIPS[0] | {"layout": "fast.yaml"}]}}, 400, "no layout has this name"),
        ("predict?pose_model=fast.yaml", {"json": {"clips": BOW_CLIPS}}, 400, "pose_model"),
        ("predict", {"files": {"files": ("a.npz", b"nonsense")}}, 400, "upload/a.npz is truncated"),
        ("predict", {"files": [("files", ("a.npz", b""))] * 2}, 400, "is a duplicate"),
        ("read", {"files": [("files", ("a.npz", b"")), ("files", ("b.doc", b""))]}, 400, "Skipped b.doc"),
        ("add-class", {"files": {"files": ("a.npz", b"")}, "data": {"name": "yawn"}}, 400, "in the query"),
        ("predict", {"content": iter([b"{}"])}, 411, "Content-Length"),
        ("add-class", {"json": {"clips": YAWN_CLIPS}}, 400, "has no label"),
        ("add-class?name=yawn", {"json": {"clips": YAWN_CLIPS[:1] * 2}}, 400, "same clip"),
        ("add-class?name=bow", {"json": {"clips": YAWN_CLIPS}}, 400, "no new class"),
        ("add-clips?name=yawn", {"json": {"clips": YAWN_CLIPS}}, 400, "no class called yawn"),
        (
            "add-clips?name=bow",
            {"json": {"clips": [BOW_CLIPS[0] | {"spans": [{"start": 0, "end": 999}]}]}},
            400,
            "line 2",
        ),
        ("rollback?to=9", {}, 404, "9"),
        ("rollback", {"json": {"to": 1}}, 400, "?to="),
    ],
)
def test_an_invalid_request_returns_its_error_and_changes_nothing(
    fast_training_server, route, request_options, status, expected_message
):
    original_contents = read_directory_contents(fast_training_server.registry)
    response = fast_training_server.http_client.post(route, **request_options)
    assert response.status_code == status and expected_message in response.json()["detail"], response.text
    assert read_directory_contents(fast_training_server.registry) == original_contents


def test_an_error_from_a_worker_names_a_route_and_lists_it_as_data(fast_training_server):
    problem = fast_training_server.http_client.post("add-class?name=bow", json={"clips": YAWN_CLIPS}).json()
    assert problem["references"] == [{"text": "`POST /api/add-clips`", "command": "add_clips", "parameters": {}}]
    assert "`POST /api/add-clips`" in problem["detail"]


def test_an_oversized_upload_is_rejected_from_its_headers(server_with_model):
    with send_raw_request(server_with_model, "add-class", b"", limits.MAX_UPLOAD_BYTES + 1) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_training_runs_concurrently_and_stops_when_its_client_disconnects(server_with_model):
    original_contents = read_directory_contents(server_with_model.registry)
    with send_raw_request(server_with_model, "add-class", b'{"clips": [', 1000):
        wait_until(lambda: server_with_model.fetch_json("GET", "status")["progress"])
    wait_until(lambda: not server_with_model.fetch_json("GET", "status")["progress"])
    with start_training(server_with_model), server_with_model.connect_websocket() as stream:
        assert server_with_model.http_client.post("rollback").status_code == 429
        assert (
            server_with_model.fetch_json("POST", "predict", BOW_CLIPS)[0]["version"]
            == send_and_receive(stream, [])["version"]
            == 1
        )
    wait_until(lambda: not server_with_model.fetch_json("GET", "status")["progress"])
    assert (
        read_directory_contents(server_with_model.registry) == original_contents
        and list_upload_directories(server_with_model) == []
    )


def test_killing_the_server_during_training_leaves_the_registry_intact(initial_registry_template):
    with run_server() as server:
        shutil.copytree(initial_registry_template, server.registry)
        with start_training(server):
            server.process.kill()
            model = Recognizer(server.registry)
            assert model.set_threshold(0.4).version == 2  # the worker released the lock without a commit
        assert model.verify() and "yawn" not in model.classes
        wait_until(lambda: list_upload_directories(server) == [])


def test_openapi_describes_every_route_and_message(empty_server):
    document = empty_server.fetch_json("GET", "openapi.json")
    schemas = document["components"]["schemas"]
    assert {"/api/predict", "/api/add-class", "/api/rollback", "/api/export"} < document["paths"].keys()
    assert document["paths"]["/api/predict"]["post"]["operationId"] == "predict"
    assert {"Clips", "Change", "Prediction", "Reply", "Picture", "Event"} < schemas.keys()
    assert set(re.findall(r'"\$ref": "#/components/schemas/([^"]+)', json.dumps(document))) <= schemas.keys()


@pytest.mark.parametrize(
    ("spans", "expected_detail"), [(None, 'No clip has "spans"'), ([{"start": 5, "end": 900}], "got the span 5 to 900")]
)
def test_a_search_needs_a_span_within_its_clip(empty_server, spans, expected_detail):
    clip = {"points": PROBE_CLIPS[0].points.tolist(), "layout": PROBE_CLIPS[0].layout.name, "spans": spans}
    response = empty_server.http_client.post("search", json={"clips": [clip]})
    assert response.status_code == 400 and expected_detail in response.json()["detail"]
