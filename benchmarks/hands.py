"""Accuracy on hands without a body and on still poses, and training time by joint count."""

import shutil
import statistics
import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.data import BenchmarkData, ClipsByClass, Split
from benchmarks.markdown import format_duration, format_header, format_row
from benchmarks.robustness import ModelFactory, NamedMetrics, compute_accuracy, map_clips, measure_cases, mirror_clip
from benchmarks.timing import INCREHAR, measure_process
from increhar import Recipe, Recognizer, get_layout, read_data_set, write_npz
from increhar.skeleton.layout_conversion import convert_clip_layout

_BISINDO_TRAINING_TAKES = 35
_FEW_SHOT_ROW_COUNT = 10


def measure_hands(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    cases = (_evaluate_bisindo, _evaluate_wlasl, _evaluate_hand_shapes)
    return measure_cases(cases, data, recipe, device, seed_count=1)


def measure_joint_count_cost(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    """Time `add-class` on the same signs with a Kinect's 20 joints, and with the 75 of the body and hands."""
    yield format_header("Joints", "`add-class`, median of three")
    for layout_name in ("kinect-v1", "mediapipe-hands"):
        *initial_classes, (name, clips) = _convert_layout(load_bisindo(data).train, layout_name).items()
        registry = data.create_directory()
        Recognizer.create(registry, dict(initial_classes), recipe=recipe, device=device)
        class_directory = data.create_directory()
        for index, clip in enumerate(clips):
            write_npz(clip, class_directory / f"{index}.npz")
        copies = [shutil.copytree(registry, data.create_directory() / "copy") for _ in range(3)]
        command = (*INCREHAR, "add-class", "--name", name, "--data", class_directory, "--device", device)
        seconds = statistics.median(measure_process(*command, "--registry", copy).seconds for copy in copies)
        yield format_row(len(get_layout(layout_name).joints), format_duration(seconds))


def load_bisindo(data: BenchmarkData) -> Split:
    signs = read_data_set(_extract_archive(data, "bisindo-mediapipe/MP_Data.tar.xz") / "MP_Data")
    split = Split({}, {})
    for name, clips in signs.items():
        split.train[name] = [clip for clip in clips if int(Path(clip.source).name) < _BISINDO_TRAINING_TAKES]
        split.test[name] = [clip for clip in clips if int(Path(clip.source).name) >= _BISINDO_TRAINING_TAKES]
    return split


def _extract_archive(data: BenchmarkData, relative_path: str) -> Path:
    directory = data.temporary_directory / Path(relative_path).parent
    if not directory.exists():
        with tarfile.open(data.download_directory / relative_path) as archive:
            archive.extractall(directory, filter="data")
    return directory


def _convert_layout(classes: ClipsByClass, layout_name: str) -> ClipsByClass:
    return map_clips(lambda clip: convert_clip_layout(clip, get_layout(layout_name)), classes)


def _evaluate_bisindo(data: BenchmarkData, create_model: ModelFactory) -> NamedMetrics:
    def extract_hands(classes: ClipsByClass) -> ClipsByClass:
        hands = _convert_layout(classes, "hands42")
        return {name: [clip for clip in clips if clip.is_usable] for name, clips in hands.items()}

    split = load_bisindo(data)
    test = extract_hands(split.test)
    model = create_model(extract_hands(split.train))
    yield "BISINDO, hands alone", compute_accuracy(model, test)
    yield "mirrored", compute_accuracy(model, map_clips(mirror_clip, test))


def _evaluate_wlasl(data: BenchmarkData, create_model: ModelFactory) -> NamedMetrics:
    directory = _extract_archive(data, "wlasl100/wlasl100.tar.xz")
    train = read_data_set(directory / "train", "hands42")
    test = read_data_set(directory / "test", "hands42")
    if data.validate:
        test = {name: clips[:2] for name, clips in train.items()}
        train = {name: clips[2:] for name, clips in train.items()}
    yield "WLASL, 100 signs", compute_accuracy(create_model(train), test)


def _evaluate_hand_shapes(data: BenchmarkData, create_model: ModelFactory) -> NamedMetrics:
    directory = data.download_directory / "hand-shapes"
    train = read_data_set(directory / "right.csv", "hand21", up="y", stills=True)
    test = read_data_set(directory / "left.csv", "hand21", up="y", stills=True)
    model = create_model(train)
    yield "Still hand shapes, taught on the right hand and tested on the left", compute_accuracy(model, test)
    is_known = [prediction.known for clips in test.values() for prediction in model.predict(clips)]
    yield "those known", float(np.mean(is_known))
    subset = {
        name: [clips[index * len(clips) // _FEW_SHOT_ROW_COUNT] for index in range(_FEW_SHOT_ROW_COUNT)]
        for name, clips in train.items()
    }
    yield "from ten rows a class", compute_accuracy(create_model(subset), test)
