"""Create a registry's first version, and train a draft from scratch."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

from increhar.changes.background import generate_background_from_gaps
from increhar.changes.clip_import import ClassClipValidator, store_labelled_classes
from increhar.changes.clip_storage import resample_validation_split
from increhar.changes.draft import Change, ChangeConfig, ClusterVotes, VersionDraft
from increhar.class_names import BACKGROUND, validate_new_class_names
from increhar.config.recipe import Recipe
from increhar.errors import Command, IncreharError, Parameter
from increhar.readers.clip_loader import ClipLoader, DataSetInput
from increhar.readers.labelled_data import open_data_set
from increhar.readers.options import ReadConfig
from increhar.skeleton.clip import Clip
from increhar.skeleton.input_spec import InputSpec
from increhar.store.blob_codecs import encode_json_blob
from increhar.store.bundled_encoder import load_bundled_weights, select_bundled_encoder
from increhar.store.encoder_file import EncoderFile, read_encoder_file
from increhar.store.state import ModelState, has_enough_classes
from increhar.training.distributed import join_process_group
from increhar_registry import Registry

# The input spec is that of the majority of clips in the first classes, which are read up to this size.
_SPEC_INFERENCE_BYTES = 200_000_000
_NO_ENCODER = Path("none")


def create_model(
    registry: Registry,
    data: DataSetInput,
    read_config: ReadConfig,
    recipe: Recipe | None,
    cluster_count: int | None,
    encoder_path: Path | None,
    config: ChangeConfig,
) -> Change:
    """Train version 1 on `data`. `Recognizer.create` describes the parameters."""
    _require_unused_path(registry)
    recipe, pretrained = resolve_recipe_and_encoder(recipe, cluster_count, encoder_path)
    loader = ClipLoader(read_config, pretrained.spec if pretrained else None, config.progress)
    data_set = open_data_set(data, loader)
    classes = loader.iter_classes(data_set.classes, ClassClipValidator({}))
    first_classes = _read_first_classes(classes)
    has_gaps = any(recording.gaps for recording in data_set.recordings) or any(
        clip.gaps for clips in first_classes.values() for clip in clips
    )
    if not has_enough_classes([*data_set.classes, *[BACKGROUND] * (has_gaps and recipe.method.rejects_unknown)]):
        data_name = "the data set" if isinstance(data, Mapping) else data
        raise IncreharError(
            f"A model needs two classes or more, and {data_name} has {len(data_set.classes)}. "
            f"Add clips of a second class. One class is enough if it comes from {Command('record')}, "
            "or from labelled recordings with gaps between the takes."
        )
    validate_new_class_names(data_set.classes, [])
    draft = VersionDraft(registry, ModelState(recipe), None, None, config)
    spec = InputSpec.from_clips([clip for clips in first_classes.values() for clip in clips])
    initialize_empty_draft(draft, replace(spec, frame_size=loader.config.frame_size))
    notes = store_labelled_classes(draft, chain(first_classes.items(), classes), data_set)
    del first_classes  # free the clips before training
    if len(data_set.classes) == 1:
        generate_background_from_gaps(draft)
    votes = train_from_scratch(draft, pretrained)
    if not config.ranks.is_leader:
        return draft.commit_version("init", votes=votes, notes=notes)
    # Locking creates the directory, so lock last: a failed or interrupted run then leaves nothing on disk.
    with registry.open_writer(config.wait, config.on_wait) as draft.writer:
        _require_unused_path(registry)
        return draft.commit_version("init", votes=votes, notes=notes)


def resolve_recipe_and_encoder(
    recipe: Recipe | None, cluster_count: int | None, path: Path | None
) -> tuple[Recipe, EncoderFile | None]:
    """Return the recipe to train with, and the pretrained encoder at `path`, if any.

    `recipe` defaults to the encoder's. `cluster_count` is written into the recipe, so that a rebuild keeps it.
    """
    if path == _NO_ENCODER:
        recipe = replace(recipe or Recipe(), bundled_encoder="none")
        path = None
    if encoder := read_encoder_file(path) if path else None:
        if encoder.unfinished_run_id:
            raise IncreharError(
                f"{path} is the checkpoint of an unfinished run. Repeat its {Command('pretrain')} to finish it."
            )
        recipe = (recipe or encoder.recipe).with_encoder_settings(encoder.recipe, path)
    recipe = recipe or Recipe()
    return recipe if cluster_count is None else replace(recipe, clusters=cluster_count), encoder


def train_from_scratch(draft: VersionDraft, encoder: EncoderFile | None) -> ClusterVotes:
    """Train every part of `draft`, except a pretrained `encoder`. Return only when all ranks have finished."""
    from increhar.changes.fitting import fit_full_model

    recipe = draft.state.recipe
    spec = draft.spec
    ranks = draft.options.ranks
    if encoder is None:
        recipe = recipe.scale_width(
            sum(stored.clips for stored in draft.state.classes.values()), len(draft.state.classes)
        )
        recipe = select_bundled_encoder(recipe, spec.layout)
    elif (encoder.spec.layout.joints, encoder.spec.dimensions) != (spec.layout.joints, spec.dimensions):
        raise IncreharError(
            f"The encoder is for {encoder.spec}, and the clips are {spec}. Pretrain an encoder on such clips."
        )
    draft.update_state(recipe=recipe)
    frozen_encoder, trained_digests = (encoder.weights, encoder.trained_digests) if encoder else (None, frozenset())
    if recipe.has_bundled_encoder:
        frozen_encoder = load_bundled_weights(recipe.bundled_encoder)
    for name in draft.state.class_names:
        resample_validation_split(draft, name, trained_digests)
    with join_process_group(ranks, draft.options.device) as device:
        draft.options = replace(draft.options, device=device)
        if ranks.world_size > 1:
            class_by_digest = sorted((digest, name) for digest, (name, _) in draft.load_records_by_digest().items())
            ranks.verify_same_inputs(repr((class_by_digest, draft.state.recipe, draft.options.seed)))
        votes = fit_full_model(draft, frozen_encoder=frozen_encoder, trained_digests=trained_digests)
        ranks.verify_same_inputs("done")
    return votes


def initialize_empty_draft(draft: VersionDraft, spec: InputSpec) -> None:
    """Store `spec` in `draft`, and clear its classes and gaps."""
    spec_hash = draft.staged_blobs.add_blob(encode_json_blob("form", spec.to_dict()))
    draft.update_state(spec=spec_hash, layout=str(spec), classes={}, gaps=None)


def _read_first_classes(classes: Iterator[tuple[str, list[Clip]]]) -> dict[str, list[Clip]]:
    first_classes = {}
    byte_count = 0
    for name, clips in classes:
        first_classes[name] = clips
        if (byte_count := byte_count + sum(clip.points.nbytes for clip in clips)) > _SPEC_INFERENCE_BYTES:
            break
    return first_classes


def _require_unused_path(registry: Registry) -> None:
    if registry.list_version_numbers():
        raise IncreharError(
            f"There is already a registry at {registry.path}. Teach it with {Command('add_class')}, "
            f"or pass another directory as {Parameter('path')}."
        )
    if registry.path.is_file():
        raise IncreharError(
            f"{registry.path} is a file, and a registry is a directory. Pass another {Parameter('path')}."
        )
