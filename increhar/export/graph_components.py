"""The functions that both graphs call: the model's own torch modules, exported for one clip at a time."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state

from increhar.decoding.dialect import Array
from increhar.export.linker import GraphLinker, call_exported_function
from increhar.model.cascade import Cascade, ExpertBank
from increhar.model.decision_head import DecisionHead
from increhar.model.parameters import ModelParameters
from increhar.networks.runner import NetworkRunner
from increhar.skeleton.arrays import Mask
from increhar.skeleton.clip import MISSING_COORDINATE, compute_upright_rotation
from increhar.skeleton.hands import HAND_JOINT_COUNT
from increhar.skeleton.input_spec import InputSpec
from increhar.skeleton.person_selection import has_enough_joints, is_wrist_at_origin

EXAMPLE_LENGTH = 7  # of a dynamic axis; `torch.export` would specialise on 0 and 1


class JointPreprocessor(nn.Module):
    """Converts (..., joints, coordinates) points with 0, -1 or NaN for a missing joint to y up with NaN.

    The second output is a (...) mask of the poses that have enough joints.
    """

    def __init__(self, spec: InputSpec) -> None:
        super().__init__()
        self.upright_rotation = torch.tensor(compute_upright_rotation(spec.dimensions, spec.up))
        self.wrist_indices = spec.layout.hand_base_indices
        self.joint_indices = torch.arange(len(spec.layout.joints))

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        magnitude = points.abs().sum(-1)
        tracked = (magnitude > 0) & (magnitude < torch.inf) & ((points[..., :2] - MISSING_COORDINATE).abs().sum(-1) > 0)
        for wrist in self.wrist_indices:
            fingers = torch.where(tracked[..., None], points, 0)[..., wrist + 1 : wrist + HAND_JOINT_COUNT, :]
            tracked = tracked | (
                is_wrist_at_origin(fingers)[..., None] & (magnitude == 0) & (self.joint_indices == wrist)
            )
        # Multiply, because ONNX Runtime's Where is slow to broadcast along the last axis.
        return points @ self.upright_rotation * torch.where(tracked, 1.0, torch.nan)[..., None], has_enough_joints(
            tracked
        )


class ExportedClassifier:
    """Exports the classifier of `model` into `linker`, for clips of `person_count` people.

    Attributes:
        classify_points: An ONNX Script function. It maps (frames, people, joints, coordinates) points, with y up and
            NaN for a missing joint, and the training frames that one frame lasts, to the outputs of `Cascade`.
    """

    def __init__(
        self, linker: GraphLinker, runner: NetworkRunner, model: ModelParameters, person_count: int, mirrorable: Mask
    ) -> None:
        spec = runner.spec
        self._linker = linker
        self._runner = runner
        self._has_speed_groups = model.has_speed_groups
        self._points = torch.rand(EXAMPLE_LENGTH, person_count, len(spec.layout.joints), spec.dimensions)
        self._head = DecisionHead.from_parameters(model, runner.recipe)
        clips = runner.normaliser(self._points, torch.tensor([EXAMPLE_LENGTH]), runner.recipe.frames)
        encoder = runner.load_network(runner.encoder_kind, model.encoder).freeze_for_inference(torch.float32)
        linker.export_function(
            "encode", encoder.forward, [clips.repeat(3, 1, 1, 1, 1)], modules=[encoder], dynamic_inputs=[0]
        )
        self._export_experts(model, clips)
        cascade = Cascade(self._head, self.encode_clips, self._run_experts, spec.layout.mirror_indices)
        mirrorable_mask = torch.tensor(mirrorable)
        run_cascade = linker.export_function(
            "run_cascade", lambda *inputs: cascade(*inputs, mirrorable_mask), [clips, torch.ones(1)], modules=[cascade]
        )
        normalise_with_gaps = self._export_normaliser("normalise_with_gaps", True)
        normalise_complete = self._export_normaliser("normalise_complete", False)
        op, define, _, get_length, _ = linker.dialect

        @define
        def classify_points(points: Array, duration_scale: Array) -> Array:
            if (get_length(points) < 2) | op.IsNaN(op.ReduceSum(points, keepdims=0)):
                clip, duration = normalise_with_gaps(points)
            else:
                clip, duration = normalise_complete(points)
            probabilities, familiarity, mirrored = run_cascade(clip, duration * duration_scale)
            return probabilities, familiarity, mirrored

        self.classify_points = classify_points

    def encode_clips(self, clips: Tensor) -> Tensor:
        """Within a function that is being exported, return the encoder's features."""
        return call_exported_function("encode", [clips], [self._head.encoder_width])[0]

    def _run_experts(self, clips: Tensor, expert_indices: Tensor) -> Sequence[Tensor]:
        head = self._head
        widths = head.expert_width, len(head.first_limits) if head.experts_have_gaussians else head.expert_width
        rows = zip(clips.split(1), expert_indices.split(1), strict=True)
        outputs = [call_exported_function("run_expert", inputs, widths) for inputs in rows]
        return [torch.cat(parts) for parts in zip(*outputs, strict=True)]

    def _export_experts(self, model: ModelParameters, clips: Tensor) -> None:
        """Export one network that selects its weights by index, so that the graph does not grow with the experts."""
        runner = self._runner
        networks = [
            runner.load_network(runner.expert_kind, weights).freeze_for_inference(torch.float32)
            for weights in model.experts.values()
        ]
        stages = list(ExpertBank(self._head, networks).stages.requires_grad_(False))
        stacked = {name: rows for state in stack_module_state(stages) for name, rows in state.items()}
        differing = {name: rows for name, rows in stacked.items() if (rows != rows[0]).any()}

        def run_expert(clips: Tensor, index: Tensor) -> Any:
            weights = {name: rows.index_select(0, index).squeeze(0) for name, rows in differing.items()}
            features, distances = functional_call(stages[0], weights, clips)
            return features, distances.clone()

        self._linker.export_function("run_expert", run_expert, [clips, torch.tensor([0])], modules=stages[:1])

    def _export_normaliser(self, name: str, has_gaps: bool) -> Any:
        normaliser = self._runner.normaliser

        def normalise_points(points: Tensor) -> tuple[Tensor, Tensor]:
            lengths = torch.full((1,), points.shape[0])
            duration = torch.ones(1)
            if self._has_speed_groups:
                duration = normaliser.estimate_moving_frames(points, lengths, has_gaps)
            return normaliser(points, lengths, self._runner.recipe.frames, has_gaps), duration

        return self._linker.export_function(
            name, normalise_points, [self._points], modules=[normaliser], dynamic_inputs=[0]
        )
