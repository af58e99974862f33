"""Run slow jobs in separate low-priority processes, so that they take neither the GIL nor CPU time from streams."""

import asyncio
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from fastapi import HTTPException, Request

from increhar.progress import ProgressTracker, discard_notification
from increhar.serve.error_responses import HANDLED_ERRORS, to_status_and_detail
from increhar.serve.schema import Step
from increhar.serve.uploads import raise_on_skipped_file

WorkerJob = Callable[[ProgressTracker], bytes]

_POLL_SECONDS = 0.1
_MAX_UPDATES_PER_STEP = 50


def start_fork_server() -> None:
    """Start the fork server now, so that the first job does not wait for its imports."""
    if _get_process_context().get_start_method() == "forkserver":
        forkserver.ensure_running()


async def run_in_worker(
    job: WorkerJob, working_directory: Path, request: Request, on_step: Callable[[Step], None] = discard_notification
) -> bytes:
    """Run `job` in `working_directory` and return its result. The process is killed if `request` disconnects."""
    context = _get_process_context()
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run_job, args=(job, working_directory, sender), daemon=True)
    with receiver:
        with sender:
            await asyncio.to_thread(process.start)
        try:
            while not await request.is_disconnected():
                if await asyncio.to_thread(receiver.poll, _POLL_SECONDS):
                    match await asyncio.to_thread(receiver.recv):
                        case Step() as step:
                            on_step(step)
                        case bytes(result):
                            return result
                        case status, detail:
                            raise HTTPException(status, detail)
            raise HTTPException(400, "The client disconnected.")
        except EOFError:
            raise HTTPException(500, "The worker exited early. Check the server's log and free memory.") from None
        finally:
            process.kill()  # commits are atomic, so this cannot damage the registry
            await asyncio.to_thread(process.join)


def _get_process_context() -> Any:
    """A fork server imports the libraries once for all workers. Only Linux can fork safely after that."""
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(["increhar.changes.fitting", "increhar.serve", "sklearn.mixture"])
    return context


def _run_job(job: WorkerJob, working_directory: Path, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server handles Ctrl-C, and then kills its workers
    threading.Thread(target=_exit_with_parent, args=(working_directory,), daemon=True).start()
    if sys.platform != "win32":
        os.nice(10)
    logging.getLogger("increhar").addFilter(raise_on_skipped_file)
    os.chdir(working_directory)  # so that no message or stored name contains the absolute path
    try:
        sender.send(job(partial(_send_progress, sender)))
    except HANDLED_ERRORS as error:
        sender.send(to_status_and_detail(error))


def _exit_with_parent(working_directory: Path) -> None:
    if server := multiprocessing.parent_process():
        server.join()
        shutil.rmtree(working_directory, ignore_errors=True)
        os._exit(1)


def _send_progress[Item](sender: Connection, items: Sequence[Item], description: str, /) -> Iterator[Item]:
    for index, item in enumerate(items):
        if index % -(-len(items) // _MAX_UPDATES_PER_STEP) == 0:
            sender.send(Step(step=description, done=index, total=len(items)))
        yield item
