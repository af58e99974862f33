"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from increhar.config.recipe import Recipe
from increhar.errors import IncreharError
from increhar.networks.devices import select_compute_dtype
from increhar.networks.embedding_network import seed_torch_rng, to_numpy_arrays
from increhar.networks.weights import Weights
from increhar.progress import ProgressTracker, iter_without_progress
from increhar.training.distributed import RankGroup

_WARM_UP_FRACTION = 0.15


class TrainingObjective(Protocol):
    """A module whose call returns the loss of one batch.

    All randomness of a step is passed in as (batch, `draw_count`) uniform numbers. A step is then a fixed sequence
    of device operations, which CUDA can capture once and replay.
    """

    draw_count: int

    def __call__(self, uniform: Tensor) -> Tensor: ...

    def parameters(self) -> Iterator[nn.Parameter]: ...

    def state_dict(self) -> dict[str, Tensor]: ...


@dataclass(frozen=True)
class CheckpointOptions:
    """`save` receives the complete training state every `interval_seconds`. Pass that as `resume_state` to resume."""

    save: Callable[[Weights], None]
    interval_seconds: float
    resume_state: Weights | None = None


@dataclass(frozen=True)
class TrainingRun:
    """The settings of one call of `run_training_loop` that do not come from the recipe."""

    step_count: int
    learning_rate: float
    seed: int = 0
    description: str = "Training"
    progress: ProgressTracker = iter_without_progress
    checkpoints: CheckpointOptions | None = None
    ranks: RankGroup = field(default_factory=RankGroup)  # each samples its own batches, and gradients are averaged


def run_training_loop(objective: TrainingObjective, recipe: Recipe, run: TrainingRun) -> None:
    """Minimise `objective` in place, with the recipe's optimiser, schedule and batch size."""
    parameters: list[Tensor] = [parameter for parameter in objective.parameters() if parameter.requires_grad]
    device = parameters[0].device
    uses_bfloat16 = select_compute_dtype(device) == torch.bfloat16
    generator = torch.Generator(device).manual_seed(run.seed)
    draws_by_rank = torch.empty(run.ranks.world_size, recipe.batch, objective.draw_count, device=device)
    is_distributed = run.ranks.world_size > 1
    model = nn.parallel.DistributedDataParallel(objective) if is_distributed else objective
    learning_rate = torch.zeros((), device=device)
    first_moments, second_moments = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    step_counts = [torch.zeros((), device=device) for _ in parameters]
    state = objective.state_dict() | {
        f"adam.{index}": tensor for index, tensor in enumerate(first_moments + second_moments + step_counts)
    }
    is_adamw = recipe.optimiser == "adamw"

    def run_step() -> None:
        with torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16, cache_enabled=False):
            loss = model(draws_by_rank[run.ranks.rank])
        for parameter in parameters:
            parameter.grad = None
        loss.backward()
        gradients: Any = [parameter.grad for parameter in parameters]
        # The functional form: the Adam class imports torch's compiler, which makes `add_class` 20% slower.
        with torch.no_grad():
            adam(
                parameters, gradients, first_moments, second_moments, [], step_counts,
                lr=learning_rate, weight_decay=recipe.weight_decay, decoupled_weight_decay=is_adamw,
                beta1=0.9, beta2=0.99 if is_adamw else 0.999, eps=1e-8,
                fused=True, capturable=device.type == "cuda", amsgrad=False, maximize=False,
            )  # fmt: skip

    def check_finite() -> None:
        if not torch.stack([parameter.isfinite().all() for parameter in parameters]).all():
            raise create_divergence_error(run.description)

    first_step = 0
    last_save_time = time.monotonic()
    checkpoints = run.checkpoints
    if checkpoints and (resume_state := checkpoints.resume_state):
        for name, tensor in state.items():
            tensor.copy_(torch.tensor(resume_state[name]))
        generator.set_state(torch.tensor(resume_state["generator"]))
        first_step = int(resume_state["step"])
    take_step = _CudaGraphStep(run_step, device) if device.type == "cuda" and not is_distributed else run_step
    with torch.enable_grad(), seed_torch_rng(run.seed + first_step, device) if recipe.dropout else nullcontext():
        for step_index in run.progress(range(first_step, run.step_count), run.description):
            draws_by_rank.uniform_(generator=generator)
            factor = (
                compute_one_cycle_factor((step_index + 0.5) / run.step_count) if recipe.schedule == "one-cycle" else 1
            )
            learning_rate.fill_(run.learning_rate * factor)
            take_step()
            if (
                checkpoints
                and run.ranks.is_leader
                and time.monotonic() - last_save_time >= checkpoints.interval_seconds
            ):
                check_finite()
                checkpoints.save(
                    to_numpy_arrays(state | {"generator": generator.get_state(), "step": torch.tensor(step_index + 1)})
                )
                last_save_time = time.monotonic()
    check_finite()
    for parameter in parameters:
        parameter.grad = None


def create_divergence_error(description: str) -> IncreharError:
    return IncreharError(f"{description} diverged to NaN, so nothing was saved. Lower the recipe's learning rate.")


def compute_one_cycle_factor(progress: float) -> float:
    """Return the fraction of the peak learning rate at `progress` (0 to 1): linear warm-up, then cosine decay."""
    if progress < _WARM_UP_FRACTION:
        return progress / _WARM_UP_FRACTION
    return (1 + math.cos(math.pi * (progress - _WARM_UP_FRACTION) / (1 - _WARM_UP_FRACTION))) / 2


class _CudaGraphStep:
    """A training step captured as a CUDA graph, because launching its hundreds of kernels dominates its time."""

    def __init__(self, step: Callable[[], None], device: torch.device) -> None:
        self._step = step
        self._device = device
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        with torch.cuda.device(self._device):
            if self._graph is not None:
                self._graph.replay()
                return
            # Run the first step eagerly on the capture stream, so that libraries initialise before the capture.
            stream = _get_capture_stream(self._device)
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                self._step()
            self._graph = torch.cuda.CUDAGraph()
            # This context also frees the memory of earlier graphs, which would otherwise accumulate.
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._step()


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Return one cached CUDA stream per `device`, because cuBLAS allocates a workspace for each stream."""
    return torch.cuda.Stream(device)
