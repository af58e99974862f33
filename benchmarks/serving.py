"""`increhar serve` under load. Its clients run on the same machine."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from itertools import count, cycle, islice, takewhile

import numpy as np
from websockets.asyncio.client import connect

from benchmarks.data import BenchmarkData
from benchmarks.markdown import format_duration, format_header, format_row
from benchmarks.timing import INCREHAR, measure_call
from increhar import Clip, Recipe, Recognizer
from increhar.skeleton.figure import join

STREAM_COUNT = 20
FPS = 30
LOAD_SECONDS = 30
_PREDICTION_INTERVAL = 0.04  # seconds


def measure_server(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    """Serve UTD-MHAD, and add its last class under load. A reply's delay is from its frame's scheduled send time."""
    (split,) = data.load_splits("utd-mhad")
    *initial_names, added_name = split.train
    registry = data.create_directory()
    Recognizer.create(registry, {name: split.train[name] for name in initial_names}, recipe=recipe, device=device)
    yield from measure_loads(
        str(registry), device, [clips[0] for clips in split.test.values()], split.train[added_name]
    )


def measure_loads(registry: str, device: str, clips: Sequence[Clip], added_clips: Sequence[Clip]) -> Iterator[str]:
    frames = [json.dumps(frame) for frame in _round_points(join(clips)[0])[0]]
    requests = [_encode_clips([clip]) for clip in clips]
    command = [sys.executable, *INCREHAR, "serve", "--port", "0", "--registry", registry, "--device", device]
    yield format_header(
        "Load", "Duration", "Frames answered", "Dropped", "Reply's delay, median", "99th percentile", "Longest",
        "One prediction, median", "99th percentile",
    )  # fmt: skip
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            (address,) = re.findall(r"http://([\d.:]+)", server.stderr.readline())

            def add_class() -> None:
                with closing(HTTPConnection(address)) as connection:
                    _post_json(connection, "add-class?name=new", add_class_body)

            add_class_body = _encode_clips(added_clips)
            for title, stream_count, workload in (
                ("predictions alone", 0, asyncio.sleep(LOAD_SECONDS)),
                (f"{STREAM_COUNT} streams", STREAM_COUNT, asyncio.sleep(LOAD_SECONDS)),
                (f"{STREAM_COUNT} streams, and a class is taught", STREAM_COUNT, asyncio.to_thread(add_class)),
            ):
                yield format_row(title, *asyncio.run(_measure_load(address, stream_count, frames, requests, workload)))
        finally:
            server.terminate()


async def _measure_load(
    address: str, stream_count: int, frames: list[str], requests: list[bytes], workload: Awaitable[None]
) -> list[str]:
    delays = list[float]()
    errors = list[str]()
    prediction_seconds = list[float]()
    finished = asyncio.Event()

    async def run_stream(stream_index: int) -> None:
        async with connect(f"ws://{address}/api/watch?fps={FPS}", proxy=None, max_queue=None) as socket:
            start_time = time.perf_counter() + 1 + stream_index / stream_count / FPS

            async def send_frames() -> None:
                for frame_index, frame in enumerate(
                    islice(cycle(frames), stream_index * len(frames) // stream_count, None)
                ):
                    await asyncio.sleep(start_time + frame_index / FPS - time.perf_counter())
                    await socket.send('{"end": true}' if (is_last := finished.is_set()) else frame)
                    if is_last:
                        return

            sender = asyncio.create_task(send_frames())
            reply_indices = count()
            async for reply in socket:
                delays.append(time.perf_counter() - start_time - next(reply_indices) / FPS)
                errors.extend(filter(None, [json.loads(reply)["error"]]))
            await sender

    def send_predictions() -> None:
        with closing(HTTPConnection(address)) as connection:
            _post_json(connection, "predict", requests[0])
            for request in takewhile(lambda _: not finished.is_set(), cycle(requests)):
                prediction_seconds.append(measure_call(partial(_post_json, connection, "predict", request)))
                time.sleep(_PREDICTION_INTERVAL)

    clients = asyncio.gather(asyncio.to_thread(send_predictions), *map(run_stream, range(stream_count)))
    try:
        await asyncio.sleep(1)
        start_time = time.perf_counter()
        await workload
        seconds = time.perf_counter() - start_time
        await asyncio.sleep(2)  # lets the streams load a new version
    finally:
        finished.set()
    await clients
    replies = map(format_duration, np.percentile(delays, [50, 99, 100])) if delays else ["-"] * 3
    predictions = map(format_duration, np.percentile(prediction_seconds, [50, 99]))
    return [format_duration(seconds), f"{len(delays):,}", f"{len(errors):,}", *replies, *predictions]


def _post_json(connection: HTTPConnection, route: str, body: bytes) -> None:
    connection.request("POST", f"/api/{route}", body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    if (content := response.read()) and response.status != 200:
        raise RuntimeError(content)


def _round_points(clip: Clip) -> list[list[object]]:
    return clip.points.astype(float).round(4).tolist()


def _encode_clips(clips: Sequence[Clip]) -> bytes:
    return json.dumps({"clips": [{"points": _round_points(clip)} for clip in clips]}).encode()
