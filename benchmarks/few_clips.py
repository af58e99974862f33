"""Accuracy on other people when a model is taught from one or two clips a class, or from one person."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.baselines import compute_dtw_accuracy
from benchmarks.data import BenchmarkData, ClipsByClass
from benchmarks.incremental import SEED_COUNT
from benchmarks.markdown import format_header, format_percent, format_row
from increhar import Clip, Recipe, Recognizer

DATA_SETS = ("utd-mhad", "nw-ucla", "utkinect", "penn-action")
CLIP_COUNTS = {"One clip a class": 1, "Two clips a class": 2, "One person": None}


def measure_few_clips(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    """Each seed draws other training clips. The whole test split is predicted."""
    yield format_header("Taught from", "Set", "Accuracy", "Right and known", "Mean confidence", "Dynamic time warping")
    splits = {name: data.load_splits(name)[0] for name in DATA_SETS}
    for title, clip_count in CLIP_COUNTS.items():
        means = []
        for name, split in splits.items():
            if clip_count is None and name == "penn-action":  # it names no people
                continue
            runs = []
            for seed in range(SEED_COUNT):
                classes = sample_training_clips(split.train, clip_count, seed)
                clip_recipe = replace(recipe, detector_effort=0)
                model = Recognizer.create(
                    data.create_directory(), classes, recipe=clip_recipe, device=device, seed=seed
                )
                test = [split.test[label] for label in classes]
                dtw_accuracy = compute_dtw_accuracy(list(classes.values()), test, recipe)
                runs.append([*score_predictions(model, split.test), dtw_accuracy])
            means.append(np.mean(runs, 0))
            yield format_row(title, name, *map(format_percent, means[-1]))
        yield format_row(title, "**mean**", *map(format_percent, np.mean(means, 0)))


def sample_training_clips(classes: ClipsByClass, clip_count: int | None, seed: int) -> ClipsByClass:
    """Draw `clip_count` clips of each class, or with None all clips of one person who performed every class."""
    random = np.random.default_rng(seed)
    if clip_count:
        return {
            name: [clips[row] for row in random.permutation(len(clips))[:clip_count]] for name, clips in classes.items()
        }
    people = sorted(set.intersection(*(set(map(_parse_person, clips)) for clips in classes.values())))
    person = people[seed % len(people)]
    return {name: [clip for clip in clips if _parse_person(clip) == person] for name, clips in classes.items()}


def score_predictions(model: Recognizer, test: ClipsByClass) -> list[float]:
    """Return the accuracy, the share that is right and known, and the mean confidence."""
    rows = [
        (prediction.label == name, prediction.label == name and prediction.known, prediction.confidence)
        for name, clips in test.items()
        for prediction in model.predict(clips)
    ]
    return np.mean(rows, 0).tolist()


def _parse_person(clip: Clip) -> str:
    return re.findall(r"s\d+", Path(clip.source).stem)[0]
