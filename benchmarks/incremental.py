"""The class-incremental protocol: shuffle the classes, `init` on half, add the rest one at a time, test on all."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from benchmarks.baselines import SingleNetwork
from benchmarks.data import ClipsByClass, Split
from increhar import Recipe, Recognizer
from increhar.backends.torch_model import TorchPredictor
from increhar.networks.runner import NetworkRunner

SEED_COUNT = 3
_CALIBRATION_BIN_COUNT = 15


@dataclass(frozen=True)
class AccuracyCurve:
    """`class_accuracies` is (stages, classes): accuracy after each addition, or NaN before the class is taught."""

    class_accuracies: NDArray[np.float64]
    test_clip_counts: NDArray[np.int64]  # (classes,)

    @property
    def accuracies(self) -> NDArray[np.float64]:
        """The (stages,) accuracies, each on the classes taught by that stage."""
        correct_counts = np.nansum(self.class_accuracies * self.test_clip_counts, 1)
        return correct_counts / (~np.isnan(self.class_accuracies) * self.test_clip_counts).sum(1)

    @property
    def forgetting(self) -> float:
        """The mean over classes of the best earlier accuracy minus the final accuracy."""
        return float((np.nanmax(self.class_accuracies[:-1, :-1], 0) - self.class_accuracies[-1, :-1]).mean())


@dataclass(frozen=True)
class ProtocolResult:
    """The metrics of one run, as fractions. All but `curve` are of the final model."""

    curve: AccuracyCurve
    accuracy: float
    added_class_accuracy: float
    full_cascade_accuracy: float  # with the early exit disabled
    calibration_error: float
    brier: float
    constant_brier: float  # the Brier score of the best constant confidence, which equals the accuracy


def shuffle_classes(split: Split, seed: int) -> list[str]:
    names = sorted(split.train)
    return [names[index] for index in np.random.default_rng(seed).permutation(len(names))]


def partition_classes(
    split: Split, seed: int, initial_count: int | None, shot_count: int | None
) -> tuple[ClipsByClass, ClipsByClass]:
    """Return `initial_count` initial classes (None: half), and the rest with `shot_count` random clips (None: all)."""
    names = shuffle_classes(split, seed)
    rng = np.random.default_rng(seed)
    initial_count = initial_count or len(names) // 2
    added_classes = {
        name: [split.train[name][index] for index in rng.permutation(len(split.train[name]))[:shot_count]]
        for name in names[initial_count:]
    }
    return {name: split.train[name] for name in names[:initial_count]}, added_classes


def run_protocol(
    split: Split, seed: int, recipe: Recipe, device: str, initial_count: int | None, shot_count: int | None
) -> ProtocolResult:
    """Run the protocol once. `seed`, `initial_count` and `shot_count` go to `partition_classes`."""
    recipe = replace(recipe, detector_effort=0)  # clip predictions do not use the detector
    initial_classes, added_classes = partition_classes(split, seed, initial_count, shot_count)
    names = [*initial_classes, *added_classes]
    clips = [clip for name in names for clip in split.test[name]]
    true_labels = np.array([name for name in names for _ in split.test[name]])
    class_accuracies = []
    with tempfile.TemporaryDirectory() as registry:
        model = Recognizer.create(registry, initial_classes, recipe=recipe, device=device)
        for added_name in [None, *added_classes]:
            if added_name:
                model.add_class(added_name, added_classes[added_name])
            predictions = model.predict(clips)
            is_correct = np.array([prediction.label for prediction in predictions]) == true_labels
            class_accuracies.append(
                [is_correct[true_labels == name].mean() if name in model.classes else np.nan for name in names]
            )
    loaded_model = model._get_model()
    full_cascade_recipe = replace(loaded_model.snapshot.state.recipe, sure_lead=1000)  # disables the early exit
    runner = NetworkRunner(loaded_model.spec, full_cascade_recipe, device)
    full_cascade = TorchPredictor(runner, loaded_model.parameters)
    probabilities = full_cascade(loaded_model.extract_poses(clips), [clip.fps for clip in clips]).probabilities
    full_cascade_labels = np.array(model.classes)[probabilities.argmax(1)]
    confidence = np.array([prediction.confidence for prediction in predictions])
    bins = np.minimum(confidence * _CALIBRATION_BIN_COUNT, _CALIBRATION_BIN_COUNT - 1).astype(int)
    return ProtocolResult(
        curve=AccuracyCurve(np.array(class_accuracies), np.array([len(split.test[name]) for name in names])),
        accuracy=is_correct.mean(),
        added_class_accuracy=is_correct[np.isin(true_labels, list(added_classes))].mean(),
        full_cascade_accuracy=(full_cascade_labels == true_labels).mean(),
        calibration_error=np.abs(np.bincount(bins, confidence - is_correct)).sum() / len(is_correct),
        brier=np.square(confidence - is_correct).mean(),
        constant_brier=is_correct.var(),
    )


def run_baselines(split: Split, seed: int, recipe: Recipe, device: str) -> Iterator[tuple[str, AccuracyCurve]]:
    """Yield the curves of two standard ways to add a class to one network, with the same protocol and step counts."""
    initial_classes, added_classes = partition_classes(split, seed, None, None)
    initial_count = len(initial_classes)
    train = [*initial_classes.values(), *added_classes.values()]
    test = [split.test[name] for name in [*initial_classes, *added_classes]]
    encoder_recipe = replace(recipe, expert_steps=recipe.encoder_steps, expert_learning_rate=recipe.learning_rate)
    initial_network = SingleNetwork(train[:initial_count], encoder_recipe, device)
    head_recipe = replace(recipe, expert_steps=1000, expert_learning_rate=0.01, weight_decay=0, label_smoothing=0)
    fine_tuned = [initial_network]
    frozen = [initial_network]
    for class_count in range(initial_count + 1, len(train) + 1):
        fine_tuned.append(fine_tuned[-1].train_new_class(train[class_count - 1], recipe))
        frozen.append(
            SingleNetwork(
                train[:class_count], head_recipe, device, initial_weights=initial_network.weights, frozen=True
            )
        )
    for method, networks in {"Naive fine-tuning": fine_tuned, "Frozen encoder, linear head": frozen}.items():
        class_accuracies = np.full((len(networks), len(train)), np.nan)
        for stage, network in enumerate(networks):
            for label in range(initial_count + stage):
                poses = [clip.to_network_input() for clip in test[label]]
                class_accuracies[stage, label] = (network.predict(poses) == label).mean()
        yield method, AccuracyCurve(class_accuracies, np.array(list(map(len, test))))
