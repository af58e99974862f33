"""The graph for trimmed clips, from raw joints to predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from increhar.decoding.dialect import FLOAT, Array
from increhar.export.graph_components import EXAMPLE_LENGTH, ExportedClassifier, JointPreprocessor
from increhar.export.linker import GraphLinker
from increhar.model.parameters import ModelParameters
from increhar.skeleton.input_spec import InputSpec


def define_clip_graph(
    linker: GraphLinker,
    classifier: ExportedClassifier,
    spec: InputSpec,
    model: ModelParameters,
    thresholds: Sequence[float],
    person_count: int,
    stills: bool,
) -> Any:
    """Return the graph's function, which has an `fps` input only if the model has speed groups.

    `thresholds` has one value per class, including background. With `stills`, a single frame is a valid clip.
    """
    op, define, find_indices, get_length, _ = linker.dialect
    preprocessor = JointPreprocessor(spec)

    def preprocess_clip(clip: Tensor) -> tuple[Tensor, Tensor]:
        """Return the joints without too briefly detected people, and a (frames,) mask of the non-empty frames."""
        points, visible = preprocessor(clip)
        present = visible.sum(0) >= (1 if stills else 2)
        return points * torch.where(present, 1.0, torch.nan)[:, None, None], (visible & present).any(1)

    pose_shape = [len(spec.layout.joints), spec.dimensions]
    example = torch.rand(EXAMPLE_LENGTH, person_count, *pose_shape)
    preprocess = linker.export_function("preprocess_clip", preprocess_clip, [example], dynamic_inputs=[0])
    classify_points = classifier.classify_points
    activity_indices = np.array([index for index in range(len(thresholds)) if index != model.background_index])
    activity_thresholds = np.array(thresholds, np.float32)[activity_indices]
    people_shape = [person_count, -1, *pose_shape]
    empty_row = np.zeros((1, len(activity_indices) + 2), np.float32)
    training_fps = np.array(model.fps or 0, np.float32)

    @define
    def classify_timed_clips(clips: Array, fps: Array) -> Array:
        """Return each clip's best class, confidence, `known`, familiarity, probabilities and `mirrored`.

        `clips` is (clips, frames, joints, coordinates), or (clips, 2, frames, joints, coordinates) for two people.
        """
        duration_scales = op.Where(fps * training_fps > 0, training_fps / fps, 1)
        rows = empty_row[:0]
        for index in range(get_length(clips)):
            points, visible = preprocess(op.Transpose(op.Reshape(clips[index], people_shape), perm=[1, 0, 2, 3]))
            frames = find_indices(visible)
            row = empty_row
            if get_length(frames) > 0:
                scores, clip_familiarity, mirrored = classify_points(
                    points[frames[0] : frames[-1] + 1], duration_scales[index]
                )
                flags = op.Concat(clip_familiarity, op.Cast(mirrored, to=FLOAT), axis=0)
                row = op.Concat(scores[:, activity_indices], op.Reshape(flags, [1, 2]), axis=1)
            rows = op.Concat(rows, row, axis=0)
        probabilities = rows[:, :-2]
        familiarity = rows[:, -2]
        confidence = op.ReduceMax(probabilities, [1], keepdims=0)
        label = op.ArgMax(probabilities, axis=1, keepdims=0)
        known = (confidence > 0) & (familiarity >= activity_thresholds[label])
        return label, confidence, known, familiarity, probabilities, rows[:, -1] > 0

    @define
    def classify_clips(clips: Array) -> Array:
        fps = op.ConstantOfShape(op.Shape(clips, end=1))
        label, confidence, known, familiarity, probabilities, mirrored = classify_timed_clips(clips, fps)
        return label, confidence, known, familiarity, probabilities, mirrored

    return classify_timed_clips if model.has_speed_groups else classify_clips
