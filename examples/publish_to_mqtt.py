"""Publish each line of `watch --json` to an MQTT broker. Needs `pip install paho-mqtt`.

    increhar watch --json | python examples/publish_to_mqtt.py --host broker.local --topic home/kitchen/activity

MQTT_USERNAME and MQTT_PASSWORD give the login. While the broker is unreachable, events are queued in memory.
"""

import argparse
import os
import signal
import sys
import threading

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

TIMEOUT_SECONDS = 10

parser = argparse.ArgumentParser(description="Publish each line of standard input to an MQTT broker.")
parser.add_argument("--host", default="localhost")
parser.add_argument("--port", type=int, default=1883)
parser.add_argument("--topic", default="increhar/events")
parser.add_argument("--tls", action="store_true", help="encrypt, and check the broker's certificate")
options = parser.parse_args()
broker = f"{options.host}:{options.port}"

client = Client(CallbackAPIVersion.VERSION2)
client.username_pw_set(os.environ.get("MQTT_USERNAME"), os.environ.get("MQTT_PASSWORD"))
if options.tls:
    client.tls_set()
reason_codes: list[ReasonCode] = []
connack_received = threading.Event()
acknowledgements = threading.Semaphore(0)


def on_connect(
    _client: Client, _userdata: object, _flags: object, reason_code: ReasonCode, _properties: object
) -> None:
    reason_codes.append(reason_code)
    connack_received.set()


client.on_connect = on_connect
client.on_publish = lambda *_: acknowledgements.release()
try:
    client.connect(options.host, options.port)
except OSError as error:
    sys.exit(f"{broker} cannot be reached: {error}. Start the broker, or check --host and --port.")
client.loop_start()  # this thread also reconnects
if not connack_received.wait(TIMEOUT_SECONDS) or reason_codes[0].is_failure:
    reason = reason_codes[0] if reason_codes else "no response"
    sys.exit(f"{broker} refused the connection: {reason}. Check MQTT_USERNAME and MQTT_PASSWORD.")

signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C ends `watch`, whose last events must still be published
pending_count = 0
for line in sys.stdin.buffer:
    client.publish(options.topic, line.strip(), qos=1)
    pending_count += 1
while pending_count and acknowledgements.acquire(timeout=TIMEOUT_SECONDS):
    pending_count -= 1
client.disconnect()
if pending_count:
    sys.exit(f"{broker} disconnected, and {pending_count} events were not delivered.")
