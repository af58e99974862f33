"""The WebSocket route, which sends one reply for each frame that it receives."""

import asyncio
import base64
import io
import re
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from typing import Any

import numpy as np
from fastapi import HTTPException, WebSocket, WebSocketDisconnect, status
from numpy.typing import NDArray
from PIL import Image
from pydantic import ValidationError

from increhar import CurrentActivity, Event, IncreharError, LiveRepeat, Recognizer, Stream, pose_estimator
from increhar.errors import Command
from increhar.readers.parsing import parse_json
from increhar.serve import limits
from increhar.serve.clip_bodies import serialize_points
from increhar.serve.error_responses import HANDLED_ERRORS, to_status_and_detail
from increhar.serve.message_queue import MessageQueue
from increhar.serve.references import build_problem, format_for_http
from increhar.serve.schema import Picture, Reply, UnknownMovement, WatchOptions
from increhar.serve.service import NO_MODEL_MESSAGE, ModelService
from increhar.skeleton.clip import DEFAULT_FPS
from increhar.streaming.live_sources import PoseEstimateCallback

PROTOCOL_DESCRIPTION = format_for_http(
    "Live recognition is the WebSocket `/api/watch`, whose query is `WatchOptions`. Each message to it is one frame of "
    f"JSON: landmarks, as {Command('watch')} takes them, or a `Picture`. Each gets one `Reply`. "
    '`{"end": true}` returns the pending events, and closes the stream.'
)
_END_MESSAGE = re.compile(rb'\s*{\s*"end"\s*:\s*true\s*}\s*')


async def handle_watch_connection(socket: WebSocket) -> None:
    """Run a session on `socket`, and close it with a code that tells the client whether to retry."""
    service: ModelService = socket.app.state.service
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            async with AsyncExitStack() as stack:
                stack.enter_context(service.stream_limiter.acquire_slot())
                await _Session(service, WatchOptions.model_validate(dict(socket.query_params)), stack).run(socket)
            close_code = status.WS_1000_NORMAL_CLOSURE
        except HANDLED_ERRORS as error:
            await socket.send_text(_build_error_reply(error).model_dump_json())
            is_overloaded = to_status_and_detail(error)[0] == status.HTTP_429_TOO_MANY_REQUESTS
            close_code = status.WS_1013_TRY_AGAIN_LATER if is_overloaded else status.WS_1008_POLICY_VIOLATION
        await socket.close(close_code)


