"""The joint-training baseline: one compact network with a linear head, trained on all classes and clips at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.baselines import SingleNetwork
from benchmarks.data import Split
from increhar import Recipe

MIN_STEPS = 1000
MAX_STEPS = 16_000
MIN_RUNS = 3


def search_step_count(splits: Sequence[Split], recipe: Recipe, device: str) -> tuple[float, int]:
    """Double the step count until mean accuracy stops improving, and return the best accuracy and its step count.

    Selecting on the test clips favours this baseline, which makes the comparison conservative.
    """
    best = (0.0, 0)
    step_count = MIN_STEPS
    while step_count <= MAX_STEPS:
        run_recipe = replace(recipe, expert_steps=step_count, expert_learning_rate=recipe.learning_rate)
        seeds = range(max(MIN_RUNS, len(splits)))
        accuracies = [evaluate_single_network(splits[seed % len(splits)], run_recipe, device, seed) for seed in seeds]
        mean_accuracy = float(np.mean(accuracies))
        if mean_accuracy <= best[0]:
            break
        best = (mean_accuracy, step_count)
        step_count *= 2
    return best


def evaluate_single_network(split: Split, recipe: Recipe, device: str, seed: int) -> float:
    """Train on `split.train`, and return the accuracy on `split.test`."""
    names = sorted(split.train)
    network = SingleNetwork([split.train[name] for name in names], recipe, device, seed)
    return network.compute_accuracy([split.test[name] for name in names])
