"""The tables of accuracy, calibration and forgetting."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from benchmarks.baselines import MiniRocket
from benchmarks.data import BenchmarkData, Split
from benchmarks.incremental import SEED_COUNT, AccuracyCurve, ProtocolResult, run_baselines, run_protocol
from benchmarks.joint_training import search_step_count
from benchmarks.markdown import format_header, format_percent, format_row
from increhar import Recipe, Recognizer

# Case name: (data set, initial class count or None for half, clips per added class or None for all).
CASES: dict[str, tuple[str, int | None, int | None]] = {
    "utd-mhad": ("utd-mhad", None, None),
    "utd-mhad-five-clips": ("utd-mhad", None, 5),
    "nw-ucla": ("nw-ucla", None, None),
    "nw-ucla-five-clips": ("nw-ucla", None, 5),
    "nw-ucla-as-published": ("nw-ucla-as-published", None, None),
    "penn-action": ("penn-action", None, None),
    "utkinect": ("utkinect", None, None),
    "utd-mhad-from-two": ("utd-mhad", 2, None),
    "sbu-kinect": ("sbu-kinect", None, None),
}


@dataclass
class AccuracyBenchmark:
    """The accuracy tables for `cases`, which are keys of `CASES`. Each case runs once, however many tables use it."""

    data: BenchmarkData
    cases: Collection[str]
    recipe: Recipe
    device: str
    _result_cache: dict[str, list[list[ProtocolResult]]] = field(default_factory=dict)

    def measure_incremental(self) -> Iterator[str]:
        yield format_header(
            "Case", "Accuracy", "Each order", "Added classes", "Always experts", "Average", "Forgetting",
            "Calibration error", "Brier", "Of a constant",
        )  # fmt: skip
        for case in self.cases:
            results_by_order = self._run_case(case)
            if not results_by_order[0]:
                continue
            results = [result for folds in results_by_order for result in folds]
            order_accuracies = [float(np.mean([result.accuracy for result in folds])) for folds in results_by_order]
            metrics = [
                (
                    result.accuracy,
                    result.added_class_accuracy,
                    result.full_cascade_accuracy,
                    result.curve.accuracies.mean(),
                    result.curve.forgetting,
                )
                for result in results
            ]
            accuracy, *other_metrics = np.mean(metrics, 0)
            calibration = [(result.calibration_error, result.brier, result.constant_brier) for result in results]
            yield format_row(
                case,
                format_percent(accuracy),
                ", ".join(map(format_percent, order_accuracies)),
                *map(format_percent, other_metrics),
                *(f"{value:.3f}" for value in np.mean(calibration, 0)),
            )

    def measure_forgetting(self, plot_path: Path | None) -> Iterator[str]:
        (split,) = self.data.load_splits("utd-mhad")
        curves_by_method = {"increhar": [result.curve for (result,) in self._run_case("utd-mhad")]}
        for seed in range(SEED_COUNT):
            for method, curve in run_baselines(split, seed, self.recipe, self.device):
                curves_by_method.setdefault(method, []).append(curve)
        yield format_header("Method", "Last accuracy", "Average incremental accuracy", "Forgetting")
        for method, curves in curves_by_method.items():
            metrics = [(curve.accuracies[-1], curve.accuracies.mean(), curve.forgetting) for curve in curves]
            yield format_row(method, *map(format_percent, np.mean(metrics, 0)))
        if plot_path:
            _plot_curves(curves_by_method, plot_path)

    def measure_single_cluster(self) -> Iterator[str]:
        """Run the same protocol with `clusters=1`: one warm-started network, with replay."""
        recipe = replace(self.recipe, clusters=1)
        yield from AccuracyBenchmark(self.data, self.cases, recipe, self.device).measure_incremental()

    def measure_joint_training(self) -> Iterator[str]:
        yield format_header("Set", "One network on everything", "Its steps")
        for name, splits in self._load_data_sets():
            accuracy, step_count = search_step_count(splits, self.recipe, self.device)
            yield format_row(name, format_percent(accuracy), f"{step_count:,}")

    def measure_minirocket(self) -> Iterator[str]:
        yield format_header("Set", "MiniRocket on everything")
        for name, splits in self._load_data_sets():
            pairs = [([*split.train.values()], [split.test[label] for label in split.train]) for split in splits]
            accuracies = [MiniRocket(train, self.recipe).compute_accuracy(test) for train, test in pairs]
            yield format_row(name, format_percent(float(np.mean(accuracies))))

    def measure_learning_curve(self) -> Iterator[str]:
        (split,) = self.data.load_splits("penn-action")
        yield format_header("Training clips", "Accuracy", "Each seed")
        for max_clips in (2, 5, 15, 40, None):
            accuracies = []
            for seed in range(SEED_COUNT):
                rng = np.random.default_rng(seed)
                subset = {
                    name: [clips[index] for index in rng.permutation(len(clips))[:max_clips]]
                    for name, clips in split.train.items()
                }
                registry = self.data.create_directory()
                model = Recognizer.create(registry, subset, recipe=self.recipe, device=self.device, seed=seed)
                accuracies.append(model.evaluate(split.test).accuracy or 0)
            yield format_row(
                f"{sum(map(len, subset.values())):,}",
                format_percent(float(np.mean(accuracies))),
                ", ".join(map(format_percent, accuracies)),
            )

    def _load_data_sets(self) -> list[tuple[str, list[Split]]]:
        names = dict.fromkeys(CASES[case][0] for case in self.cases)
        return [(name, splits) for name in names if (splits := self.data.load_splits(name))]

    def _run_case(self, case: str) -> list[list[ProtocolResult]]:
        """Return the results indexed by class order, then by fold."""
        if case not in self._result_cache:
            name, initial_count, shot_count = CASES[case]
            splits = self.data.load_splits(name)
            self._result_cache[case] = [
                [run_protocol(split, seed, self.recipe, self.device, initial_count, shot_count) for split in splits]
                for seed in range(SEED_COUNT)
            ]
        return self._result_cache[case]


def _plot_curves(curves_by_method: dict[str, list[AccuracyCurve]], output_path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 3.8), dpi=130, layout="constrained")
    axes = figure.add_subplot()
    for method, curves in curves_by_method.items():
        accuracies = 100 * np.array([curve.accuracies for curve in curves])
        added_counts = np.arange(accuracies.shape[1])
        axes.plot(added_counts, accuracies.mean(0), marker="o", markersize=3, label=method)
        axes.fill_between(added_counts, accuracies.min(0), accuracies.max(0), alpha=0.2, linewidth=0)
    axes.set(xlabel="Classes added, one at a time", ylabel="Accuracy on all classes so far (%)", ylim=(0, 102))
    axes.set_title("UTD-MHAD, unseen people: the mean and range of three orders", fontsize=10)
    axes.grid(alpha=0.3)
    axes.legend(loc="center right")
    figure.savefig(output_path)