class _Session:
    """The state of one connection, whose resources `stack` closes. Without a model, images return only poses."""

    def __init__(self, service: ModelService, options: WatchOptions, stack: AsyncExitStack) -> None:
        self._service = service
        self._options = options
        self._stack = stack
        self._stream: Stream | None = None
        self._estimate_pose: PoseEstimateCallback | None = None
        self._frame_count = 0
        self._queue = MessageQueue()
        self._ongoing_events = list[Event]()
        self._current_activities = list[CurrentActivity]()
        self._unknown_movements = list[UnknownMovement]()

    async def run(self, socket: WebSocket) -> None:
        """Reply to each message. An invalid frame gets an error reply; any other error ends the session."""
        self._stack.callback(asyncio.create_task(self._queue.receive_messages(socket)).cancel)
        while True:
            message, drop_reason = await self._queue.pop_message()
            if _END_MESSAGE.fullmatch(message):
                return await socket.send_text(self._finish_stream().model_dump_json())
            if not self._stream and (model := self._service.load_latest_model()):
                self._stream = await asyncio.to_thread(self._open_stream, model)
            try:
                reply = self._drop_frame(drop_reason) if drop_reason else await self._process_message(message)
            except (IncreharError, ValidationError) as error:
                reply = await self._reject_frame(error)
            await socket.send_text(reply.model_dump_json())

    def _open_stream(self, model: Recognizer) -> Stream:
        options = self._options.model_dump(exclude={"token", "unknown"})
        if self._options.unknown:
            assign_group = model.create_movement_grouper()
            options["save_unknown"] = lambda movement, _: self._unknown_movements.append(
                UnknownMovement(start=movement.start, end=movement.end, group=assign_group(movement))
            )
        stream = model.stream(**options)
        stream.set_fps(self._options.fps or DEFAULT_FPS)  # without `fps`, until one is measured
        return stream

    async def _process_message(self, message: bytes) -> Reply:
        try:
            with self._queue.measure_cpu_time():
                frame = parse_json(message)
        except (ValueError, RecursionError) as error:
            raise IncreharError(f"The frame is not JSON ({error!s:.80}).") from error
        if isinstance(frame, dict) and "picture" in frame:
            return await self._process_image(Picture.model_validate(frame))
        if not self._stream:
            raise IncreharError(self._service.load_error or NO_MODEL_MESSAGE)
        return await self._push_frame(self._stream, frame, None)

    async def _process_image(self, message: Picture) -> Reply:
        frame_index = self._frame_count if message.frame is None else message.frame
        if frame_index < self._frame_count:
            raise IncreharError(
                f"Frame {frame_index} comes after frame {self._frame_count - 1}. Number the frames in order."
            )
        estimate_pose = self._estimate_pose or await self._open_estimator()
        self._estimate_pose = estimate_pose
        timestamp_seconds = frame_index / (self._options.fps or DEFAULT_FPS)
        clip = await asyncio.to_thread(lambda: estimate_pose(_decode_image(message.picture), timestamp_seconds))
        self._frame_count = frame_index + 1
        reply = (
            await self._push_frame(self._stream, clip, frame_index, message.timestamp)
            if self._stream
            else Reply(frame=frame_index)
        )
        reply.pose = serialize_points(clip)[0][0]
        reply.layout = clip.layout.name if clip.layout else None
        return reply

    async def _push_frame(
        self, stream: Stream, frame: Any, frame_index: int | None, timestamp: float | None = None
    ) -> Reply:
        has_backlog = self._queue.backlog_count > 0
        events = await self._run_inference(
            stream,
            lambda: stream.push(frame, frame_index, more=has_backlog, timestamp=timestamp),
            refresh_ongoing=not has_backlog,
        )
        self._frame_count = stream.frame_count
        return self._add_stream_state(Reply(frame=stream.frame_count - 1, events=events))

    async def _reject_frame(self, error: Exception) -> Reply:
        """Flush the deferred frames too, as the invalid frame may be the last of a backlog."""
        reply = _build_error_reply(error)
        if self._stream:
            reply.events = await self._run_inference(self._stream, self._stream.flush, refresh_ongoing=True)
        return self._add_stream_state(reply)

    def _add_stream_state(self, reply: Reply) -> Reply:
        """Add the state of the stream, and the repeats and unknown movements since the last reply."""
        if self._stream:
            reply.version = self._stream.version
            reply.ongoing = self._ongoing_events
            reply.current = self._current_activities
            reply.repeats = [update for update in self._stream.pop_updates() if isinstance(update, LiveRepeat)]
            reply.unknown, self._unknown_movements = self._unknown_movements, []
        return reply

    async def _run_inference(
        self, stream: Stream, advance_stream: Callable[[], list[Event]], *, refresh_ongoing: bool
    ) -> list[Event]:
        """Return `advance_stream()`, run under the service's lock and counted against this stream's CPU limit."""
        # One frame per iteration of the event loop, so that an HTTP request waits for one frame, not one per stream.
        async with self._service.inference_lock:
            await asyncio.sleep(0)
            with self._queue.measure_cpu_time():
                events = advance_stream()
                if refresh_ongoing:  # decodes the deferred frames, which would defeat batching during a backlog
                    self._ongoing_events = [event for event in stream.ongoing.values() if event]
                    self._current_activities = list(stream.current.values())
        return events

    def _drop_frame(self, reason: str) -> Reply:
        """Push an empty frame, so that the stream's time still advances."""
        self._frame_count += 1
        self._ongoing_events = []
        return Reply(error=reason, events=self._stream.push(None, self._frame_count - 1) if self._stream else [])

    def _finish_stream(self) -> Reply:
        self._ongoing_events = []
        self._current_activities = []
        return self._add_stream_state(Reply(events=self._stream.finish() if self._stream else []))

    async def _open_estimator(self) -> PoseEstimateCallback:
        self._stack.enter_context(self._service.image_stream_limiter.acquire_slot())
        model = self._service.load_latest_model()
        estimator_stack = ExitStack()
        input_spec = model.input_spec if model else self._options.layout or "mediapipe33"
        self._stack.push_async_callback(asyncio.to_thread, estimator_stack.close)
        estimator = pose_estimator(input_spec, self._service.settings.pose_model)
        try:
            return await asyncio.to_thread(estimator_stack.enter_context, estimator)
        except IncreharError as error:  # every later image would fail too, so end the session
            raise HTTPException(400, str(error)) from error


def _build_error_reply(error: Exception) -> Reply:
    problem = build_problem(to_status_and_detail(error)[1])
    return Reply(error=problem.detail, references=problem.references)


def _decode_image(text: str) -> NDArray[np.uint8]:
    """Decode base64 or a data URL to (height, width, 3) RGB. The size is checked before decompression."""
    try:
        content = base64.b64decode(text.rpartition(",")[2])
        with Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "WEBP")) as image:
            if image.width * image.height > limits.MAX_IMAGE_PIXELS or max(image.size) > limits.MAX_IMAGE_SIDE:
                raise Image.DecompressionBombError
            return np.asarray(image.convert("RGB"))
    except Image.DecompressionBombError:
        raise IncreharError(
            f"The image has more than {limits.MAX_IMAGE_PIXELS:,} pixels, or more than "
            f"{limits.MAX_IMAGE_SIDE:,} on one side. Scale it down."
        ) from None
    except (OSError, ValueError, SyntaxError):
        raise IncreharError('"picture" is not a JPEG, PNG or WebP image in base64.') from None
