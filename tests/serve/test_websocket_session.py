import asyncio
import json
import shutil
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from websockets import ConnectionClosed

from increhar import Event, Recognizer
from increhar.serve import limits, websocket_session
from increhar.serve.message_queue import MessageQueue
from increhar.serve.schema import WatchOptions
from tests.serve import mannequin
from tests.serve.servers import TIMEOUT_SECONDS, send_and_receive, wait_until
from tests.support import PROBE_CLIPS, collect_stream_events, generate_recording, require_pose_models

FRAMES = generate_recording("wave", "bow")[0].points[0].tolist()
INVALID_FRAMES = ("{", b"\xff", "7", [[1, 2]], "[" * 50_000, [[[1, 2]]] * 2000, {"picture": 1}, {"frame": -1})


def receive_close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(TIMEOUT_SECONDS)
    return closed.value.rcvd.code


@pytest.mark.integration
def test_a_stream_returns_the_library_events_despite_errors_in_another_stream(server_with_model):
    expected = collect_stream_events(Recognizer.open(server_with_model.registry).stream(fps=30, early=True), FRAMES)
    with (
        server_with_model.connect_websocket("fps=30") as valid_socket,  # otherwise the replay's rate is measured
        server_with_model.connect_websocket() as invalid_socket,
    ):
        replies = [send_and_receive(valid_socket, frame) for frame in FRAMES[:60]]
        for frame in INVALID_FRAMES:
            assert send_and_receive(invalid_socket, frame)["error"]
        assert send_and_receive(invalid_socket, FRAMES[0])["frame"] == 0
        invalid_socket.socket.close()
        replies += [send_and_receive(valid_socket, frame) for frame in [*FRAMES[60:], {"end": True}]]
        assert receive_close_code(valid_socket) == 1000
    events = [event for reply in replies for event in reply["events"]]
    assert [(event["label"], event["state"], event["start"], event["repeats"]) for event in events] == [
        (event.label, event.state, event.start, [asdict(repeat) for repeat in event.repeats]) for event in expected
    ]
    assert {(event["label"], event["state"]) for event in events} >= {
        ("wave", "started"),
        ("wave", "ended"),
        ("bow", "ended"),
    }
    assert {event["label"] for reply in replies for event in reply["ongoing"]} == {"wave", "bow"}


@pytest.mark.integration
def test_a_stream_loads_the_first_version_and_each_later_one(empty_server, initial_registry_template):
    with empty_server.connect_websocket() as socket:
        assert "no model yet" in send_and_receive(socket, FRAMES[0])["error"]
        shutil.copytree(initial_registry_template, empty_server.registry)
        assert send_and_receive(socket, FRAMES[0])["version"] == 1
        Recognizer(empty_server.registry).set_threshold(0.4)
        assert send_and_receive(socket, FRAMES[1])["version"] == 2


@pytest.mark.parametrize(("layout", "shape"), [("mediapipe33", (33, 2)), ("hands42", (42, 3))])
@pytest.mark.integration
def test_images_return_poses_and_are_not_stored(empty_server, layout, shape):
    require_pose_models()
    original_paths = set(empty_server.registry.parent.rglob("*"))
    image = next(mannequin.render_frames(PROBE_CLIPS[0]))
    with empty_server.connect_websocket(f"layout={layout}") as socket:
        reply = send_and_receive(socket, mannequin.build_image_message(image, frame=5))
        assert (reply["frame"], reply["layout"], np.shape(reply["pose"])) == (5, layout, shape)
        assert layout == "hands42" or np.allclose(reply["pose"][0], (320, 125), atol=40)  # the nose
        assert "in order" in send_and_receive(socket, mannequin.build_image_message(image, frame=5))["error"]
        assert (
            "Scale it down"
            in send_and_receive(socket, mannequin.build_image_message(Image.new("RGB", (2000, 1100))))["error"]
        )
        assert (
            "one side" in send_and_receive(socket, mannequin.build_image_message(Image.new("L", (32767, 1))))["error"]
        )
        assert "not a JPEG" in send_and_receive(socket, {"picture": "bm9uc2Vuc2U="})["error"]
        assert send_and_receive(socket, mannequin.build_image_message(image))["frame"] == 6
    assert set(empty_server.registry.parent.rglob("*")) == original_paths


@pytest.mark.parametrize("query", ["fps=0.001", "layout=fast.yaml", "save_clips=here", "up=sideways"])
@pytest.mark.integration
def test_invalid_options_close_the_stream_with_an_error(server_with_model, query):
    with server_with_model.connect_websocket(query) as socket:
        with suppress(ConnectionClosed):
            socket.send("[]")
        assert (
            query.partition("=")[0] in json.loads(socket.recv(TIMEOUT_SECONDS))["error"]
            and receive_close_code(socket) == 1008
        )


