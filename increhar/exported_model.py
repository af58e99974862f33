"""The public API of an exported ONNX file."""

from pathlib import Path

from increhar.backends.event_backend import EventBackend
from increhar.backends.onnx_model import OnnxModel
from increhar.backends.onnx_stream import OnnxEventBackend
from increhar.base_recognizer import BaseRecognizer
from increhar.progress import NotifyCallback, ProgressTracker, iter_without_progress
from increhar.readers.options import PathLike


class ExportedModel(BaseRecognizer):
    """Has the `predict` method of `Recognizer` and, if exported for streams, `segment`, `stream` and `watch`."""

    def __init__(self, model: OnnxModel, progress: ProgressTracker) -> None:
        self._model = model
        self._progress = progress

    def _get_model(self) -> OnnxModel:
        return self._model

    def _get_event_backend(self, notify: NotifyCallback, mirror: bool) -> EventBackend:
        self._model.validate_mirror_option(mirror)
        return OnnxEventBackend(self._model)


def load(path: PathLike, *, progress: ProgressTracker = iter_without_progress) -> ExportedModel:
    """Open the ONNX file at `path`, written by `Recognizer.export`. Requires ONNX Runtime and never imports torch."""
    return ExportedModel(OnnxModel(Path(path)), progress)
