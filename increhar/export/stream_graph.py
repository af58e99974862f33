"""The graph for the stream of one person: `advance_stream`, with the model's networks exported for it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from increhar.backends.torch_stream import TorchEventBackend
from increhar.config.detector_constants import HISTORY_SAMPLES, SAMPLES_PER_SECOND, SAMPLES_PER_STEP, WARM_UP_SAMPLES
from increhar.decoding.dialect import FLOAT, Array
from increhar.decoding.stream_step import define_stream_step
from increhar.export.graph_components import EXAMPLE_LENGTH, ExportedClassifier, JointPreprocessor
from increhar.export.linker import GraphLinker
from increhar.model.detector_runner import DetectorRunner
from increhar.networks.pretrained_encoder import select_embeddings
from increhar.skeleton.input_spec import InputSpec


def define_stream_graph(
    linker: GraphLinker,
    classifier: ExportedClassifier,
    spec: InputSpec,
    backend: TorchEventBackend,
    thresholds: Mapping[str, float],
) -> tuple[Any, Any]:
    """Return the functions that convert raw (frames, joints, coordinates) for `advance_stream`, and that itself."""
    op, define, *_ = linker.dialect
    joint_count = len(spec.layout.joints)
    preprocessor = JointPreprocessor(spec)

    def preprocess_frames(frames: Tensor) -> Tensor:
        points, usable = preprocessor(frames)
        return (points * torch.where(usable, 1.0, torch.nan)[:, None, None])[:, None]

    def export_network(module: nn.Module) -> Any:
        samples = torch.rand(WARM_UP_SAMPLES, 1, joint_count, spec.dimensions + 1)
        if isinstance(module, DetectorRunner):
            inputs = samples[: HISTORY_SAMPLES + EXAMPLE_LENGTH * SAMPLES_PER_STEP], torch.tensor(module.empty_cache)
            return linker.export_function("detect", module.forward, inputs, modules=[module], dynamic_inputs=[0])
        inputs = samples, torch.full((EXAMPLE_LENGTH,), WARM_UP_SAMPLES)
        return linker.export_function("match_windows", module.forward, inputs, modules=[module], dynamic_inputs=[0, 1])

    classify_points = classifier.classify_points
    class_indices = np.array(backend.class_indices)
    duration_scale = np.array(backend.fps / SAMPLES_PER_SECOND, np.float32)
    missing = np.array(np.nan, np.float32)

    @define
    def classify_samples(samples: Array) -> Array:
        points = samples[:, :, :, :-1] * op.Where(samples[:, :, :, -1:] > 0.5, missing, 1.0)
        probabilities, familiarity, mirrored = classify_points(points, duration_scale)
        scores = op.Concat(probabilities[0][class_indices], familiarity, axis=0)
        scores = op.Where(op.IsNaN(scores), 0, scores)
        return scores[:-1], scores[-1], op.Cast(mirrored[0], to=FLOAT)

    model = backend.build_stream_model(
        1, lambda clips: select_embeddings(classifier.encode_clips(clips)), export_network, classify_samples
    )
    model = replace(model, thresholds=np.array([thresholds[name] for name in backend.detector.classes], np.float32))
    example = torch.rand(EXAMPLE_LENGTH, joint_count, spec.dimensions)
    preprocess = linker.export_function("preprocess_frames", preprocess_frames, [example], dynamic_inputs=[0])
    return preprocess, define_stream_step(linker.dialect, model)
