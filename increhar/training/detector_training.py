"""Train a detector on a version's stored takes and gaps."""

import math
import statistics
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import torch

from increhar.class_names import BACKGROUND, GAPS
from increhar.config.detector_constants import STAGE_COUNT
from increhar.model.parameters import DetectorParameters
from increhar.networks.embedding_network import copy_with_weights, seed_torch_rng, to_numpy_arrays
from increhar.networks.stream_normalisation import StreamNormaliser
from increhar.networks.tcn import DetectorTCN
from increhar.progress import ProgressTracker
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import DEFAULT_FPS
from increhar.store.clip_records import sample_records
from increhar.store.snapshot import StoredModel
from increhar.store.state import ModelState
from increhar.training.class_dynamics import is_cyclic, is_lasting, is_symmetric, normalise_takes
from increhar.training.detector_objective import DetectorObjective
from increhar.training.detector_streams import GAP_LABEL, TrainingSegment, build_detector_streams
from increhar.training.loop import TrainingRun, run_training_loop
from increhar.training.matcher_fitting import fit_window_matcher

_MAX_TAKES = 2000
_MIN_TAKES_PER_CLASS = 8
_BATCH_SIZE = 8  # crops
_WEIGHT_DECAY = 1.0
_NO_GAPS_OFFSET = -1.0  # a detector that has seen no real gap proposes more false events
# For estimating the frame rate of clips that have none.
_TYPICAL_TAKE_SECONDS = 2.0
_MIN_ESTIMATED_FPS = 10.0


