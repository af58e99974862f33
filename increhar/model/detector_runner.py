"""Run the detector network on the samples of a stream, and on their mirror image."""

import torch
from torch import Tensor, nn

from increhar.config.detector_constants import SAMPLES_PER_STEP, STAGE_COUNT, TCN_STATE_STEPS
from increhar.config.recipe import Recipe
from increhar.model.parameters import DetectorParameters
from increhar.networks.clip_normalisation import mirror_clips
from increhar.networks.embedding_network import copy_with_weights, seed_torch_rng
from increhar.networks.stream_normalisation import StreamNormaliser
from increhar.networks.tcn import DetectorTCN
from increhar.skeleton.arrays import Floats, Mask
from increhar.skeleton.input_spec import InputSpec

# A lasting class is in all stages at once. The first stage has a lower weight, so that the best path leaves it.
_LASTING_STAGE_WEIGHTS = (0.5, 1.0, 1.0)


class DetectorRunner(nn.Module):
    """Always runs on the CPU, because one step is too small to benefit from a GPU.

    `class_mask` is (classes,), 1 for an allowed class and otherwise 0. The `mirrorable` classes are also detected in
    the mirror image, at `event_mirror_cost` for each step.
    """

    def __init__(
        self, spec: InputSpec, recipe: Recipe, detector: DetectorParameters, class_mask: Floats, mirrorable: Mask
    ) -> None:
        super().__init__()
        self.normalise = StreamNormaliser(spec.layout)
        with seed_torch_rng(0):
            network = DetectorTCN(spec.layout, spec.dimensions, recipe.detector_width, len(detector.classes))
        self.network = copy_with_weights(network, detector.weights).freeze_for_inference()
        view_count = 1 + bool(mirrorable.any())
        view_masks = torch.stack([torch.tensor(class_mask), torch.tensor(class_mask * mirrorable)])[:view_count]
        self.view_masks = nn.Buffer(view_masks[:, None, None])
        joint_indices = self.normalise.mirror_indices
        identity = torch.eye(len(joint_indices) * (spec.dimensions + 1))
        mirror = mirror_clips(identity.reshape(len(identity), 1, 1, len(joint_indices), -1), joint_indices).flatten(1)
        self.view_matrices = nn.Buffer(torch.stack([identity, mirror])[:view_count])  # one operation gives all views
        self.view_biases = nn.Buffer(recipe.event_bias - recipe.event_mirror_cost * torch.arange(view_count))
        self.lasting = nn.Buffer(torch.tensor(detector.lasting))
        self.lasting_stage_weights = nn.Buffer(torch.tensor(_LASTING_STAGE_WEIGHTS)[:, None])
        self.empty_cache = torch.zeros(view_count, TCN_STATE_STEPS, recipe.detector_width).numpy()

    def forward(self, samples: Tensor, cache: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Run the detector on a whole number of steps.

        Args:
            samples: (HISTORY_SAMPLES + steps * SAMPLES_PER_STEP, people, joints, coordinates + 1).
            cache: The network's activations from earlier steps.

        Returns:
            For the moment `LOOKAHEAD_STEPS` earlier, the (steps, stages * classes) log odds against idle, stage-major,
            and the (steps, classes) probabilities. For the present, (steps, 1 + classes) probabilities, idle first.
            Then the flattened normalised samples, and the next `cache`.
        """
        normalised = self.normalise.forward_streaming(samples)
        views = (normalised.flatten(2).flatten(0, 1) @ self.view_matrices).reshape(-1, *normalised.shape)
        logits, cache = self.network.forward_streaming(views, cache)
        outputs = logits.softmax(3).nan_to_num(0)  # (views, steps, 2 heads, 1 + classes * stages)
        stages = outputs[..., 1:].unflatten(3, (-1, STAGE_COUNT)) * self.view_masks[..., None]
        probabilities = stages.sum(4)
        idle = (1 - probabilities.sum(3, keepdim=True)).maximum(outputs[..., :1])

        lasting_stages = probabilities[:, :, :1] * self.lasting_stage_weights
        delayed = torch.where(self.lasting, lasting_stages, stages[:, :, 0].transpose(2, 3)).flatten(2)
        log_odds = ((delayed + 1e-37) / (idle[:, :, 0] + 1e-30)).log() + self.view_biases[:, None, None]
        present = torch.cat([idle[:, :, 1], probabilities[:, :, 1]], 2)
        if len(self.view_masks) > 1:  # the mirror image divides the original's share of no activity
            present = nn.functional.pad(present[:1, :, 1:], (1, 0)) + present[:1, :, :1] * present[1:]
        poses = normalised[SAMPLES_PER_STEP:, :, :, :-1].flatten(1)
        return log_odds.amax(0), probabilities[:, :, 0].amax(0), present[0], poses, cache
