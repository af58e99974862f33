"""Read an exported ONNX file and its metadata, and run it in ONNX Runtime. This module does not import torch."""

import base64
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from increhar.backends.onnx_checksum import has_checksum, is_checksum_valid
from increhar.backends.onnx_runtime import import_onnxruntime
from increhar.errors import Command, IncreharError, Parameter
from increhar.model.prediction import ClassifierOutputs
from increhar.model.thresholds import ClassMetadata
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import Clip, compute_upright_rotation
from increhar.skeleton.input_spec import InputSpec

MAX_ONNX_FILE_BYTES = 1_000_000_000
CLIP_GRAPH_METADATA_KEY = "clip_graph"  # a stream file stores the Base64-encoded clip file under this key


@dataclass(frozen=True)
class ExportMetadata:
    """The metadata of an exported file. The field names are keys in the file.

    `clusters` has one entry per class. `fps` is the training frame rate. `stream_fps` is the frame rate assumed for a
    stream without one, and None in a clip file.
    """

    classes: list[str]
    clusters: list[int]
    thresholds: dict[str, float]
    mirror: bool
    version: int
    people: int
    fps: float | None
    stream_fps: float | None
    spec: InputSpec

    @property
    def class_names(self) -> list[str]:
        return self.classes

    @property
    def activity_names(self) -> list[str]:
        return self.classes

    def to_metadata(self) -> dict[str, str]:
        """Return the ONNX metadata properties, with JSON-encoded values."""
        values = {key: value for key, value in asdict(self).items() if key != "spec"}
        return {key: json.dumps(value) for key, value in (values | self.spec.to_dict()).items()}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> Self:
        """Invert `to_metadata`."""
        decoded = {key: json.loads(value) for key, value in metadata.items() if key != CLIP_GRAPH_METADATA_KEY}
        values = {field.name: decoded[field.name] for field in fields(cls) if field.name != "spec"}
        return cls(**values, spec=InputSpec.from_dict(decoded))


class OnnxModel:
    """An exported file. `session` runs its main graph, which is the stream graph if `metadata.stream_fps` is set."""

    def __init__(self, path: Path) -> None:
        if not path.is_file() or path.stat().st_size > MAX_ONNX_FILE_BYTES:
            raise IncreharError(f"{path} is not a file of at most 1 GB. Pass a file written by {Command('export')}.")
        self.path = path
        content = path.read_bytes()
        if has_checksum(content) and not is_checksum_valid(content):
            raise IncreharError(
                f"{path} is damaged or was modified: its checksum does not match. Export the model again."
            )
        with self.report_damage():
            self.session = _create_session(content)
            self._raw_metadata = self.session.get_modelmeta().custom_metadata_map
            self.metadata = ExportMetadata.from_metadata(self._raw_metadata)
            self.classes: ClassMetadata = self.metadata
            self.spec = self.metadata.spec
            self.version = self.metadata.version
            self._model_axes_rotation = compute_upright_rotation(self.spec.dimensions, self.spec.up).T
        if not has_checksum(content):
            logging.getLogger("increhar").warning(
                "%s has no checksum, so damage to its weights would go undetected. Export the model again.", path
            )

    @contextmanager
    def report_damage(self) -> Iterator[None]:
        """Convert any failure to load or run a graph to an `IncreharError`. A file without a checksum fails late."""
        try:
            yield
        except (IncreharError, MemoryError):
            raise
        except Exception as error:  # ONNX Runtime's exceptions have no common base class
            raise IncreharError(
                f"{self.path} is damaged, or was not written by {Command('export')}. Export the model again."
            ) from error

    def to_model_axes(self, points: Floats) -> Floats:
        """Rotate (..., coordinates) `points` from y up to the input axes of the graphs."""
        return points if self.metadata.spec.up == "y" else points @ self._model_axes_rotation

    def validate_mirror_option(self, mirror: bool) -> None:
        """Raise if `mirror` is False and the file has mirroring built in. The default, True, accepts any file."""
        if self.metadata.mirror and not mirror:
            raise IncreharError(
                f"{self.path} has mirroring built in. Export it again with {Parameter('mirror', False)}."
            )

    def compute_outputs(self, clips: Sequence[Clip], mirror: bool) -> ClassifierOutputs:
        """Classify `clips` one at a time, which avoids padding."""
        self.validate_mirror_option(mirror)
        person_count = self.metadata.people
        poses = [self.to_model_axes(clip.to_network_input(person_count)) for clip in clips]
        outputs = []
        with self.report_damage():
            session, has_fps_input = self._clip_session
            for clip, pose in zip(clips, poses, strict=True):
                inputs = {"clips": pose if person_count == 1 else np.concatenate([pose, 0 * pose])[None, :person_count]}
                if has_fps_input:
                    inputs["fps"] = np.array([clip.fps or 0], np.float32)
                outputs.append(session.run(["probabilities", "familiarity", "index", "mirrored"], inputs))
            probabilities, familiarity, labels, mirrored = map(np.concatenate, zip(*outputs, strict=True))
            if probabilities.shape != (len(clips), len(self.metadata.classes)) or np.isnan(probabilities).any():
                raise ValueError(f"probabilities of shape {probabilities.shape} do not match the classes, or are NaN")
            return ClassifierOutputs(probabilities, familiarity, np.array(self.metadata.clusters)[labels], mirrored)

    @cached_property
    def _clip_session(self) -> tuple[Any, bool]:
        """The session of the clip graph, and whether that graph has an `fps` input."""
        session = (
            _create_session(base64.b64decode(self._raw_metadata[CLIP_GRAPH_METADATA_KEY]))
            if self.metadata.stream_fps
            else self.session
        )
        return session, len(session.get_inputs()) > 1


def _create_session(model: bytes) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # one step is too small to parallelise
    # Constants are folded at export. Optimising the graph again would double the load time.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # errors are raised as exceptions, so they need no log entry
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
