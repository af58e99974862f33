"""Share the CPU with other programs, and among networks that train in parallel.

Torch's threads busy-wait for each other, so training on every core becomes very slow under any other load. Each
network therefore gets half of the threads, and two independent networks train at once.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from increhar.progress import ProgressTracker


class _HostThreadSettings:
    """The host program's thread settings, which are restored when the last of any overlapping trainings ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._user_count = 0
        self._thread_count = 1
        self._limits = ExitStack()

    @contextmanager
    def halve_threads(self) -> Iterator[int]:
        """Halve torch's thread count and limit BLAS to one thread. Yield the host's original thread count."""
        with self._lock:
            if not self._user_count:
                self._thread_count = torch.get_num_threads()
                self._limits.enter_context(threadpool_limits(1, "blas"))
            self._user_count += 1
            torch.set_num_threads(max(1, self._thread_count // 2))
        try:
            yield self._thread_count
        finally:
            with self._lock:
                self._user_count -= 1
                torch.set_num_threads(self._thread_count)
                if not self._user_count:
                    self._limits.close()


halve_thread_count = _HostThreadSettings().halve_threads


class WorkerPool:
    """Runs jobs on the threads of `executor`, or without one, lazily when their results are requested.

    Jobs report through `track_progress`, whose updates are forwarded to `progress` on the caller's thread.
    """

    def __init__(self, progress: ProgressTracker, executor: ThreadPoolExecutor | None) -> None:
        self._progress = progress
        self._executor = executor
        self._thread_state = threading.local()
        self.cancelled = threading.Event()

    def track_progress[Item](self, items: Sequence[Item], description: str, /) -> Iterator[Item]:
        """The `ProgressTracker` for jobs. It raises `CancelledError` in a worker thread once the pool is closed."""
        if (updates := getattr(self._thread_state, "updates", None)) is None:
            yield from self._progress(items, description)
            return
        updates.put((len(items), description))
        for item in items:
            if self.cancelled.is_set():
                raise CancelledError
            yield item
            updates.put(True)

    def submit_job[Result](self, job: Callable[[], Result]) -> Callable[[], Result]:
        """Schedule `job`, and return a function that waits for its result."""
        if self._executor is None:
            return job
        updates: SimpleQueue[Any] = SimpleQueue()

        def run_job() -> Result:
            self._thread_state.updates = updates
            return job()

        def wait_for_result() -> Result:
            for step_count, description in iter(updates.get, None):
                for _ in self._progress(range(step_count), description):
                    if updates.get() is None:  # the job failed before its last step
                        return future.result()
            return future.result()

        future = self._executor.submit(run_job)
        future.add_done_callback(lambda _: updates.put(None))
        return wait_for_result


@contextmanager
def open_worker_pool(progress: ProgressTracker, parallel: bool) -> Iterator[WorkerPool]:
    """Yield a pool whose jobs all end before the block exits. `parallel` does not affect their results."""
    with (
        halve_thread_count() as thread_count,
        ThreadPoolExecutor(2, "increhar", torch.set_num_threads, (max(1, thread_count // 2),)) as executor,
    ):
        worker_pool = WorkerPool(progress, executor if parallel and thread_count > 1 else None)
        try:
            yield worker_pool
        finally:
            worker_pool.cancelled.set()
            executor.shutdown(cancel_futures=True)
