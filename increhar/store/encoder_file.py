"""A pretrained encoder, or the saved state of its training, in a safetensors file of its own."""

from dataclasses import dataclass
from pathlib import Path

from increhar.config.recipe import Recipe
from increhar.errors import Command, IncreharError
from increhar.networks.weights import Weights
from increhar.skeleton.input_spec import InputSpec
from increhar.store.blob_codecs import (
    decode_digests,
    decode_json_blob,
    encode_digests,
    encode_json_blob,
    read_checksummed_file,
    write_checksummed_file,
)
from increhar.store.migrations import FORMAT_1_RECIPE

ENCODER_FORMAT_VERSION = 3
MAX_ENCODER_FILE_BYTES = 4_000_000_000


@dataclass(frozen=True)
class EncoderFile:
    """An encoder's weights, with the input spec and the recipe that it was trained with."""

    weights: Weights
    spec: InputSpec
    recipe: Recipe
    trained_digests: frozenset[str]  # of the clips that it was trained on
    unfinished_run_id: str | None = None  # set while the file is a checkpoint of a running pretraining


def write_encoder_file(path: Path, encoder: EncoderFile) -> None:
    metadata = {
        "format": ENCODER_FORMAT_VERSION,
        "form": encoder.spec.to_dict(),
        "recipe": encoder.recipe.to_dict(),
        "unfinished": encoder.unfinished_run_id,
    }
    arrays = {f"weights.{name}": array for name, array in encoder.weights.items()}
    arrays |= encode_digests(encoder.trained_digests) | encode_json_blob("encoder", metadata)
    try:
        write_checksummed_file(path, arrays)
    except OSError as error:
        raise IncreharError(f"Cannot write {path}: {error.strerror}. Check the disk and the directory.") from error


def read_encoder_file(path: Path) -> EncoderFile:
    """Read an encoder file of any format. Raises IncreharError if it is unreadable, corrupt or of a newer format."""
    try:
        if path.stat().st_size > MAX_ENCODER_FILE_BYTES:
            raise ValueError(f"{path} is larger than {MAX_ENCODER_FILE_BYTES} bytes")
        arrays = read_checksummed_file(path)
        metadata = decode_json_blob("encoder", arrays)
    except OSError as error:
        raise IncreharError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except (KeyError, TypeError, ValueError) as error:
        raise IncreharError(
            f"{path} is damaged or is not an encoder file. Create one with {Command('pretrain')}."
        ) from error
    if metadata["format"] > ENCODER_FORMAT_VERSION:
        raise IncreharError(f"{path} has the newer encoder format {metadata['format']}. Upgrade increhar.")
    weights = {name.removeprefix("weights."): array for name, array in arrays.items() if name.startswith("weights.")}
    spec = InputSpec.from_dict(metadata["form"])
    recipe = Recipe(**(FORMAT_1_RECIPE if metadata["format"] == 1 else {}) | metadata["recipe"])
    return EncoderFile(weights, spec, recipe, decode_digests(arrays), metadata["unfinished"])
