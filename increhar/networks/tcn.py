"""The detector's network: a causal temporal convolutional network (TCN) over embedded joints."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_linear_bn_eval

from increhar.config.detector_constants import DILATIONS, SAMPLES_PER_STEP, STAGE_COUNT, TCN_STATE_STEPS
from increhar.skeleton.layout import Layout

# Stored detectors depend on these.
_JOINT_CHANNELS = 8
_BONE_GAIN = 2.0
_VELOCITY_GAIN = 6.0
TCN_CONTEXT_STEPS = TCN_STATE_STEPS + 1  # the earlier steps that an output depends on


class DetectorTCN(nn.Module):
    """The cost per step is constant, and the output does not depend on how the input is split into calls."""

    def __init__(self, layout: Layout, dimensions: int, width: int, classes: int) -> None:
        super().__init__()
        joints = len(layout.joints)
        self.width = width
        self.parents = nn.Buffer(torch.tensor([*layout.parent_indices, joints, joints + 1]), persistent=False)
        self.embed = nn.Linear(SAMPLES_PER_STEP * (3 * dimensions + 1), _JOINT_CHANNELS)
        self.merge = nn.Linear((joints + 2) * _JOINT_CHANNELS, width, bias=False)
        # Each convolution is a linear layer over three shifted copies, which is faster on a CPU at this size.
        self.convolutions = nn.ModuleList(nn.Linear(3 * width, width, bias=False) for _ in DILATIONS)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(1 + len(DILATIONS)))
        self.head = nn.Linear(width, 1 + STAGE_COUNT * classes)
        self.current_head = nn.Linear(width, 1 + STAGE_COUNT * classes)

    def forward(self, samples: Tensor, dropout: Tensor | None = None) -> Tensor:
        """Map the `StreamNormaliser`'s (streams, samples, people, joints + 2, coordinates + 1) to logits.

        The logits are (streams, steps - TCN_CONTEXT_STEPS, 2, 1 + STAGE_COUNT * classes): those for the moment
        `LOOKAHEAD_STEPS` earlier, and those for the present. `dropout` holds (streams, 1, width) multipliers.
        """
        x = self._embed_samples(samples)
        x = x if dropout is None else x * dropout
        for layer in range(len(DILATIONS)):
            x = self._apply_block(layer, x)
        return self._apply_heads(x)

    def forward_streaming(self, samples: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next logits and next `state`: the (streams, TCN_STATE_STEPS, width) inputs that layers still need.

        `samples` begins one step before the first new step. After an arbitrary initial `state`, the first
        TCN_STATE_STEPS outputs are invalid.
        """
        x = self._embed_samples(samples)
        layer_states = []
        for layer, layer_state in enumerate(state.split([2 * dilation for dilation in DILATIONS], 1)):
            x = torch.cat([layer_state, x], 1)
            layer_states.append(x[:, -2 * DILATIONS[layer] :])
            x = self._apply_block(layer, x)
        return self._apply_heads(x), torch.cat(layer_states, 1)

    def _apply_heads(self, x: Tensor) -> Tensor:
        return torch.stack([self.head(x), self.current_head(x)], 2)

    def freeze_for_inference(self) -> Self:
        """Fold each batch norm into the preceding layer. This is irreversible."""
        layers = zip([self.merge, *self.convolutions], self.eval().norms, strict=True)
        self.merge, *convolutions = (fuse_linear_bn_eval(layer, norm) for layer, norm in layers)  # type: ignore[arg-type]
        self.convolutions = nn.ModuleList(convolutions)
        self.norms = nn.ModuleList()
        return self.requires_grad_(False)

    def _embed_samples(self, samples: Tensor) -> Tensor:
        """From (..., samples, people, joints, channels) to (..., steps, width)."""
        *streams, _, people, joints, _ = samples.shape
        current = samples[..., SAMPLES_PER_STEP:, :, :, :]
        previous = samples[..., SAMPLES_PER_STEP - 1 : -1, :, :, :-1]
        points = current[..., :-1]
        bones = points - points.index_select(-2, self.parents)
        channels = torch.cat([current, _BONE_GAIN * bones, _VELOCITY_GAIN * (points - previous)], -1)
        steps = channels.reshape(-1, SAMPLES_PER_STEP, people * joints, channels.shape[-1]).transpose(1, 2)
        embedded = self.embed(steps.reshape(-1, self.embed.in_features)).relu()
        x = self._apply_activation(0, self.merge(embedded.reshape(-1, self.merge.in_features)))
        if people == 1:
            return x.reshape(*streams, -1, self.width)
        # Two people share the weights and are averaged, so their order does not matter.
        presence = 1 - current[..., ::SAMPLES_PER_STEP, :, -1, -1:]
        return (x.reshape(*streams, -1, people, self.width) * presence).sum(-2) / presence.sum(-2).clamp(min=1)

    def _apply_block(self, layer: int, x: Tensor) -> Tensor:
        dilation = DILATIONS[layer]
        latest = x[..., 2 * dilation :, :]
        shifted = torch.cat([x[..., : -2 * dilation, :], x[..., dilation:-dilation, :], latest], -1)
        return latest + self._apply_activation(1 + layer, self.convolutions[layer](shifted))

    def _apply_activation(self, layer: int, x: Tensor) -> Tensor:
        if not self.norms:
            return x.relu_()
        return self.norms[layer](x.flatten(0, -2)).relu().reshape(x.shape)
