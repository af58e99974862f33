"""`discover`, `search` and `audit` on real recordings, each beside the same method on raw coordinates."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.data import BenchmarkData, Split
from benchmarks.events import read_recording_split
from benchmarks.incremental import SEED_COUNT, shuffle_classes
from benchmarks.markdown import format_header, format_percent, format_row
from increhar import Recipe, Recognizer, search
from increhar.discovery import descriptors
from increhar.evaluation import suspects
from increhar.readers.labelled_data import extract_takes
from increhar.skeleton.figure import join
from increhar.skeleton.span import FrameInterval, Span, compute_iou

_TAUGHT_CLASSES = 18
_MIN_GROUP_SPANS = 5
_MIN_PURITY = 0.8
_MIN_IOU = 0.3  # between a span and the take whose class it has
_QUERIES_PER_CLASS = 3
_SWAPPED_SHARE = 0.05


def measure_discovery(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    recipe = replace(recipe, detector_effort=0)
    yield format_header("Case", "increhar", "Raw coordinates")
    (split,) = data.load_splits("utd-mhad")
    runs = []
    for seed in range(SEED_COUNT):
        classes = {name: split.train[name] for name in shuffle_classes(split, seed)[:_TAUGHT_CLASSES]}
        model = Recognizer.create(data.create_directory(), classes, recipe=recipe, device=device, seed=seed)
        runs.append(compare_with_coordinates(score_discovery, data, model, split, seed))
    yield format_row("`discover`: classes of nine; groups", *(f"{a:.1f}; {b:.1f}" for a, b in np.mean(runs, 0)))
    for name in ("precog", "uw-iom"):
        yield format_row(
            f"`search` on {name}", *map(format_percent, compare_with_coordinates(score_search, data, name))
        )
    for name in ("utd-mhad", "penn-action"):
        (split,) = data.load_splits(name)
        quick_recipe = replace(recipe, encoder_steps=1, encoder_epochs=0, expert_steps=1)  # `audit` uses no expert
        scores = [score_audit(data, split, quick_recipe, device, seed) for seed in range(SEED_COUNT)]
        cells = ("; ".join(map(format_percent, pair)) for pair in np.mean(scores, 0))
        yield format_row(f"`audit` on {name}: found; right", *cells)


def compare_with_coordinates[Score](score: Callable[..., Score], *arguments: object) -> list[Score]:
    """Return `score(*arguments)` as it is, and with no weight on the encoder."""
    default = score(*arguments)
    with patch.object(descriptors, "_PATH_WEIGHT", 1.0):
        return [default, score(*arguments)]


def find_span_label(interval: FrameInterval, spans: Sequence[Span]) -> str | None:
    best = max(spans, key=lambda span: compute_iou(span, interval))
    return best.label if compute_iou(best, interval) >= _MIN_IOU else None


def score_discovery(data: BenchmarkData, model: Recognizer, split: Split, seed: int) -> tuple[int, int]:
    """Return how many untaught classes get a large and pure group, and the group count. Each person is a recording."""
    takes = [(name, clip) for name, clips in split.test.items() for clip in clips]
    takes = [takes[row] for row in np.random.default_rng(seed).permutation(len(takes))]
    recordings = []
    spans = {}
    for person in sorted({Path(clip.source).stem.split("_")[1] for _, clip in takes}):
        names, clips = zip(*(take for take in takes if f"_{person}_" in Path(take[1].source).stem), strict=True)
        recording, bounds = join(clips)
        recordings.append(replace(recording, source=person))
        spans[person] = [Span(start, end, name) for (start, end), name in zip(bounds, names, strict=True)]
    groups: dict[str, Counter[str | None]] = {}
    for span in model.discover(recordings, data.create_directory()):
        groups.setdefault(span.group, Counter())[find_span_label(span, spans[span.source])] += 1
    discovered_labels = {
        label
        for labels in groups.values()
        for label, count in labels.most_common(1)
        if labels.total() >= _MIN_GROUP_SPANS and count >= _MIN_PURITY * labels.total()
    }
    return len(discovered_labels - {None, *model.classes}), len(groups)


def score_search(data: BenchmarkData, name: str) -> float:
    """Return the share of right matches among the top ten in the test recordings, for takes of the training ones."""
    split = read_recording_split(data, name)
    spans = {recording.clip.source: recording.spans for recording in split.test}
    recordings = [recording.clip for recording in split.test]
    is_right = [
        find_span_label(match, spans[match.source]) == label
        for label, clips in extract_takes(split.train).classes.items()
        for row in np.random.default_rng(0).permutation(len(clips))[:_QUERIES_PER_CLASS]
        for match in search(recordings, clips[row], device="cpu")
    ]
    return float(np.mean(is_right))


def score_audit(data: BenchmarkData, split: Split, recipe: Recipe, device: str, seed: int) -> list[tuple[float, float]]:
    """Return the recall and the precision for swapped training labels, with the encoder and with coordinates."""
    random = np.random.default_rng(seed)
    names = list(split.train)
    takes = [(name, clip) for name, clips in split.train.items() for clip in clips]
    swapped_rows = random.permutation(len(takes))[: round(_SWAPPED_SHARE * len(takes))]
    classes: dict[str, list[object]] = {name: [] for name in names}
    for row, (name, clip) in enumerate(takes):
        classes[random.choice([other for other in names if other != name]) if row in swapped_rows else name].append(
            clip
        )
    model = Recognizer.create(data.create_directory(), classes, recipe=recipe, device=device)  # type: ignore[arg-type]
    swapped = {takes[row][1].name for row in swapped_rows}
    collect_evidence = suspects.collect_evidence
    lists = [model.audit()]
    with patch.object(suspects, "collect_evidence", lambda batch, _: collect_evidence(batch, None)):
        lists.append(model.audit())
    hits = [sum(suspect.clip in swapped for suspect in listed) for listed in lists]
    return [(count / len(swapped), count / max(len(listed), 1)) for count, listed in zip(hits, lists, strict=True)]
