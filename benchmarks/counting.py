"""`count`: exact counts and the quality of repeats on UI-PRMD, and counts in RepCount's everyday videos."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.data import BenchmarkData
from benchmarks.events import read_recording_split
from benchmarks.markdown import format_header, format_percent, format_row
from increhar import Clip, Recipe, count_repeats, read_clips
from increhar.readers.labelled_data import extract_takes

_PEOPLE = range(1, 7)


def measure_counts(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    """Person 1's first clip demonstrates each exercise, or with `data.validate` each of persons 2 to 4 in turn."""
    directory = data.download_directory / "ui-prmd"
    exercises = sorted(path.name for path in (directory / "good").iterdir())
    repeats = {
        key: read_clips(sorted((directory / key[0] / key[1]).glob(f"s{key[2]:02}_*")))
        for key in product(("good", "poor"), exercises, _PEOPLE)
    }
    exact: dict[float, list[bool]] = {1: [], 0.5: []}
    aurocs = []
    for exercise, teacher in product(exercises, (2, 3, 4) if data.validate else (1,)):
        like = repeats["good", exercise, teacher][0]
        people = [person for person in _PEOPLE if person not in (1, teacher)]
        good, poor = ([repeats[quality, exercise, person] for person in people] for quality in ("good", "poor"))
        for depth, results in exact.items():
            results += [
                result.count == 10 for result in count_repeats([join_set(clips, depth) for clips in good], like)
            ]
        similarities = [
            [repeat.similarity for result in count_repeats([*map(join_set, sets)], like) for repeat in result.repeats]
            for sets in (poor, good)
        ]
        aurocs.append(roc_auc_score(np.repeat([0, 1], [*map(len, similarities)]), np.concatenate(similarities)))
    yield format_header("Case", "Result")
    yield format_row("UI-PRMD's sets of ten: exact counts", format_percent(float(np.mean(exact[1]))))
    yield format_row("the same at half range", format_percent(float(np.mean(exact[0.5]))))
    yield format_row("good against poor repeats, by `similarity`: AUROC", f"{np.mean(aurocs):.3f}")

    split = read_recording_split(data, "repcount")
    takes = extract_takes(split.train).classes
    recordings = [recording for recording in split.test if recording.spans]
    errors = np.array(
        [
            abs(count_repeats(recording.clip, takes[recording.labels[0]])[0].count - len(recording.spans))
            for recording in recordings
        ]
    )
    yield format_row("RepCount, given the exercise: within one", format_percent(float(np.mean(errors <= 1))))
    yield format_row(
        "its mean relative error", f"{np.mean(errors / [len(recording.spans) for recording in recordings]):.2f}"
    )


def join_set(repeats: Sequence[Clip], depth: float = 1) -> Clip:
    """Concatenate `repeats`, each with `depth` times its displacement from its first pose."""
    points = [clip.points[:, :1] + np.float32(depth) * (clip.points - clip.points[:, :1]) for clip in repeats]
    return replace(repeats[0], points=np.concatenate(points, 1), confidence=None)
