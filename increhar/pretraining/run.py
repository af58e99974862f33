"""Train a bundled encoder on the project's training loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from increhar.config.recipe import Recipe
from increhar.errors import IncreharError
from increhar.networks.devices import select_device
from increhar.networks.embedding_network import seed_torch_rng
from increhar.networks.pretrained_encoder import ENCODER_SHAPES, INPUT_FRAMES, PretrainedEncoder
from increhar.networks.weights import Weights
from increhar.pretraining.motion_capture import MotionCapture
from increhar.pretraining.objective import PairObjective
from increhar.pretraining.pairs import PairGenerator, PairSettings
from increhar.progress import ProgressTracker, iter_without_progress
from increhar.skeleton.encoder_joints import ENCODER_JOINTS
from increhar.store.blob_codecs import decode_json_blob, encode_json_blob, read_checksummed_file, write_checksummed_file
from increhar.training.loop import CheckpointOptions, TrainingRun, run_training_loop
from increhar_registry.atomic_files import write_atomically
from increhar_registry.blobs import encode_blob

_SETTINGS_KEY = "settings"


@dataclass(frozen=True)
class EncoderTraining:
    """The settings of one run. `encoder` is a key of `ENCODER_JOINTS`, and `batch` counts pairs."""

    encoder: str = "body"
    steps: int = 9000
    batch: int = 1024
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    temperature: float = 0.1
    reconstruction_weight: float = 2.0
    # Generating a pair costs as much as training on it, so a pool of pairs is sampled for several epochs.
    pool_batches: int = 16
    pool_epochs: int = 2
    pairs: PairSettings = field(default_factory=PairSettings)


def train_bundled_encoder(
    output_path: Path,
    settings: EncoderTraining,
    motion_capture_path: Path | None = None,
    device_name: str = "auto",
    progress: ProgressTracker = iter_without_progress,
    checkpoint_seconds: float = 60,
) -> None:
    """Write float16 weights to `output_path`. The same call resumes from the checkpoint `output_path` + ".resume"."""
    device = select_device(device_name)
    joints = ENCODER_JOINTS[settings.encoder]
    with seed_torch_rng(0, device), device:
        motion_capture = MotionCapture(motion_capture_path) if motion_capture_path else None
        encoder = PretrainedEncoder(joints, joints.layout, INPUT_FRAMES, ENCODER_SHAPES[joints.name])
        objective = PairObjective(
            encoder,
            PairGenerator(joints, settings.pairs, motion_capture),
            settings.pool_batches * settings.batch,
            settings.temperature,
            settings.reconstruction_weight,
        )

    def iter_steps(steps: Sequence[int], description: str) -> Iterator[int]:
        pool_index = None
        for step in progress(steps, description):
            if pool_index != (pool_index := step // (settings.pool_batches * settings.pool_epochs)):
                objective.refill_pool(1 + pool_index)
            yield step

    checkpoint_path = output_path.with_name(f"{output_path.name}.resume")
    run_id = repr((settings, device.type, motion_capture is not None))
    checkpoints = CheckpointOptions(
        lambda state: write_checksummed_file(checkpoint_path, {**state, **encode_json_blob(_SETTINGS_KEY, run_id)}),
        checkpoint_seconds,
        _read_checkpoint(checkpoint_path, run_id),
    )
    run = TrainingRun(settings.steps, settings.learning_rate, 0, "Pretraining", iter_steps, checkpoints)  # type: ignore[arg-type]
    run_training_loop(objective, Recipe(batch=settings.batch, weight_decay=settings.weight_decay), run)
    write_atomically(output_path, encode_blob(encoder.half().to_weights()))
    checkpoint_path.unlink(missing_ok=True)


def _read_checkpoint(path: Path, run_id: str) -> Weights | None:
    if not path.exists():
        return None
    state = read_checksummed_file(path)
    if (stored_run_id := decode_json_blob(_SETTINGS_KEY, state)) != run_id:
        raise IncreharError(f"{path} holds a run with other settings: {stored_run_id}. Repeat it, or remove the file.")
    return state
