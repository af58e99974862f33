"""The comparisons of the clustered-experts paper. Each table row overrides some settings of one base recipe."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.data import Split
from benchmarks.joint_training import evaluate_single_network
from benchmarks.markdown import format_header, format_row
from increhar import Recipe, Recognizer, pretrain

_NO_AUGMENTATION: dict[str, Any] = {"flip_chance": 0, "shear_chance": 0}
_CLUSTER_MODEL_TITLES = {"mixture": "Mixture", "k-means": "K-Means"}
_AUGMENTATIONS = {
    "No augmentation": {},
    "Flip": {"flip_chance": 0.5},
    "Shear": {"shear_chance": 0.5},
    "Joint masking": {"joint_mask_chance": 0.5},
    "Gaussian noise": {"noise_chance": 0.5},
    "Flip and shear": {"flip_chance": 0.5, "shear_chance": 0.5},
    "All four": {"flip_chance": 0.5, "shear_chance": 0.5, "joint_mask_chance": 0.5, "noise_chance": 0.5},
}


@dataclass(frozen=True)
class Variant:
    """One table row. With `incremental`, the encoder and clusters are fitted only on the initial classes."""

    title: str
    overrides: dict[str, Any]
    incremental: bool = False


def _build_variant(
    title: str, cluster_model: str, cluster_count: int, classifier: str = "majority", incremental: bool = False
) -> Variant:
    overrides = _NO_AUGMENTATION | {"cluster_model": cluster_model, "clusters": cluster_count, "classifier": classifier}
    return Variant(f"{title}, {_CLUSTER_MODEL_TITLES[cluster_model]} of {cluster_count}", overrides, incremental)


TABLES = {
    # The paper's Table 3.
    "clusters": [
        _build_variant("By sample", cluster_model, cluster_count, "by-sample")
        for cluster_model in _CLUSTER_MODEL_TITLES
        for cluster_count in (5, 9, 15)
    ],
    # Tables 4 and 6.
    "classifiers": [
        _build_variant(title, cluster_model, 9, classifier)
        for title, classifier in (("Majority", "majority"), ("Single classifier", "single"))
        for cluster_model in _CLUSTER_MODEL_TITLES
    ],
    # Tables 7 and 8.
    "encoders": [
        _build_variant("Refitted on all classes", "mixture", 9),
        _build_variant("Frozen on half of the classes", "mixture", 9, incremental=True),
    ],
    # Table 9.
    "augmentations": [Variant(title, _NO_AUGMENTATION | overrides) for title, overrides in _AUGMENTATIONS.items()],
}


@dataclass
class Comparison:
    """Evaluates variants on one split. Shared encoders and identical variants are trained only once."""

    split: Split
    base_recipe: Recipe
    seeds: Sequence[int]
    device: str
    temporary_directory: Path
    initial_classes: Sequence[str]
    _result_cache: dict[object, list[float]] = field(default_factory=dict)

    def measure_variants(self, table_name: str) -> Iterator[str]:
        yield format_header(
            "Model", "Accuracy", "Each seed", "Routing", "True-label routing (diagnosis)", "Encoder's 1-NN"
        )
        for variant in TABLES[table_name]:
            recipe = replace(self.base_recipe, **variant.overrides)
            runs = 100 * np.array([self._evaluate_recipe(recipe, variant.incremental, seed) for seed in self.seeds])
            diagnostics = (f"{value:.1f}" for value in runs.mean(0)[1:])
            yield format_row(variant.title, *_format_runs(runs[:, 0]), *diagnostics)

    def measure_baselines(self) -> Iterator[str]:
        yield format_header("Model", "Accuracy", "Each seed")
        recipe = replace(self.base_recipe, **_NO_AUGMENTATION)
        accuracies = [evaluate_single_network(self.split, recipe, self.device, seed) for seed in self.seeds]
        yield format_row("One ST-GCN of the same size, no augmentation", *_format_runs(100 * np.array(accuracies)))
        default_accuracies = []
        for seed in self.seeds:
            registry = tempfile.mkdtemp(dir=self.temporary_directory)
            model = Recognizer.create(registry, self.split.train, seed=seed, device=self.device)
            default_accuracies.append(model.evaluate(self.split.test).accuracy)
        yield format_row("The default recipe", *_format_runs(100 * np.array(default_accuracies)))

    def _evaluate_recipe(self, recipe: Recipe, incremental: bool, seed: int) -> list[float]:
        """Return accuracy, routing, true-label routing and 1-NN accuracy, as fractions."""
        key = (recipe, incremental, seed)
        if key not in self._result_cache:
            train = self.split.train
            classes = {name: train[name] for name in self.initial_classes} if incremental else train
            encoder = self.temporary_directory / f"encoder-{incremental}-{seed}"
            if not encoder.exists():
                clips = [clip for class_clips in classes.values() for clip in class_clips]
                pretrain(clips, encoder, recipe=self.base_recipe, seed=seed, device=self.device)
            with tempfile.TemporaryDirectory(dir=self.temporary_directory) as registry:
                model = Recognizer.create(
                    registry, classes, recipe=recipe, encoder=encoder, seed=seed, device=self.device
                )
                if incremental:
                    model.add_classes(train, seed=seed)
                result = model.evaluate(self.split.test, diagnose=True)
            diagnosis = result.diagnosis
            assert diagnosis and result.accuracy is not None and diagnosis.true_routing is not None
            self._result_cache[key] = [
                result.accuracy,
                diagnosis.routing,
                diagnosis.true_routing,
                diagnosis.nearest_neighbour,
            ]
        return self._result_cache[key]


def _format_runs(percentages: NDArray[Any]) -> tuple[str, str]:
    """Return two cells: the mean, and the value of each run."""
    return f"{percentages.mean():.1f}", ", ".join(f"{value:.1f}" for value in percentages)
