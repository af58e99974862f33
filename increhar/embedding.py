"""Embed clips with a bundled encoder, without a registry."""

from collections import defaultdict
from typing import Unpack

import numpy as np

from increhar.config.recipe import Recipe
from increhar.errors import Command, IncreharError
from increhar.readers.clip_loader import ClipInputs, ClipLoader
from increhar.readers.options import ReadConfig, ReadOptions
from increhar.skeleton.arrays import Floats
from increhar.skeleton.encoder_joints import EMBEDDING_WIDTH
from increhar.skeleton.input_spec import InputSpec
from increhar.store.bundled_encoder import load_bundled_weights, select_bundled_encoder


def embed_clips(clips: ClipInputs, *, device: str = "auto", **read_options: Unpack[ReadOptions]) -> Floats:
    """Return (clips, 128) unit-length embeddings, whose dot product is high for two performances of one movement.

    `clips` are as for `Recognizer.predict`, and may mix layouts and dimensions. A still without a person gives zeros.
    """
    from increhar.networks.runner import NetworkRunner

    loaded_clips = ClipLoader(ReadConfig.from_options(read_options)).load_clips(clips)
    rows_by_input = defaultdict(list)
    for row, clip in enumerate(loaded_clips):
        rows_by_input[clip.layout, clip.dimensions].append(row)
    embeddings = np.zeros((len(loaded_clips), EMBEDDING_WIDTH), np.float32)
    for rows in rows_by_input.values():
        spec = InputSpec.from_clips([loaded_clips[rows[0]]])
        recipe = select_bundled_encoder(Recipe(), spec.layout)
        if not recipe.has_bundled_encoder:
            raise IncreharError(
                f"No bundled encoder suits the layout {spec.layout.name} of {loaded_clips[rows[0]].source}, which "
                f"lacks a shoulder, an elbow or a wrist. Run {Command('init')} on such clips, and use its `embed`."
            )
        runner = NetworkRunner(spec, recipe, device)
        encoder = runner.load_frozen_network(runner.encoder_kind, load_bundled_weights(recipe.bundled_encoder))
        poses = [loaded_clips[row].to_network_input() for row in rows]
        embeddings[rows] = encoder.extract_embeddings(runner.embed_poses(encoder, poses))
    return np.nan_to_num(embeddings)
