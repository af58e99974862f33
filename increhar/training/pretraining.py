"""Pretrain an encoder on unlabelled clips."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from increhar.config.recipe import RecipeLike, get_recipe, validate_seed
from increhar.errors import IncreharError, Parameter
from increhar.progress import ProgressTracker, iter_without_progress
from increhar.readers.clip_loader import ClipInputs, ClipLoader
from increhar.readers.options import PathLike, ReadConfig, ReadOptions
from increhar.skeleton.input_spec import InputSpec
from increhar.store.encoder_file import EncoderFile, read_encoder_file, write_encoder_file
from increhar.training.distributed import RankGroup, join_process_group, read_torchrun_ranks


@dataclass(frozen=True)
class PretrainingResult:
    """`resumed_at` is the step that an interrupted run had reached, or 0."""

    out: str
    clips: int
    resumed_at: int
    seconds: float


def pretrain(
    data: ClipInputs,
    out: PathLike,
    *,
    recipe: RecipeLike = "default",
    device: str = "auto",
    seed: int = 0,
    save_every: float = 30,
    progress: ProgressTracker = iter_without_progress,
    distributed: bool = False,
    **read_options: Unpack[ReadOptions],
) -> PretrainingResult:
    """Train the recipe's encoder on all clips in `data`, ignoring labels, and write it to the file `out`.

    Every `save_every` seconds a checkpoint is written to `out` + `.resume`, from which the same call resumes.
    `distributed` splits the work among the processes of `torchrun`, which must all make this call.
    """
    start_time = time.perf_counter()
    seed = validate_seed(seed)
    path = Path(out)
    resolved_recipe = get_recipe(recipe)
    if path.exists():
        raise IncreharError(f"{path} exists already. Remove it, or choose another {Parameter('out')}.")
    if not path.absolute().parent.is_dir():
        raise IncreharError(
            f"The directory {path.parent} does not exist. Create it, or choose another {Parameter('out')}."
        )
    loader = ClipLoader(ReadConfig.from_options(read_options), None, progress)
    clips = {clip.digest: clip for clip in loader.load_clips(data) if clip.is_usable}
    if len(clips) < 2:
        raise IncreharError(
            f"Pretraining needs two different clips or more, got {len(clips)}. It works best with thousands."
        )
    spec = replace(InputSpec.from_clips(list(clips.values())), frame_size=loader.config.frame_size)
    resolved_recipe = replace(resolved_recipe.scale_width(len(clips)), bundled_encoder="auto")

    from increhar.networks.cpu_threads import halve_thread_count
    from increhar.networks.runner import NetworkRunner
    from increhar.training.loop import CheckpointOptions
    from increhar.training.self_supervised import train_self_supervised

    ranks = read_torchrun_ranks() if distributed else RankGroup()
    with join_process_group(ranks, device) as rank_device, halve_thread_count():
        runner = NetworkRunner(spec, resolved_recipe, rank_device)
        run_metadata = EncoderFile(
            {},
            spec,
            resolved_recipe,
            frozenset(clips),
            f"seed {seed} on {runner.device.type}, {ranks.world_size} rank(s)",
        )
        checkpoint_path = path.with_name(f"{path.name}.resume")
        checkpoint = read_encoder_file(checkpoint_path) if checkpoint_path.exists() else None
        if checkpoint and replace(checkpoint, weights={}) != run_metadata:
            raise IncreharError(
                f"{checkpoint_path} holds a run with other clips, or another recipe, seed or device "
                f"({checkpoint.unfinished_run_id}). Repeat that run to finish it, or remove the file."
            )
        checkpoints = CheckpointOptions(
            lambda weights: write_encoder_file(checkpoint_path, replace(run_metadata, weights=weights)),
            save_every,
            checkpoint.weights if checkpoint else None,
        )
        ranks.verify_same_inputs(
            repr((sorted(clips), resolved_recipe, seed, checkpoint and checkpoint.weights["step"]))
        )
        inputs = runner.prepare_training_clips([clips[digest].to_network_input() for digest in sorted(clips)])
        encoder = runner.create_network(runner.encoder_kind, seed)
        weights = train_self_supervised(runner, encoder, inputs, seed, progress, ranks, checkpoints)
    if ranks.is_leader:
        write_encoder_file(path, replace(run_metadata, weights=weights, unfinished_run_id=None))
        checkpoint_path.unlink(missing_ok=True)
    return PretrainingResult(
        str(path), len(clips), int(checkpoint.weights["step"]) if checkpoint else 0, time.perf_counter() - start_time
    )
