"""Agreement between an exported ONNX file and its registry."""

from collections.abc import Iterator

import numpy as np

from benchmarks.data import BenchmarkData
from benchmarks.markdown import format_header, format_percent, format_row
from increhar import Recipe, Recognizer, load
from increhar.skeleton.figure import join

_RECORDING_COUNT = 8


def measure_onnx_parity(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    """Two events are the same if their label, start, end and repeat count are equal."""
    (split,) = data.load_splits("utd-mhad")
    clips = [clip for clips in split.test.values() for clip in clips]
    recognizer = Recognizer.create(data.create_directory(), split.train, recipe=recipe, device=device)
    models = (recognizer, load(recognizer.export(data.temporary_directory / "model.onnx", stream=True).out))
    registry_predictions, onnx_predictions = (
        np.array([(prediction.label, prediction.known) for prediction in model.predict(clips)], object)
        for model in models
    )
    recordings = [join(clips[start::_RECORDING_COUNT])[0] for start in range(_RECORDING_COUNT)]
    registry_events, onnx_events = (
        {
            (index, event.label, event.start, event.end, len(event.repeats))
            for index, recording in enumerate(recordings)
            for event in model.segment(recording)
        }
        for model in models
    )
    yield format_header("Clips", "The same label", "The same `known`", "Events", "The same")
    yield format_row(
        len(clips),
        *map(format_percent, (registry_predictions == onnx_predictions).mean(0)),
        len(registry_events),
        format_percent(len(registry_events & onnx_events) / len(registry_events | onnx_events)),
    )
