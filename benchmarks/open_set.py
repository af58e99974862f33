"""Rejection of untaught movements."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.data import BenchmarkData, ClipsByClass
from benchmarks.incremental import SEED_COUNT, shuffle_classes
from benchmarks.markdown import format_header, format_percent, format_row
from increhar import Recipe, Recognizer, write_npz
from increhar.readers.tables.label_files import write_label_file
from increhar.skeleton.figure import join

_MIN_CLASS_COUNT = 3
# (data set, taught class count, whether to also teach the other classes as background)
_CASES = (
    ("utd-mhad", 18, True),
    ("utd-mhad", _MIN_CLASS_COUNT, False),
    ("penn-action", 10, False),
    ("penn-action", _MIN_CLASS_COUNT, False),
)


def measure_rejection(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    """The background is the other classes' training clips, concatenated with pauses between them."""
    yield format_header("Set", "Classes taught", "AUROC", "Each order", "Taught clips accepted", "Others rejected")
    for data_set, class_count, with_background in _CASES:
        (split,) = data.load_splits(data_set)
        runs_by_title = defaultdict[str, list[tuple[float, float, float]]](list)
        for seed in range(SEED_COUNT):
            names = shuffle_classes(split, seed)
            classes = {name: split.train[name] for name in names[:class_count]}
            model = Recognizer.create(data.create_directory(), classes, recipe=recipe, device=device)
            runs_by_title[f"{class_count}"].append(_score_rejection(model, split.test))
            if class_count > _MIN_CLASS_COUNT:
                initial_classes = dict(islice(classes.items(), class_count // 2))
                extended_model = Recognizer.create(
                    data.create_directory(), initial_classes, recipe=recipe, device=device
                )
                for name in names[class_count // 2 : class_count]:
                    extended_model.add_class(name, classes[name])
                metrics = _score_rejection(extended_model, split.test)
                runs_by_title[f"{class_count}, half added one at a time"].append(metrics)
            if with_background:
                recordings = [join(split.train[name])[0] for name in names[class_count:]]
                directory = data.create_directory()
                for index, recording in enumerate(recordings):
                    write_npz(recording, directory / f"{index}.npz")
                    write_label_file(directory / f"{index}.csv", [])
                inputs = (("background", recordings), ("background with header-only label files", directory))
                for title, background in inputs:
                    model.add_background(background)
                    runs_by_title[f"{class_count}, the others as {title}"].append(_score_rejection(model, split.test))
                    model.rollback()
        for title, runs in runs_by_title.items():
            auroc, *rates = np.mean(runs, 0)
            run_aurocs = ", ".join(f"{run[0]:.3f}" for run in runs)
            yield format_row(data_set, title, f"{auroc:.3f}", run_aurocs, *map(format_percent, rates))


def _score_rejection(model: Recognizer, test: ClipsByClass) -> tuple[float, float, float]:
    """Return the AUROC of familiarity, the acceptance rate of taught classes, and the rejection rate of the others."""
    rows = [
        (name in model.classes, prediction.known, prediction.familiarity)
        for name, clips in test.items()
        for prediction in model.predict(clips)
    ]
    is_taught, is_known, familiarity = np.array(rows).T
    return roc_auc_score(is_taught, familiarity), is_known[is_taught == 1].mean(), 1 - is_known[is_taught == 0].mean()
