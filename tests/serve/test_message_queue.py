import asyncio
from types import SimpleNamespace

import pytest
from fastapi import HTTPException

from increhar.serve import limits, message_queue


@pytest.fixture
def clock(monkeypatch):
    """A fake clock that advances only when a test increases `now`."""
    clock = SimpleNamespace(now=100, monotonic=lambda: clock.now, thread_time=lambda: clock.now)
    monkeypatch.setattr(message_queue, "time", clock)
    return clock


def collect_drop_reasons(message_count, on_message):
    """Send `message_count` messages at once, and return the drop reason, or None, of each."""

    async def receive_message():
        return next(messages, None) or await asyncio.Future()

    async def pop_messages():
        queue = message_queue.MessageQueue()
        reasons = []
        receive_task = asyncio.create_task(queue.receive_messages(SimpleNamespace(receive=receive_message)))
        for index in range(message_count):
            reasons.append((await queue.pop_message())[1])
            on_message(queue, index)
        receive_task.cancel()
        return reasons

    messages = iter([{"type": "websocket.receive", "text": "[]"}] * message_count)
    return asyncio.run(pop_messages())


def test_the_rate_limit_allows_a_burst_and_then_the_frame_rate(clock):
    def advance_clock(queue, index):
        clock.now += 0.5 * (index == 999)

    allowed = [reason is None for reason in collect_drop_reasons(2000, advance_clock)]
    assert sum(allowed[:1000]) == pytest.approx(limits.MAX_BURST_SECONDS * limits.MAX_FRAMES_PER_SECOND, abs=1)
    assert sum(allowed[1000:]) == pytest.approx(0.5 * limits.MAX_FRAMES_PER_SECOND, abs=1)


def test_frames_are_dropped_above_the_cpu_limit(clock):
    def consume_cpu_time(queue, index):
        with queue.measure_cpu_time():
            clock.now += 2 * (index == 0)

    assert "of a core" in collect_drop_reasons(2, consume_cpu_time)[1]


def test_an_overloaded_server_drops_all_but_the_newest_frame(clock):
    def simulate_stall(queue, index):
        clock.now += 2

    assert [reason and "behind" in reason for reason in collect_drop_reasons(4, simulate_stall)] == [
        None,
        True,
        True,
        None,
    ]


def test_an_idle_stream_times_out(monkeypatch):
    monkeypatch.setattr(limits, "IDLE_TIMEOUT_SECONDS", 0)
    with pytest.raises(HTTPException, match="Connect again"):
        asyncio.run(message_queue.MessageQueue().pop_message())


def test_a_backlog_includes_only_the_messages_queued_at_its_start(clock):
    def record_backlog(queue, index):
        backlog_counts.append(queue.backlog_count)
        clock.now += 0.06
        if index == 2:
            queue._messages.put_nowait((clock.now, b"[]"))

    backlog_counts = []
    assert collect_drop_reasons(5, record_backlog) == [None] * 5
    assert backlog_counts == [0, 0, 2, 1, 0]
