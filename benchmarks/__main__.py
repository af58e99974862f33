"""Print the tables of docs/benchmarks.md, as Markdown."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import (
    commands,
    contention,
    counting,
    discovery,
    events,
    few_clips,
    formats,
    hands,
    onnx_parity,
    open_set,
    robustness,
    scale,
    serving,
    speed,
)
from benchmarks.accuracy import CASES, AccuracyBenchmark
from benchmarks.data import BenchmarkData, get_download_directory
from benchmarks.markdown import print_tables
from increhar import Recipe
from increhar.config.recipe import get_recipe

# The tables that share no trained models. Each function yields lines of Markdown, and measures only when iterated.
INDEPENDENT_TABLES: dict[str, Callable[[BenchmarkData, Recipe, str], Iterator[str]]] = {
    "speed": speed.measure_speed,
    "commands": commands.measure_commands,
    "sharing": contention.measure_contention,
    "scale": scale.measure_scale,
    "many-classes": scale.measure_many_classes,
    "watch": speed.measure_stream_throughput,
    "serve": serving.measure_server,
    "few-clips": few_clips.measure_few_clips,
    "unknown": open_set.measure_rejection,
    "robustness": robustness.measure_robustness,
    "hands": hands.measure_hands,
    "joints": hands.measure_joint_count_cost,
    "events": events.measure_events,
    "falls": events.measure_falls,
    "current": events.measure_current_activity,
    "counts": counting.measure_counts,
    "discovery": discovery.measure_discovery,
    "onnx": onnx_parity.measure_onnx_parity,
    "dirty": formats.measure_noisy_poses,
    "reading": lambda data, recipe, device: formats.measure_readers(data.temporary_directory),
}
TABLE_NAMES = ("incremental", "one-network", "forgetting", "joint", "more-data", *INDEPENDENT_TABLES, "minirocket")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLE_NAMES, default=TABLE_NAMES)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="the accuracy tables' rows")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--plot", type=Path, help="the output path for the plot of the table `forgetting`")
    parser.add_argument("--validate", action="store_true", help="test on a split of each training set, for tuning")
    options = parser.parse_args()
    recipe = get_recipe(options.recipe)
    with tempfile.TemporaryDirectory() as temporary_directory:
        data = BenchmarkData(get_download_directory(), Path(temporary_directory), options.validate)
        accuracy = AccuracyBenchmark(data, options.cases, recipe, options.device)
        tables = {name: measure(data, recipe, options.device) for name, measure in INDEPENDENT_TABLES.items()} | {
            "incremental": accuracy.measure_incremental(),
            "one-network": accuracy.measure_single_cluster(),
            "forgetting": accuracy.measure_forgetting(options.plot),
            "joint": accuracy.measure_joint_training(),
            "minirocket": accuracy.measure_minirocket(),
            "more-data": accuracy.measure_learning_curve(),
        }
        print_tables([tables[name] for name in options.tables], options.device)


if __name__ == "__main__":
    main()