@pytest.mark.integration
def test_an_oversized_frame_closes_its_stream(server_with_model):
    with server_with_model.connect_websocket() as socket:
        with suppress(ConnectionClosed):
            socket.send(" " * (limits.MAX_FRAME_BYTES + 1))
        assert receive_close_code(socket) == 1009


@pytest.mark.integration
def test_a_stream_over_the_limit_is_rejected_until_another_closes(empty_server):
    def is_connection_accepted(stack):
        socket = stack.enter_context(empty_server.connect_websocket())
        with suppress(ConnectionClosed):
            socket.send("[]")
        return "at a time" not in json.loads(socket.recv(TIMEOUT_SECONDS))["error"]

    with ExitStack() as stack:
        for _ in range(limits.MAX_STREAMS):
            wait_until(lambda: is_connection_accepted(stack))
        assert not is_connection_accepted(stack)
    with ExitStack() as stack:
        assert wait_until(lambda: is_connection_accepted(stack))


@pytest.mark.integration
def test_frames_over_the_rate_limit_are_dropped(server_with_model):
    with server_with_model.connect_websocket() as socket:
        for _ in range(3000):
            socket.send("[]")
        errors = [json.loads(socket.recv(TIMEOUT_SECONDS))["error"] for _ in range(3000)]
        wait_until(lambda: send_and_receive(socket, [])["error"] is None)
        assert send_and_receive(socket, {"end": True})["error"] is None
    assert errors[0] is None and any("was dropped" in error for error in errors if error)


def test_an_invalid_frame_flushes_under_the_lock_and_the_cpu_limit_and_refreshes_ongoing_events(monkeypatch):
    event = Event(
        "wave", start=0, end=9, confidence=1.0, familiarity=1.0, person=0, partner=None, start_seconds=None,
        end_seconds=None, reported=9, version=1, source="stream",
    )  # fmt: skip
    inference_lock = asyncio.Lock()
    active_measurements = []
    flush_conditions = []
    replies = []

    @contextmanager
    def measure_cpu_time(queue):
        active_measurements.append(queue)
        yield
        active_measurements.pop()

    def flush_stream():
        flush_conditions.append((inference_lock.locked(), bool(active_measurements)))
        stream.ongoing = {0: event, 1: None}
        return [event]

    async def receive_message():
        return next(messages, None) or await asyncio.Future()

    async def record_reply(text):
        replies.append(json.loads(text))

    async def run_session():
        async with AsyncExitStack() as stack:
            session = websocket_session._Session(service, WatchOptions(), stack)
            await session.run(SimpleNamespace(receive=receive_message, send_text=record_reply))

    messages = iter({"type": "websocket.receive", "text": text} for text in ("{", '{"end": true}'))
    stream = SimpleNamespace(
        version=1, ongoing={}, current={}, pop_updates=list, flush=flush_stream, finish=list, set_fps=lambda fps: None
    )
    model = SimpleNamespace(stream=lambda **options: stream)
    service = SimpleNamespace(inference_lock=inference_lock, load_latest_model=lambda: model)
    monkeypatch.setattr(MessageQueue, "measure_cpu_time", measure_cpu_time)
    asyncio.run(run_session())
    assert flush_conditions == [(True, True)]
    assert "not JSON" in replies[0]["error"]
    assert [[entry["label"] for entry in replies[0][key]] for key in ("events", "ongoing")] == [["wave"], ["wave"]]


@pytest.mark.integration
def test_a_stream_without_fps_measures_it_from_timestamps(server_with_model):
    frames = [{"time": 100 * index, "points": frame} for index, frame in enumerate(FRAMES[::3])]
    with server_with_model.connect_websocket() as socket:
        replies = [send_and_receive(socket, frame) for frame in [*frames, {"end": True}]]
    events = [event for reply in replies for event in reply["events"] if event["state"] == "ended"]
    assert [event["label"] for event in events] == ["wave", "bow"]
    assert [event["end_seconds"] for event in events] == pytest.approx([event["end"] / 10 for event in events])


@pytest.mark.integration
def test_a_stream_counts_repeats_and_groups_unknown_movements(empty_server, open_set_registry_template):
    shutil.copytree(open_set_registry_template, empty_server.registry)
    frames = generate_recording("yawn", "squat", "yawn", gap_frames=50)[0].points[0].tolist()
    with empty_server.connect_websocket("fps=30&unknown=true&count=squat") as socket:
        replies = [send_and_receive(socket, frame) for frame in [*frames, {"end": True}]]
    assert [movement["group"] for reply in replies for movement in reply["unknown"]] == [1, 1]
    assert {repeat["label"] for reply in replies for repeat in reply["repeats"]} == {"squat"}
    assert "squat" in {activity["label"] for reply in replies for activity in reply["current"]}
