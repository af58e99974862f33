"""Detect events with the stream graph of an exported file. This module does not import torch."""

from typing import Any

import numpy as np

from increhar.backends.onnx_model import OnnxModel
from increhar.backends.track_decoder import TrackDecoder
from increhar.backends.tracks import TrackBuffer
from increhar.decoding.stream_step import OUTPUT_NAMES
from increhar.errors import Command, IncreharError
from increhar.model.thresholds import ClassMetadata
from increhar.skeleton.arrays import Floats


class OnnxEventBackend:
    """The `EventBackend` of an exported stream file."""

    has_pair_classes = False

    def __init__(self, model: OnnxModel) -> None:
        if not model.metadata.stream_fps:
            raise IncreharError(
                f"{model.path} is for trimmed clips. For streams, run {Command('export', stream=True)}."
            )
        self.classes: ClassMetadata = model.metadata
        self._model = model
        self._output_names = [output.name for output in model.session.get_outputs() if output.name in OUTPUT_NAMES]
        self.version = model.metadata.version
        self.fps = model.metadata.stream_fps

    def create_track_decoder(self, track: TrackBuffer, start: int, fps: float | None) -> TrackDecoder:
        return TrackDecoder(self._run_graph, self.classes.class_names, track, start, fps, self.fps)

    def get_max_clip_frames(self, fps: float) -> float:
        return 0  # only a reloaded model needs this, and a file is never reloaded

    def _run_graph(self, frames: Floats, state: Floats) -> dict[str, Any]:
        with self._model.report_damage():
            inputs = {"frames": self._model.to_model_axes(frames[:, 0]), "state": state}
            outputs = dict(zip(self._output_names, self._model.session.run(self._output_names, inputs), strict=True))
            if len(outputs["index"]):
                is_valid = (outputs["start"] >= 0) & (outputs["start"] < outputs["end"])
                is_valid &= np.isfinite(outputs["confidence"] + outputs["familiarity"])
                if not (is_valid & (outputs["index"] < len(self.classes.class_names))).all():
                    raise ValueError(f"invalid event from frame {outputs['start']} to {outputs['end']}")
            return outputs