def prepare_detector_training(
    stored: StoredModel,
    previous: DetectorParameters | None,
    new_digests: Mapping[str, Collection[str]],
    device: torch.device,
    seed: int,
    progress: ProgressTracker,
) -> Callable[[], DetectorParameters]:
    """Load the clips, and return a function that trains the detector. That function may run on another thread.

    Args:
        stored: The version whose clips to train on.
        previous: The detector to fine-tune, or None to train from scratch.
        new_digests: For each class whose clips changed since `previous`, the digests of its new clips. Those clips
            are oversampled.
        device: The device to train on.
        seed: Seeds the initial weights, the stitching and the augmentation.
        progress: Reports the training steps.
    """
    state = stored.state
    spec = stored.spec
    recipe = stored.training_recipe
    classes = state.activity_names
    untrained = DetectorParameters({}, classes, [], [], [], *_resolve_fps(state))
    segments = _load_segments(stored, untrained, {*chain(*new_digests.values())})
    encoder_weights = stored.load_blob(state.encoder) if recipe.has_bundled_encoder else {}
    takes = [segment for segment in segments if segment.label != GAP_LABEL]
    if previous:
        min_steps = recipe.expert_steps * math.sqrt(max(len({*classes} - {*previous.classes}), 1))
        step_count = recipe.compute_step_count(round(min_steps), recipe.expert_epochs, len(takes))
        learning_rate = recipe.expert_learning_rate
    else:
        step_count = recipe.compute_encoder_steps(len(takes), len(classes))
        learning_rate = recipe.learning_rate
    step_count = math.ceil(recipe.detector_effort * step_count)
    seed = int(np.random.SeedSequence([seed, len(segments)]).generate_state(1)[0])

    def train_detector() -> DetectorParameters:
        normaliser = StreamNormaliser(spec.layout)
        with seed_torch_rng(seed):
            network = DetectorTCN(spec.layout, spec.dimensions, recipe.detector_width, len(classes))
        if previous:
            network = copy_with_weights(network, {**previous.weights, **_build_head_weights(previous, classes)})
        class_takes = [[take for take in takes if take.label == label] for label in range(len(classes))]
        class_poses = [normalise_takes(group, normaliser) for group in class_takes]
        lasting = list(map(is_lasting, class_poses))
        stitched_take_count = max(step_count * 2 // 3, len(classes))
        streams = build_detector_streams(segments, {*np.flatnonzero(lasting)}, normaliser, stitched_take_count, seed)
        symmetric = [is_symmetric(poses, normaliser.mirror_indices.tolist()) for poses in class_poses]
        objective = DetectorObjective(network, streams, symmetric, spec.layout, recipe, device)
        run_training_loop(
            objective,
            replace(recipe, batch=_BATCH_SIZE, dropout=0, weight_decay=_WEIGHT_DECAY),
            TrainingRun(step_count, learning_rate, seed, "Training the detector", progress),
        )
        detector = replace(
            untrained,
            weights=to_numpy_arrays(network.state_dict()),
            cyclic=list(map(is_cyclic, class_poses)),
            lasting=lasting,
            event_offset=0.0 if len(takes) < len(segments) else _NO_GAPS_OFFSET,
            take_samples=[statistics.median_high(len(take.samples) for take in group) for group in class_takes],
        )
        if not recipe.has_bundled_encoder:
            return detector
        return replace(detector, matcher=fit_window_matcher(segments, detector, spec, recipe, encoder_weights))

    return train_detector


def _resolve_fps(state: ModelState) -> tuple[float, bool]:
    """Return the frame rate of the clips, and False if it had to be estimated from their lengths."""
    movements = [summary for name in state.activity_names if not (summary := state.classes[name]).is_still]
    if state.fps or not movements:
        return state.fps or DEFAULT_FPS, True
    median_frames = statistics.median(statistics.geometric_mean(summary.frames) for summary in movements)
    return min(max(median_frames / _TYPICAL_TAKE_SECONDS, _MIN_ESTIMATED_FPS), DEFAULT_FPS), False


def _load_segments(
    stored: StoredModel, detector: DetectorParameters, new_digests: Collection[str]
) -> list[TrainingSegment]:
    """Load a bounded sample of the gaps, the background and each class's takes, excluding held-out takes."""
    state = stored.state
    max_class_takes = min(state.recipe.clips_per_class, max(_MAX_TAKES // len(detector.classes), _MIN_TAKES_PER_CLASS))
    segments = []
    for name in sorted(state.clip_sets):
        is_class = name not in (BACKGROUND, GAPS)
        records = stored.load_records(name)
        if is_class:
            records = sample_records([record for record in records if not record.held_out], max_class_takes)
            # Of a class with both stills and movements, prefer the clips of the class's kind.
            records = [record for record in records if (record.frames == 1) == state.classes[name].is_still] or records
            label = detector.classes.index(name)
            person_count = state.classes[name].people
        else:
            records = sample_records(records, _MAX_TAKES)
            label = GAP_LABEL
            person_count = state.person_count
        for record, clip in zip(records, stored.load_clips(records), strict=True):
            pose = clip.to_network_input(person_count, trim=False)
            pose = np.pad(pose, [(0, state.person_count - len(pose)), *[(0, 0)] * 3], constant_values=np.nan)
            segments.append(
                TrainingSegment(
                    pose,
                    detector.compute_frames_per_sample(clip.fps),
                    label,
                    clip.origin,
                    is_new=record.digest in new_digests,
                    is_hard_negative=name == BACKGROUND,
                    is_still=clip.is_still,
                )
            )
    return segments


def _build_head_weights(previous: DetectorParameters, classes: Sequence[str]) -> dict[str, Floats]:
    """Return the output layers for `classes`. A new class is initialised with the mean of the previous classes."""
    head = {}
    for key in ("head.weight", "head.bias", "current_head.weight", "current_head.bias"):
        rows = previous.weights[key]
        rows_by_class = dict(zip(previous.classes, rows[1:].reshape(-1, STAGE_COUNT, *rows.shape[1:]), strict=True))
        mean_rows = np.mean(list(rows_by_class.values()), 0)
        head[key] = np.concatenate([rows[:1], *(rows_by_class.get(name, mean_rows) for name in classes)])
    return head
