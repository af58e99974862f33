"""Retrain a model from its stored clips, recovering them first if the registry is damaged."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from safetensors import SafetensorError

from increhar.changes.clip_storage import store_class_clips, store_gaps
from increhar.changes.creation import initialize_empty_draft, resolve_recipe_and_encoder, train_from_scratch
from increhar.changes.draft import Change, ChangeConfig, VersionDraft, acquire_writer
from increhar.class_names import GAPS
from increhar.config.recipe import Recipe
from increhar.errors import Command, IncreharError, Parameter
from increhar.skeleton.clip import Clip
from increhar.skeleton.layout import UP_AXES
from increhar.store.clip_records import ClipShard, decode_shard
from increhar.store.snapshot import Snapshot
from increhar.store.state import MIN_CLIPS_PER_CLASS, ModelState, has_enough_classes
from increhar_registry import DamagedError, Registry, RegistryWriter, blobs


def rebuild_model(
    registry: Registry,
    recipe: Recipe | None,
    cluster_count: int | None,
    encoder_path: Path | None,
    accept_loss: bool,
    config: ChangeConfig,
) -> Change:
    """Commit a version that is trained from scratch. `Recognizer.rebuild` describes the parameters."""
    with acquire_writer(registry, config, allow_empty_registry=bool(registry.list_blob_hashes())) as writer:
        notes: list[str] = []
        try:
            if not registry.list_version_numbers():
                raise registry.build_damaged_error([f"{registry.log_directory} holds no version."])
            base = Snapshot(registry)
            base.verify_blobs(base.state.iter_clip_blob_hashes())
            draft = VersionDraft(registry, base.state, base, writer, config)
        except DamagedError as error:
            if error.whole is not None and not accept_loss:
                raise
            draft, notes = recover_intact_clips(registry, writer, config, accept_loss)
        recipe, pretrained = resolve_recipe_and_encoder(recipe or draft.state.recipe, cluster_count, encoder_path)
        draft.update_state(recipe=recipe)
        return draft.commit_version("rebuild", votes=train_from_scratch(draft, pretrained), notes=notes)


def recover_intact_clips(
    registry: Registry, writer: RegistryWriter | None, config: ChangeConfig, accept_loss: bool
) -> tuple[VersionDraft, list[str]]:
    """Return a draft with the intact clips of a damaged registry, and notes on what is lost.

    Raises DamagedError if too few clips are intact, or if a class is lost and `accept_loss` is False.
    """
    readable_versions = []
    for version_number in registry.list_version_numbers():
        with suppress(ValueError):
            readable_versions.append(registry.parse_version(version_number))
    base = Snapshot(registry, readable_versions[-1].number) if readable_versions else None
    clip_sets = base.state.clip_sets if base else {}
    class_by_blob: dict[str, str | None] = {
        shard: name for name, stored in clip_sets.items() for shard in stored.shards
    }
    notes = []
    if base is None or base.version_number != registry.get_latest_version_number():
        # The latest version file is lost, so any blob that no readable version references may belong to it.
        referenced_blobs = {blob_hash for version in readable_versions for blob_hash in version.blobs}
        class_by_blob |= {
            blob_hash: None for blob_hash in registry.list_blob_hashes() if blob_hash not in referenced_blobs
        }
        notes.append(
            "The newest version's file is lost, so removed clips may be back, and those that a rollback restored "
            f"may remain only in older versions: see {Command('stored_clips')}."
        )

    if base is None:
        notes.append(
            f"The recipe is lost with the versions. The default is used unless you pass {Parameter('recipe')}."
        )
    elif base.state.domain_index:
        notes.append(f"The clips from {Command('adapt')} are kept, but are no longer upweighted.")

    problems = {blob_hash: problem for blob_hash in class_by_blob if (problem := registry.find_blob_problem(blob_hash))}
    intact_shards = [
        shard
        for blob_hash in class_by_blob
        if blob_hash not in problems and (shard := _read_intact_clips(registry, blob_hash))
    ]
    # The class name inside a damaged shard may be corrupt, so the version file's is used.
    damaged_shards = [
        (name, _read_intact_clips(registry, blob_hash)) for blob_hash in problems if (name := class_by_blob[blob_hash])
    ]
    shards = [*intact_shards, *(replace(shard, class_name=name) for name, shard in damaged_shards if shard)]
    classes: dict[str, list[Clip]] = {}
    unique_clips = {digest: (shard.class_name, clip) for shard in shards for digest, clip in shard.clips.items()}
    for name, clip in unique_clips.values():
        classes.setdefault(name, []).append(
            replace(clip, layout=intact_shards[0].spec.layout) if intact_shards else clip
        )
    gaps = classes.pop(GAPS, [])
    base_classes = base.state.classes if base else {}
    classes = {name: clips for name, clips in classes.items() if len(clips) >= MIN_CLIPS_PER_CLASS}

    losses = list(problems.values())
    for name, stored in base_classes.items():
        if (lost_count := stored.clips - len(classes.get(name, []))) > 0:
            losses.append(f"{lost_count} of the {stored.clips} clips of {name} are lost.")
    if not intact_shards or not has_enough_classes(classes):
        advice = f"Too few clips are intact. Restore a backup, or move this directory and run {Command('init')}."
        raise DamagedError(losses, None, advice)
    if (lost_classes := sorted(base_classes.keys() - classes.keys())) and not accept_loss:
        advice = (
            f"A rebuild would lose the classes {', '.join(lost_classes)}. Restore those files from a backup, "
            f"or pass {Parameter('accept_loss', True)} and teach them again."
        )
        raise DamagedError(losses, None, advice)
    draft = VersionDraft(registry, ModelState(base.state.recipe if base else Recipe()), base, writer, config)
    draft.can_roll_back = False
    initialize_empty_draft(draft, intact_shards[0].spec)
    for name, clips in classes.items():
        store_class_clips(draft, name, clips)
    store_gaps(draft, gaps)
    either_side_classes = {
        name: replace(draft.state.classes[name], either_side=True)
        for name in classes
        if name in base_classes and base_classes[name].either_side
    }
    draft.update_state(
        classes=draft.state.classes | either_side_classes, thresholds=base.state.thresholds if base else {}
    )
    return draft, notes + losses


def _read_intact_clips(registry: Registry, blob_hash: str) -> ClipShard | None:
    """Return a shard with only the clips that still match their digests, or None if the blob is not a shard."""
    try:
        shard = decode_shard(blobs.decode_blob(registry.get_blob_path(blob_hash).read_bytes()))
        intact_clips = {
            digest: clip for digest, clip in shard.clips.items() if clip.digest == digest and clip.up in UP_AXES
        }
    except (OSError, SafetensorError, IncreharError, LookupError, TypeError, ValueError):
        return None
    return replace(shard, clips=intact_clips)
