import json
import os
import queue
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from increhar import write_npz
from tests.support import generate_recording

mqtt = pytest.importorskip("paho.mqtt.client")
pytestmark = pytest.mark.integration

EXAMPLE_COMMAND = [sys.executable, Path(__file__).parents[2] / "examples" / "publish_to_mqtt.py", "--host", "127.0.0.1"]


@pytest.fixture
def subscription():
    """Yield the example's options for the broker that `.ci/run` starts, and a queue of the received messages."""
    if not (port := os.environ.get("INCREHAR_MQTT_PORT")):
        pytest.skip("INCREHAR_MQTT_PORT is not set")
    topic = f"test/{uuid.uuid4()}"
    messages = queue.Queue()
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_subscribe = lambda *_: messages.put("subscribed")
    client.on_message = lambda _, __, message: messages.put(json.loads(message.payload))
    client.connect("127.0.0.1", int(port))
    client.subscribe(topic, qos=1)
    client.loop_start()
    assert messages.get(timeout=60) == "subscribed"
    yield ["--port", port, "--topic", topic], messages
    client.disconnect()


def test_each_event_is_published_immediately_and_also_after_sigint(subscription, open_set_model, cli):
    options, messages = subscription
    write_npz(generate_recording("wave", "bow", gap_frames=60)[0], "room.npz")
    run = cli("watch", "room.npz", "--json")
    first, last = run.stdout.splitlines(keepends=True)
    with subprocess.Popen([*EXAMPLE_COMMAND, *options], stdin=subprocess.PIPE, text=True) as example:
        print(first, end="", file=example.stdin, flush=True)
        received = [messages.get(timeout=60)]
        example.send_signal(signal.SIGINT)
        example.communicate(last)
    assert (example.returncode, [*received, messages.get(timeout=60)]) == (0, run.json_lines)


def test_an_unreachable_broker_is_named_in_the_error():
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        port = unlistened_socket.getsockname()[1]
        result = subprocess.run([*EXAMPLE_COMMAND, "--port", str(port)], input="", capture_output=True, text=True)
    assert (result.returncode, f"127.0.0.1:{port} cannot be reached" in result.stderr) == (1, True)
