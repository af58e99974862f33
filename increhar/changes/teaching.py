"""Teach an existing model new classes or more clips, or adapt it to a new domain."""

from collections.abc import Mapping
from dataclasses import replace

from increhar.changes.background import BackgroundRecording, store_background, teach_background
from increhar.changes.background_filter import BackgroundFilter
from increhar.changes.clip_import import import_labelled_data
from increhar.changes.draft import Change, ChangeConfig, open_draft
from increhar.class_names import BACKGROUND, require_known_class, validate_new_class_names
from increhar.config.recipe import Recipe
from increhar.errors import Command, IncreharError
from increhar.readers.clip_loader import ClipLoader, DataSetInput
from increhar.readers.labelled_data import open_data_set
from increhar.readers.options import ReadConfig
from increhar.store.state import UNASSIGNED_CLUSTER, ModelState
from increhar_registry import Registry

# A cluster is oversized if it has this many classes, and this many times the mean of the other clusters.
_MIN_OVERSIZED_CLUSTER_CLASSES = 5
_MIN_OVERSIZED_CLUSTER_RATIO = 3


def add_classes(
    registry: Registry,
    data: DataSetInput,
    skip_known_classes: bool,
    read_config: ReadConfig,
    either_side: bool,
    config: ChangeConfig,
) -> Change:
    """Commit a version with the new classes of `data`, retraining the experts of their clusters.

    Known classes in `data` are an error unless `skip_known_classes`. With `either_side`, mirror images of the new
    classes are recognised even with `mirror=False`.
    """
    with open_draft(registry, config) as draft:
        if reason := draft.state.recipe.method.add_class_restriction:
            raise IncreharError(
                f"This model cannot learn a class by retraining one expert: {reason}. "
                f"Teach it with {Command('adapt')}, which retrains all experts, "
                f"or run {Command('rebuild')} with `classifier: majority` in the recipe."
            )
        loader = ClipLoader(read_config, draft.spec, config.progress)
        data_set = open_data_set(data, loader, draft.state.activity_names)
        if skip_known_classes and (known_classes := [name for name in data_set.classes if name in draft.state.classes]):
            data_set = replace(
                data_set, classes={name: clips for name, clips in data_set.classes.items() if name not in known_classes}
            )
            data_set.notes.append(f"Known classes were left as they are: {', '.join(known_classes)}.")
        if not data_set.classes:
            data_name = "The data set" if isinstance(data, Mapping) else data
            raise IncreharError(
                f"{data_name} has no new class. Add clips to a known class with {Command('add_clips')}."
            )
        validate_new_class_names(data_set.classes, draft.state.class_names)
        notes = import_labelled_data(draft, data_set, loader)
        if either_side:
            classes = draft.state.classes
            draft.update_state(
                classes=classes | {name: replace(classes[name], either_side=True) for name in data_set.classes}
            )

        from increhar.changes.fitting import fit_incremental_update

        votes = fit_incremental_update(draft)
        return draft.commit_version(
            "add-class", list(data_set.classes), votes=votes, notes=notes + _describe_oversized_cluster(draft.state)
        )


def add_clips(registry: Registry, data: DataSetInput, read_config: ReadConfig, config: ChangeConfig) -> Change:
    """Commit a version with more clips of known classes.

    A recording whose label file lists no span is stored as background, without filtering.
    """
    with open_draft(registry, config) as draft:
        loader = ClipLoader(read_config, draft.spec, config.progress)
        for name in data if isinstance(data, Mapping) else ():
            require_known_class(name, draft.state.class_names)
        data_set = open_data_set(data, loader, draft.state.activity_names)
        empty_recordings = [
            BackgroundRecording(recording.clip, [], is_fully_labelled=True)
            for recording in data_set.recordings
            if not recording.spans
        ]
        if (
            empty_recordings
            and len(empty_recordings) == len(data_set.recordings)
            and not any(data_set.classes.values())
        ):
            return teach_background(draft, empty_recordings)
        if not data_set.classes:
            raise IncreharError(" ".join(["There is no take to teach here.", *data_set.notes]))
        for name in data_set.classes:
            require_known_class(name, draft.state.class_names)
        notes = import_labelled_data(draft, data_set, loader)
        changed_classes = list(data_set.classes)
        if (
            empty_recordings
            and draft.state.recipe.method.rejects_unknown
            and store_background(draft, empty_recordings, BackgroundFilter(draft))
        ):
            changed_classes.append(BACKGROUND)

        from increhar.changes.fitting import fit_incremental_update

        fit_incremental_update(
            draft, {draft.state.classes[name].cluster for name in changed_classes} - {UNASSIGNED_CLUSTER}
        )
        return draft.commit_version("add-clips", list(data_set.classes), notes=notes)


def adapt_model(
    registry: Registry, data: DataSetInput, read_config: ReadConfig, recipe: Recipe | None, config: ChangeConfig
) -> Change:
    """Commit a version that is fine-tuned with `data` as a new domain, such as another camera or location."""
    with open_draft(registry, config) as draft:
        loader = ClipLoader(read_config, draft.spec, config.progress)
        if not (data_set := open_data_set(data, loader, draft.state.activity_names)).classes:
            raise IncreharError("There are no clips to adapt to. Pass a few clips per class from the new location.")
        state = draft.state
        validate_new_class_names([name for name in data_set.classes if name not in state.classes], state.class_names)
        recipe = recipe.with_encoder_settings(state.recipe, registry.path) if recipe else state.recipe
        draft.update_state(
            recipe=replace(recipe, clusters=recipe.clusters or state.recipe.clusters),
            domain_index=state.domain_index + 1,
        )
        notes = import_labelled_data(draft, data_set, loader)

        from increhar.changes.fitting import collect_retired_digests, fit_full_model

        encoder = draft.load_blob(state.encoder)
        trained_digests = collect_retired_digests(draft, draft.base_snapshot)
        if recipe.method.is_linear_probe:
            votes = fit_full_model(draft, frozen_encoder=encoder, trained_digests=trained_digests)
        else:
            # An expert that was fine-tuned from the encoder has all of the encoder's training and more.
            expert_extends_encoder = state.recipe.initialises_experts_from_encoder
            initial_weights = draft.load_blob(state.get_latest_expert().weights) if expert_extends_encoder else None
            if not recipe.has_bundled_encoder:
                initial_weights = initial_weights or encoder
            votes = fit_full_model(
                draft,
                frozen_encoder=encoder if recipe.has_bundled_encoder else None,
                initial_weights=initial_weights,
                trained_digests=trained_digests,
            )
        return draft.commit_version("adapt", list(data_set.classes), votes=votes, notes=notes)


def _describe_oversized_cluster(state: ModelState) -> list[str]:
    """Return a note that suggests a rebuild if one cluster has far more classes than the others."""
    cluster = max(state.experts, key=lambda index: len(state.get_cluster_classes(index)))
    class_count = len(state.get_cluster_classes(cluster))
    total_class_count = len(state.classes)
    if (
        not state.recipe.method.has_class_experts
        or state.cluster_count == 1
        or class_count < _MIN_OVERSIZED_CLUSTER_CLASSES
    ):
        return []
    if class_count < _MIN_OVERSIZED_CLUSTER_RATIO * (total_class_count - class_count) / (state.cluster_count - 1):
        return []
    return [
        f"Cluster {cluster} now holds {class_count} of the {total_class_count} classes. "
        f"{Command('rebuild')} would redistribute them."
    ]
