"""The time of `add-class` while other processes compete for the CPU."""

import shutil
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.data import BenchmarkData
from benchmarks.markdown import format_duration, format_header, format_row
from benchmarks.timing import INCREHAR, measure_process
from increhar import Recipe, Recognizer, write_npz
from increhar.skeleton.figure import join

_ADDED_CLASS = "wave"
_RUN_COUNT = 3


def measure_contention(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    """Time whole commands on UTD-MHAD. `watch --early` runs frame by frame, for about as long as `add-class`."""
    (split,) = data.load_splits("utd-mhad")
    registry = data.create_directory()
    class_directory = data.prepare_data_set("utd-mhad") / "train" / _ADDED_CLASS
    Recognizer.create(
        registry,
        {name: clips for name, clips in split.train.items() if name != _ADDED_CLASS},
        recipe=recipe,
        device=device,
    )
    recording, _ = join([clips[index] for index in range(0, 12, 4) for clips in split.test.values()])
    recording_path = data.temporary_directory / "recording.npz"
    write_npz(recording, recording_path)

    def measure_add_class() -> float:
        copy = shutil.copytree(registry, data.create_directory() / "registry")
        return measure_process(
            *INCREHAR,
            "add-class",
            "--name",
            _ADDED_CLASS,
            "--data",
            class_directory,
            "--registry",
            copy,
            "--device",
            device,
        ).seconds

    measure_watch = partial(
        measure_process, *INCREHAR, "watch", recording_path, "--early", "--registry", registry, "--device", device
    )
    solo_seconds = statistics.median(measure_add_class() for _ in range(_RUN_COUNT))
    with ThreadPoolExecutor(2) as pool:
        parallel_seconds = statistics.median(
            max(pool.map(lambda _: measure_add_class(), range(2))) for _ in range(_RUN_COUNT)
        )
        add_class_future = pool.submit(measure_add_class)
        watch_seconds = measure_watch().seconds
        contended_seconds = add_class_future.result()
    yield format_header("Running", "Time", "Ratio")
    yield format_row("`add-class`", format_duration(solo_seconds), "")
    yield format_row(
        "Two at once", format_duration(parallel_seconds), f"{parallel_seconds / solo_seconds:.2f} times one"
    )
    yield format_row(
        "`add-class` beside `watch`",
        format_duration(contended_seconds),
        f"{contended_seconds / solo_seconds:.2f} times one",
    )
    recording_seconds = recording.frame_count / (recording.fps or 1)
    yield format_row(
        "That `watch`, with its start",
        format_duration(watch_seconds),
        f"{recording_seconds / watch_seconds:.0f} times real time",
    )
