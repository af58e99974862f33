"""Cross-subject validation: accuracy on people who are absent from the training set."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from increhar.changes.clip_import import ClassClipValidator
from increhar.config.recipe import RecipeLike, get_recipe
from increhar.errors import IncreharError, Parameter
from increhar.evaluation.accuracy import ClassificationMetrics
from increhar.model.prediction import Prediction
from increhar.progress import ProgressTracker, iter_without_progress
from increhar.readers.clip_loader import ClipLoader, DataSetInput
from increhar.readers.labelled_data import open_data_set
from increhar.readers.options import ReadConfig, ReadOptions
from increhar.recognizer import Recognizer
from increhar.skeleton.clip import Clip, strip_frame_range
from increhar.store.state import MIN_CLIPS_PER_CLASS, has_enough_classes


@dataclass(frozen=True)
class CrossValidation(ClassificationMetrics):
    """The result of `cross_validate`.

    `folds` lists the test subjects of each fold. `refused` and `refused_per_person` are the fractions of clips that are
    not `known`. `untested` counts, per class, the clips that were skipped because the other folds had too few clips to
    train that class.
    """

    folds: list[list[str]]
    per_person: dict[str, float]
    clips_per_person: dict[str, int]
    refused: dict[str, float]
    refused_per_person: dict[str, float]
    untested: dict[str, int]


def cross_validate(
    data: DataSetInput,
    *,
    group: str | None = None,
    folds: int = 5,
    clusters: int | None = None,
    recipe: RecipeLike = "default",
    seed: int = 0,
    device: str = "auto",
    progress: ProgressTracker = iter_without_progress,
    **read_options: Unpack[ReadOptions],
) -> CrossValidation:
    """Train one model per fold of subjects on the other folds, and test it on that fold. No registry is kept.

    Args:
        data: As in `Recognizer.create`. For labelled recordings, the labelled segments are scored.
        group: A regular expression whose match in a clip's path, or its first capture group, is the subject.
            The default is `Clip.subject`: the clip's subdirectory within its class directory.
        folds: The maximum number of folds. With fewer subjects, each subject is one fold.
        clusters: As in `Recognizer.create`, like `recipe`, `seed`, `device`, `progress` and `read_options`.
    """
    from sklearn.model_selection import GroupKFold

    if folds < 2:
        raise IncreharError(f"{Parameter('folds')} must be >= 2, got {folds}.")
    pattern = _compile_group_pattern(group)
    clip_only_recipe = replace(get_recipe(recipe), detector_effort=0)
    loader = ClipLoader(ReadConfig.from_options(read_options), progress=progress)
    classes = dict(loader.iter_classes(open_data_set(data, loader).classes, ClassClipValidator({})))
    true_labels = [name for name, clips in classes.items() for _ in clips]
    clips = [
        replace(clip, gaps=(), root=None, subject=_resolve_subject(clip, pattern))
        for class_clips in classes.values()
        for clip in class_clips
    ]
    subjects = [str(clip.subject) for clip in clips]
    if len(set(subjects)) < 2:
        raise IncreharError(
            f"All clips are of one person, {subjects[0]}. Record another, or check {Parameter('group')}."
        )
    predictions: dict[int, Prediction] = {}
    splits = list(GroupKFold(min(folds, len(set(subjects)))).split(subjects, groups=subjects))
    fold_subjects = [sorted({subjects[row] for row in test_rows}) for _, test_rows in splits]
    for (train_rows, test_rows), test_subjects in zip(splits, fold_subjects, strict=True):
        training_set = {name: [clips[row] for row in train_rows if true_labels[row] == name] for name in classes}
        training_set = {
            name: class_clips for name, class_clips in training_set.items() if len(class_clips) >= MIN_CLIPS_PER_CLASS
        }
        if not has_enough_classes(training_set):
            raise IncreharError(
                f"Without {', '.join(test_subjects)}, fewer than two classes are left to teach. "
                f"Record each class from several people, or check {Parameter('group')}."
            )
        scored_rows = [row for row in test_rows.tolist() if true_labels[row] in training_set]
        with tempfile.TemporaryDirectory() as directory:
            model = Recognizer.create(
                directory,
                training_set,
                clusters=clusters,
                recipe=clip_only_recipe,
                seed=seed,
                device=device,
                progress=progress,
            )
            predictions |= zip(scored_rows, model.predict([clips[row] for row in scored_rows], top=1), strict=True)
    is_correct = {row: prediction.label == true_labels[row] for row, prediction in predictions.items()}
    is_refused = {row: not prediction.known for row, prediction in predictions.items()}
    untested = [name for row, name in enumerate(true_labels) if row not in predictions]
    return CrossValidation.from_label_pairs(
        [(true_labels[row], prediction.label) for row, prediction in predictions.items()],
        folds=fold_subjects,
        per_person=_compute_group_rates(is_correct, subjects),
        clips_per_person={
            name: len(group_results) for name, group_results in _group_results(is_correct, subjects).items()
        },
        refused=_compute_group_rates(is_refused, true_labels),
        refused_per_person=_compute_group_rates(is_refused, subjects),
        untested={name: untested.count(name) for name in dict.fromkeys(untested)},
    )


def _compile_group_pattern(group: str | None) -> re.Pattern[str] | None:
    try:
        return None if group is None else re.compile(group)
    except re.error as error:
        raise IncreharError(
            f"{Parameter('group', group)} is not a valid regular expression: {error}. Pass one such as '_s\\d+'."
        ) from error


def _resolve_subject(clip: Clip, pattern: re.Pattern[str] | None) -> str:
    if pattern is None:
        if clip.subject is None:
            raise IncreharError(
                f"The subject of {clip.source} is unknown. Arrange the clips as class/person/clip, "
                f"or pass {Parameter('group')} with a pattern for the person in the file names, such as '_s\\d+'."
            )
        return clip.subject
    path = Path(strip_frame_range(clip.source) if clip.origin else clip.source)
    # The directories above the data set are common to all subjects, so the relative path is searched first.
    relative_path = path.relative_to(clip.root) if clip.root and path.is_relative_to(clip.root) else path
    match = pattern.search(relative_path.as_posix()) or pattern.search(path.as_posix())
    if not (subject := match and match[min(pattern.groups, 1)]):
        raise IncreharError(
            f"{Parameter('group', pattern.pattern)} matches nothing in {path}. It must match the person of every clip."
        )
    return subject


def _group_results(results: Mapping[int, bool], keys: Sequence[str]) -> dict[str, list[bool]]:
    groups: dict[str, list[bool]] = {}
    for row in sorted(results, key=keys.__getitem__):
        groups.setdefault(keys[row], []).append(results[row])
    return groups


def _compute_group_rates(results: Mapping[int, bool], keys: Sequence[str]) -> dict[str, float]:
    return {
        key: sum(group_results) / len(group_results) for key, group_results in _group_results(results, keys).items()
    }
