"""The server's limits on size, rate and concurrency."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fastapi import HTTPException

MAX_UPLOAD_BYTES = 100_000_000
MAX_UPLOAD_FILES = 1000
UPLOAD_TIMEOUT_SECONDS = 300
MAX_JSON_VALUES = 5_000_000  # numbers, strings, arrays and objects; each takes up to 100 bytes once parsed
MAX_JSON_KEYS = 200_000  # of a JSON body; each may produce a validation error
MAX_UPLOAD_IMAGE_PIXELS = 50_000_000
MAX_RESPONSE_VALUES = 3_000_000  # coordinates; with their arrays they are within MAX_JSON_VALUES
MAX_WORKERS = 4

MAX_STREAMS = 32
MAX_IMAGE_STREAMS = 4
MAX_FRAME_BYTES = 1_000_000
MAX_IMAGE_PIXELS = 1920 * 1080
MAX_IMAGE_SIDE = 4096  # pixels
MAX_FRAMES_PER_SECOND = 120
MAX_BURST_SECONDS = 5  # a stream may exceed its frame rate and CPU limits by this many seconds' allowance
MAX_CPU_FRACTION = 0.25  # of one core, for one stream
MAX_BACKLOG_SECONDS = 1
IDLE_TIMEOUT_SECONDS = 60


@dataclass
class ConcurrencyLimiter:
    """Allows `capacity` concurrent holders, and rejects any further one instead of queueing it."""

    capacity: int
    resource_name: str
    active_count: int = 0

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        """Hold a slot during the block, or raise `HTTPException` 429 if none is free."""
        if self.active_count >= self.capacity:
            raise HTTPException(
                429, f"The server takes {self.capacity} {self.resource_name} at a time. Try again when one ends."
            )
        self.active_count += 1
        try:
            yield
        finally:
            self.active_count -= 1
