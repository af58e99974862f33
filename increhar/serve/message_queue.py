"""Queue the messages of a WebSocket, and decide which to drop because of rate limits or latency."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException, WebSocket, WebSocketDisconnect

from increhar.serve import limits

_MAX_QUEUED_MESSAGES = 64  # a full queue applies backpressure to the sender
_BACKLOG_LATENCY_SECONDS = 0.1
_RATE_LIMIT_MESSAGE = (
    f"This frame was dropped: a stream may send {limits.MAX_FRAMES_PER_SECOND} frames a second, and use "
    f"{limits.MAX_CPU_FRACTION:.0%} of a core. Send fewer frames, or fewer people."
)
_OVERLOAD_MESSAGE = "This frame was dropped, as the server is behind. Send fewer frames, or close some streams."


class MessageQueue:
    """`receive_messages` must run concurrently with the calls of `pop_message`.

    A message that waited longer than `_BACKLOG_LATENCY_SECONDS` starts a backlog, which includes all messages queued
    at that time. `backlog_count` is the number of those that remain in the queue.
    """

    def __init__(self) -> None:
        self.backlog_count = 0
        self._messages = asyncio.Queue[tuple[float, bytes] | None](_MAX_QUEUED_MESSAGES)
        # Two token buckets, each stored as the monotonic time at which it is full again.
        self._frame_bucket_time = 0.0
        self._cpu_bucket_time = 0.0

    async def receive_messages(self, socket: WebSocket) -> None:
        """Queue the messages of `socket` with their arrival times, until it disconnects."""
        while (message := await socket.receive())["type"] == "websocket.receive":
            await self._messages.put((time.monotonic(), message.get("bytes") or message.get("text", "").encode()))
        await self._messages.put(None)

    async def pop_message(self) -> tuple[bytes, str | None]:
        """Return the next message, and the reason to drop it or None."""
        await asyncio.sleep(0)  # `get` does not yield to other streams while the queue is not empty
        try:
            async with asyncio.timeout(limits.IDLE_TIMEOUT_SECONDS):
                if not (entry := await self._messages.get()):
                    raise WebSocketDisconnect
        except TimeoutError:
            raise HTTPException(
                408, f"No frame arrived for {limits.IDLE_TIMEOUT_SECONDS} seconds. Connect again."
            ) from None
        arrival_time, message = entry
        now = time.monotonic()
        latency = now - arrival_time
        if self.backlog_count:
            self.backlog_count -= 1
        elif latency > _BACKLOG_LATENCY_SECONDS:
            self.backlog_count = self._messages.qsize()
        self._frame_bucket_time = max(self._frame_bucket_time, now)
        self._cpu_bucket_time = max(self._cpu_bucket_time, now)
        if max(self._frame_bucket_time, self._cpu_bucket_time) - now >= limits.MAX_BURST_SECONDS:
            return message, _RATE_LIMIT_MESSAGE
        self._frame_bucket_time += 1 / limits.MAX_FRAMES_PER_SECOND
        return message, _OVERLOAD_MESSAGE if latency > limits.MAX_BACKLOG_SECONDS and self._messages.qsize() else None

    @contextmanager
    def measure_cpu_time(self) -> Iterator[None]:
        """Count this thread's CPU time in the block against the stream's limit."""
        start_time = time.thread_time()
        try:
            yield
        finally:
            self._cpu_bucket_time += (time.thread_time() - start_time) / limits.MAX_CPU_FRACTION
