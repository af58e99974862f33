"""Accuracy on the same movement from another side, at another speed, through another pose tool, and in another room."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from benchmarks.data import BenchmarkData, ClipsByClass
from benchmarks.events import match_spans
from benchmarks.incremental import SEED_COUNT
from benchmarks.markdown import format_header, format_percent, format_row
from increhar import Clip, Recipe, Recognizer, get_layout, read_clips
from increhar.skeleton.figure import join
from increhar.skeleton.layout_conversion import convert_clip_layout
from increhar.skeleton.span import Span

NamedMetrics = Iterator[tuple[str, float]]
ModelFactory = Callable[..., Recognizer]
Case = Callable[[BenchmarkData, ModelFactory], NamedMetrics]

_SIDE_VIEW_CLASSES = ("squat", "pushup", "situp", "bench-press")
_SPEED_GROUP_SECONDS = {"collapse": 0.5, "sit-slowly": 4.0}
_UTKINECT_TO_NW_UCLA = {
    "walk": ("walk-around",), "sit-down": ("sit-down",), "stand-up": ("stand-up",), "carry": ("carry",),
    "throw": ("throw",), "pick-up": ("pick-up-with-one-hand", "pick-up-with-two-hands"),
}  # fmt: skip
_MAX_PADDING = 0.7  # at each end, as a fraction of the clip's length


def measure_robustness(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    cases = (_evaluate_sides, _evaluate_mirroring, _evaluate_speeds, _evaluate_pose_tools, _evaluate_rooms)
    return measure_cases(cases, data, recipe, device, SEED_COUNT)


def measure_cases(
    cases: Sequence[Case], data: BenchmarkData, recipe: Recipe, device: str, seed_count: int
) -> Iterator[str]:
    """Run each case once per seed. Its model factory trains a detector only if called with `with_detector=True`."""

    def create_model(seed: int, classes: ClipsByClass, with_detector: bool = False, **options: Any) -> Recognizer:
        model_recipe = recipe if with_detector else replace(recipe, detector_effort=0)
        registry = data.create_directory()
        return Recognizer.create(registry, classes, recipe=model_recipe, device=device, seed=seed, **options)

    yield format_header("Case", "Percent", "Each seed")
    for case in cases:
        runs = [dict(case(data, partial(create_model, seed))) for seed in range(seed_count)]
        for title in runs[0]:
            values = [run[title] for run in runs]
            yield format_row(title, format_percent(float(np.mean(values))), ", ".join(map(format_percent, values)))


def mirror_clip(clip: Clip) -> Clip:
    assert clip.layout
    points = np.where(clip.tracked_mask[..., None], clip.points, np.float32("nan"))[:, :, clip.layout.mirror_indices]
    points[..., 0] *= -1
    return replace(clip, points=points, confidence=None)


def map_clips(transform: Callable[[Clip], Clip], classes: ClipsByClass) -> ClipsByClass:
    return {name: list(map(transform, clips)) for name, clips in classes.items()}


def compute_accuracy(model: Recognizer, test: ClipsByClass, require_known: bool = False) -> float:
    """Return the fraction of `test` with the correct label. With `require_known`, a rejected clip is an error."""
    is_correct = [
        prediction.label == name and (prediction.known or not require_known)
        for name, clips in test.items()
        for prediction in model.predict(clips)
    ]
    return float(np.mean(is_correct))


def _compute_event_f1(model: Recognizer, test: ClipsByClass) -> float:
    """Score recordings that each concatenate one test clip per class, with pauses between them."""
    match_count = 0
    total_count = 0
    for index in range(max(map(len, test.values()))):
        names = [name for name, clips in test.items() if index < len(clips)]
        recording, bounds = join([test[name][index] for name in names])
        events = model.segment(recording)
        spans = [Span(start, end, name) for (start, end), name in zip(bounds, names, strict=True)]
        match_count += len(match_spans(events, spans))
        total_count += len(events) + len(spans)
    return 2 * match_count / total_count


def _evaluate_sides(data: BenchmarkData, create_model: ModelFactory) -> NamedMetrics:
    (split,) = data.load_splits("penn-action")
    annotation_paths = {path.stem: path for path in (data.download_directory / "penn-action").rglob("*.mat")}

    def read_side(clip: Clip) -> str:
        return loadmat(annotation_paths[Path(clip.source).stem], squeeze_me=True)["pose"]

    def select_side(side: str, classes: ClipsByClass) -> ClipsByClass:
        return {name: [clip for clip in classes[name] if read_side(clip) == side] for name in _SIDE_VIEW_CLASSES}

    model = create_model(select_side("left", split.train))
    test = select_side("right", split.test)
    yield "Penn Action, taught facing left, tested facing right", compute_accuracy(model, test)


def _evaluate_mirroring(data: BenchmarkData, create_model: ModelFactory) -> NamedMetrics:
    (split,) = data.load_splits("utd-mhad")
    model = create_model(split.train, with_detector=True)
    rng = np.random.default_rng(0)

    def pad_clip(clip: Clip) -> Clip:
        before, after = (rng.uniform(0, _MAX_PADDING, 2) * clip.frame_count).astype(int)
        frame_indices = np.arange(-before, clip.frame_count + after).clip(0, clip.frame_count - 1)
        return replace(clip, points=clip.points[:, frame_indices])

    mirrored_test = map_clips(mirror_clip, split.test)
    padded_test = map_clips(pad_clip, split.test)
    yield "UTD-MHAD as it is", compute_accuracy(model, split.test)
    yield "mirrored", compute_accuracy(model, mirrored_test)
    yield "loosely trimmed, right and known", compute_accuracy(model, padded_test, require_known=True)
    yield "joined into recordings, event F1", _compute_event_f1(model, split.test)
    yield "those mirrored, event F1", _compute_event_f1(model, mirrored_test)


def _evaluate_speeds(data: BenchmarkData, create_model: ModelFactory) -> NamedMetrics:
    (split,) = data.load_splits("utd-mhad")
    train, test = (
        {
            name: [_resample_clip(clip, seconds) for clip in classes["stand-to-sit"]]
            for name, seconds in _SPEED_GROUP_SECONDS.items()
        }
        for classes in (split.train, split.test)
    )
    other_classes = {name: clips for name, clips in split.train.items() if name != "stand-to-sit"}
    model = create_model(other_classes | train, with_detector=True)
    for name, seconds in _SPEED_GROUP_SECONDS.items():
        accuracy = compute_accuracy(model, {name: test[name]}, require_known=True)
        yield f"Stand-to-sit in {seconds:g} s, with both speeds taught", accuracy
    yield "both, event F1", _compute_event_f1(model, {"wave": split.test["wave"]} | test)
    slow_test = map_clips(lambda clip: replace(clip, fps=15), {name: split.test[name] for name in other_classes})
    yield "the other classes at half their speed", compute_accuracy(model, slow_test)
    model.remove_class("sit-slowly")
    accuracy = compute_accuracy(model, {"collapse": test["collapse"]}, require_known=True)
    yield "the fast one, once the slow one is removed", accuracy


def _evaluate_pose_tools(data: BenchmarkData, create_model: ModelFactory) -> NamedMetrics:
    (split,) = data.load_splits("penn-action")
    model = create_model(split.train)
    sentinel_test = {
        name: [np.where(clip.tracked_mask[..., None], clip.points, -1) for clip in clips]
        for name, clips in split.test.items()
    }
    yield "Penn Action with -1 for missing joints", model.evaluate(sentinel_test).accuracy or 0
    clips = read_clips(data.download_directory / "push-ups")
    push_ups = {"pushup": [convert_clip_layout(clip, get_layout("penn13")) for clip in clips]}
    yield "Taught on Penn Action, MediaPipe's push-ups", compute_accuracy(model, push_ups)
    yield "those right and known", compute_accuracy(model, push_ups, require_known=True)


def _evaluate_rooms(data: BenchmarkData, create_model: ModelFactory) -> NamedMetrics:
    (source,) = data.load_splits("nw-ucla")
    (target,) = data.load_splits("utkinect")
    model = create_model(source.train)
    is_correct = []
    is_rejected = []
    for name in target.train:
        for prediction in model.predict(target.train[name] + target.test[name]):
            if name in _UTKINECT_TO_NW_UCLA:
                is_correct.append(prediction.known and prediction.label in _UTKINECT_TO_NW_UCLA[name])
            else:
                is_rejected.append(not prediction.known)
    yield "Taught on NW-UCLA, UTKinect's six shared classes right and known", float(np.mean(is_correct))
    yield "its other four rejected", float(np.mean(is_rejected))


def _resample_clip(clip: Clip, seconds: float) -> Clip:
    times = np.linspace(0, clip.frame_count - 1, round(seconds * (clip.fps or 1)))
    points = np.apply_along_axis(lambda track: np.interp(times, np.arange(clip.frame_count), track), 1, clip.points)
    return replace(clip, points=points.astype(np.float32))
