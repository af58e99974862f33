"""Time a call, or a whole process with its peak memory."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

INCREHAR = ("-m", "increhar_cli")
# A child inherits its parent's peak memory, so a small intermediate process starts and measures the command.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
result = subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
if result.returncode:
    sys.exit(result.stderr.decode())
peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak_bytes / 1e9)
"""


class ProcessCost(NamedTuple):
    seconds: float
    gigabytes: float


def measure_process(*arguments: object) -> ProcessCost:
    """Run `python` with `arguments`, and return its wall-clock time and peak resident memory."""
    command = [sys.executable, "-c", _LAUNCHER_SCRIPT, sys.executable, *map(str, arguments)]
    return ProcessCost(*map(float, subprocess.check_output(command).split()))


def measure_call(function: Callable[[], object]) -> float:
    """Return the wall-clock seconds of one call."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_median(function: Callable[[], object], run_count: int) -> float:
    """Return the median seconds of `run_count` calls, after one warm-up call."""
    function()
    return statistics.median(measure_call(function) for _ in range(run_count))
