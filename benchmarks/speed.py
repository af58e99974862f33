"""Prediction, teaching and streaming speed. The baselines are timed in the same run."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import cycle, islice
from os import environ

import torch
from threadpoolctl import threadpool_limits

from benchmarks.baselines import MiniRocket, PublishedBaseline, SingleNetwork, flatten_classes
from benchmarks.data import BenchmarkData
from benchmarks.incremental import partition_classes
from benchmarks.markdown import format_duration, format_header, format_row
from benchmarks.timing import INCREHAR, ProcessCost, measure_call, measure_median, measure_process
from increhar import Recipe, Recognizer, load
from increhar.backends.onnx_model import OnnxModel
from increhar.networks.devices import select_device
from increhar.skeleton.figure import join

BULK_CLIP_COUNT = 1000
PUBLISHED_EPOCHS = 80
SINGLE_NETWORK_STEPS = 2000
STREAM_FRAME_COUNT = 100_000
_SINGLE_CLIP_COUNT = 200


def measure_speed(data: BenchmarkData, recipe: Recipe, device_name: str) -> Iterator[str]:
    device = select_device(device_name)
    (split,) = data.load_splits("utd-mhad")
    initial_classes, added_classes = partition_classes(split, 0, None, None)
    *names, last_name = added_classes
    registry = data.temporary_directory / "speed"
    registry_copy = data.temporary_directory / "speed-copy"
    model = Recognizer.create(registry, initial_classes, recipe=recipe, device=device_name)
    add_call_seconds = statistics.median(model.add_class(name, added_classes[name]).seconds for name in names)

    def measure_command(*arguments: object, run_count: int = 3) -> ProcessCost:
        """Return the median cost of `run_count` runs, each on a fresh copy of the registry."""
        costs = []
        for _ in range(run_count):
            shutil.rmtree(registry_copy, ignore_errors=True)
            shutil.copytree(registry, registry_copy)
            costs.append(measure_process(*arguments))
        return sorted(costs)[run_count // 2]

    options = ("--registry", registry_copy, "--device", device_name)
    class_directory = data.prepare_data_set("utd-mhad") / "train" / last_name
    add_command_seconds = measure_command(
        *INCREHAR, "add-class", "--name", last_name, "--data", class_directory, *options
    ).seconds
    model.add_class(last_name, added_classes[last_name])

    train = list(split.train.values())
    test_clips = [clip for clips in split.test.values() for clip in clips]
    clips = list(islice(cycle(test_clips), BULK_CLIP_COUNT))
    arrays = [clip.points[0] for clip in clips]
    poses = flatten_classes([clips])[0]
    single_indices = range(0, len(test_clips), len(test_clips) // _SINGLE_CLIP_COUNT)

    def measure_single_clip(predict: Callable[[int], object]) -> float:
        """Return the mean seconds over clips of every class, as some clips run through more networks than others."""
        return measure_median(lambda: [predict(index) for index in single_indices], 3) / len(single_indices)

    increhar_seconds = {
        "many": measure_median(lambda: model.predict(arrays), 11),
        "one": measure_single_clip(lambda index: model.predict(arrays[index])),
    }
    onnx_path = data.temporary_directory / "model.onnx"
    stream_onnx_path = data.temporary_directory / "stream.onnx"
    export_cost = measure_command(*INCREHAR, "export", "--out", onnx_path, *options)
    stream_export_cost = measure_command(*INCREHAR, "export", "--stream", "--out", stream_onnx_path, *options)
    exported_model = load(onnx_path)
    session = OnnxModel(onnx_path).session
    increhar_seconds["loaded"] = measure_single_clip(lambda index: exported_model.predict(arrays[index]))
    increhar_seconds["session"] = measure_single_clip(
        lambda index: session.run(["label", "known"], {"clips": arrays[index][None]})
    )
    published = PublishedBaseline(clips, len(train), device)
    batch_sizes = (16, 32, 64) if device.type == "cpu" else (64, 256, 1000)
    step_seconds_per_clip = min(
        measure_median(partial(published.run_training_step, size), 3) / size for size in batch_sizes
    )
    baselines = {
        "Published ST-GCN": {
            "many": min(measure_median(partial(published.predict, published.inputs, size), 1) for size in batch_sizes),
            "one": measure_single_clip(lambda index: published.predict(published.inputs[index : index + 1], 1)),
            "fit": step_seconds_per_clip * PUBLISHED_EPOCHS * sum(map(len, train)),
        }
    }
    start_time = time.perf_counter()
    single_network = SingleNetwork(
        train,
        replace(recipe, expert_steps=SINGLE_NETWORK_STEPS, expert_learning_rate=recipe.learning_rate),
        device_name,
    )
    baselines["One network on everything"] = {
        "fit": time.perf_counter() - start_time,
        "many": measure_median(lambda: single_network.predict(poses), 11),
        "one": measure_single_clip(lambda index: single_network.predict(poses[index : index + 1])),
    }
    if find_spec("aeon"):  # last, because its busy-waiting threads would compete with torch's
        fit_minirocket = partial(MiniRocket, train, recipe, torch.get_num_threads())
        minirocket = fit_minirocket()
        series = minirocket.to_series(poses)
        baselines["MiniRocket"] = {
            "fit": measure_median(fit_minirocket, 3),
            "many": measure_median(lambda: minirocket.predict(series), 11),
            "one": measure_single_clip(lambda index: minirocket.predict(series[index : index + 1])),
        }

    yield format_header("Task", "increhar", *baselines)
    for task, key, seconds in (
        (f"`predict`, {BULK_CLIP_COUNT:,} arrays in memory", "many", increhar_seconds["many"]),
        ("`predict`, one array", "one", increhar_seconds["one"]),
        ("The same, from an exported file", "one", increhar_seconds["loaded"]),
        ("That file in ONNX Runtime alone", "one", increhar_seconds["session"]),
        ("The last `add-class`, the whole command", "fit", add_command_seconds),
        ("`add_class` in a running program, median", "fit", add_call_seconds),
    ):
        yield format_row(
            task,
            format_duration(seconds),
            *(
                f"{format_duration(baseline[key])} ({baseline[key] / seconds:.3g} times)"
                for baseline in baselines.values()
            ),
        )
    process_costs = {
        "`increhar rebuild`": measure_command(*INCREHAR, "rebuild", *options, run_count=1),
        "`increhar predict`, one file": measure_command(*INCREHAR, "predict", clips[0].source, *options, run_count=9),
        "`increhar predict --model`": measure_command(
            *INCREHAR, "predict", clips[0].source, "--model", onnx_path, run_count=9
        ),
        "`increhar export`": export_cost,
        "`increhar export --stream`": stream_export_cost,
        '`python -c "import torch"`': measure_command("-c", "import torch", run_count=9),
    }
    for task, cost in process_costs.items():
        yield format_row(f"{task}, the whole process", format_duration(cost.seconds), *[""] * len(baselines))


def measure_stream_throughput(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    """Measure frames per second on one thread, on a loop of UTD-MHAD's test clips with pauses between them.

    Pushed frames arrive one at a time, as a camera's do. The pipe to `watch` is always full, so it processes batches.
    """
    (split,) = data.load_splits("utd-mhad")
    registry = data.create_directory()
    model = Recognizer.create(registry, split.train, recipe=recipe, device=device)
    onnx_path = model.export(data.temporary_directory / "watched.onnx", stream=True).out
    recording, _ = join([clips[index] for index in range(0, 12, 3) for clips in split.test.values()])
    lines = cycle([f"{json.dumps(frame)}\n".encode() for frame in recording.points[0].astype(float).round(4).tolist()])
    single_thread_environment = environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    yield format_header("From", "Frames so far", "Frames per second", "Times real time", "Resident memory")
    for name, recognizer in (("a registry, pushed", model), ("a file, pushed", load(onnx_path))):
        with threadpool_limits(1):
            fps = recording.frame_count / measure_call(
                partial(list, map(recognizer.stream(fps=30).push, recording.points[0]))
            )
        yield format_row(name, f"{recording.frame_count:,}", f"{fps:,.0f}", f"{fps / 30:.0f}", "")
    for name, options in (
        ("a registry", ["--registry", str(registry), "--device", device]),
        ("a file", ["--model", onnx_path]),
    ):
        command = [sys.executable, *INCREHAR, "watch", "--json", "--fps", "30", *options]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=single_thread_environment
        ) as watch:
            assert watch.stdin
            sent_count = 0
            for checkpoint in (STREAM_FRAME_COUNT // 10, STREAM_FRAME_COUNT):
                fps = (checkpoint - sent_count) / measure_call(
                    partial(watch.stdin.writelines, islice(lines, checkpoint - sent_count))
                )
                kilobytes = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(watch.pid)]))
                sent_count = checkpoint
                yield format_row(
                    name, f"{checkpoint:,}", f"{fps:,.0f}", f"{fps / 30:.0f}", f"{kilobytes * 1024 / 1e6:.0f} MB"
                )
