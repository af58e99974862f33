"""`Recognizer`, the Python API of a registry. Each command is one of its methods."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import numpy as np

import increhar_registry
from increhar.backends.event_backend import EventBackend
from increhar.backends.loaded_model import LoadedModel
from increhar.base_recognizer import BaseRecognizer
from increhar.changes import background, rebuild, rollback
from increhar.changes.creation import create_model
from increhar.changes.detector_migration import load_or_train_detector
from increhar.changes.draft import Change, ChangeConfig
from increhar.changes.removal import remove_class, remove_clips
from increhar.changes.teaching import adapt_model, add_classes, add_clips
from increhar.changes.threshold_update import update_threshold
from increhar.class_names import GAPS, require_known_class
from increhar.config.recipe import Recipe, RecipeLike, get_recipe, validate_seed
from increhar.counting.exercise import MAX_DEMONSTRATIONS, Exercise
from increhar.counting.recordings import RepeatCount, count_exercise
from increhar.discovery.context import DiscoveryContext
from increhar.discovery.discover import DiscoveredSpan, discover_groups
from increhar.discovery.grouping import OnlineGrouping
from increhar.discovery.search import Match, search_recordings
from increhar.errors import Command, IncreharError, Parameter
from increhar.evaluation import accuracy
from increhar.evaluation.accuracy import Evaluation
from increhar.evaluation.audit import SuspectClip, audit_model
from increhar.evaluation.comparison import Comparison, compare_models
from increhar.export.onnx_export import ExportResult, export_onnx_file
from increhar.model.thresholds import Threshold
from increhar.progress import NotifyCallback, ProgressTracker, iter_without_progress
from increhar.readers.clip_loader import ClipInputs, ClipLoader, DataSetInput
from increhar.readers.labelled_data import LabelledRecording, extract_takes, load_single_recording
from increhar.readers.options import PathLike, ReadConfig, ReadOptions
from increhar.readers.tables.label_files import read_label_file
from increhar.reports.version_history import VersionInfo, describe_version, list_versions
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import Clip
from increhar.store.clip_records import ClipRecord, sample_records
from increhar.store.snapshot import Snapshot, read_snapshot_with_retry
from increhar.streaming.model_reload import ModelReloader, load_event_backend
from increhar.streaming.movements import Movement
from increhar.training.distributed import RankGroup, read_torchrun_ranks
from increhar_registry import Garbage, Registry, RegistryError, VerificationSummary


class ChangeOptions(TypedDict, total=False):
    """The keywords that every change accepts.

    Attributes:
        seed: The random seed, 0 by default.
        dry_run: Train and score, but commit nothing.
        max_drop: Refuse a change that lowers a metric of the existing classes on held-out clips by more than this many
            percentage points. The metrics are accuracy, the share of known clips and the share of detected events.
    """

    seed: int
    dry_run: bool
    max_drop: float | None


class TeachingOptions(ReadOptions, ChangeOptions, total=False):
    """The keywords of a change that reads clips."""


class RecognizerOptions(TypedDict, total=False):
    """The keywords of the `Recognizer` constructor."""

    device: str
    wait: float
    progress: ProgressTracker
    on_wait: Callable[[str], None] | None
    distributed: bool


class Recognizer(BaseRecognizer):
    """A model in a registry. Predictions use the loaded version, and changes apply to the latest.

    The constructor reads nothing, so its instance can repair a registry that `open` refuses.

    Args:
        path: The registry directory.
        version: The version to pin, or None for the latest.
        device: "auto", "cpu" or another torch device.
        wait: The timeout in seconds for the registry's write lock.
        progress: Wraps each long loop, to display its progress.
        on_wait: Receives a message when a change has to wait for the lock.
        distributed: Share the work of `init` and `rebuild` among the processes of `torchrun`. All of them must make
            the call, and only rank 0 commits.
    """

    def __init__(
        self,
        path: PathLike = ".increhar",
        version: int | None = None,
        *,
        device: str = "auto",
        wait: float = ChangeConfig.wait,
        progress: ProgressTracker = iter_without_progress,
        on_wait: Callable[[str], None] | None = None,
        distributed: bool = False,
    ) -> None:
        self._ranks = read_torchrun_ranks() if distributed else RankGroup()
        self._registry = Registry(path)
        self._pinned_version = version
        self._device = device
        self._wait = wait
        self._progress = progress
        self._on_wait = on_wait
        self._loaded_model: LoadedModel | None = None

    @classmethod
    def open(
        cls, path: PathLike = ".increhar", version: int | None = None, **options: Unpack[RecognizerOptions]
    ) -> Self:
        """Load the weights of `version`, by default the latest, and verify their hashes."""
        recognizer = cls(path, version, **options)
        recognizer._get_model()
        return recognizer

    @classmethod
    def create(
        cls,
        path: PathLike,
        clips_by_class: DataSetInput,
        *,
        clusters: int | None = None,
        recipe: RecipeLike | None = None,
        encoder: PathLike | None = None,
        seed: int = 0,
        **options: Any,
    ) -> Self:
        """Create a registry and train its first version.

        Args:
            path: The registry directory.
            clips_by_class: A directory with a subdirectory per class, a directory of labelled recordings, or a
                mapping of names to clips, as `predict` takes them.
            clusters: The cluster count; by default the square root of the class count, and at least three.
            recipe: A name, a YAML file or a `Recipe`. By default that of `encoder`, or else the default one.
            encoder: A file from `pretrain`, to use frozen, or "none" to train an encoder on the clips. By default the
                bundled encoder is used if the layout allows it.
            seed: The random seed of training.
            options: `ReadOptions` and `RecognizerOptions`.
        """
        read_options: Any = {key: options.pop(key) for key in ReadOptions.__annotations__ if key in options}
        recognizer = cls(path, **options)
        recognizer.init(clips_by_class, clusters=clusters, recipe=recipe, encoder=encoder, seed=seed, **read_options)
        return recognizer

    def refresh(self) -> bool:
        """Load the latest version, which another process may have committed. Return whether it was not yet loaded."""
        if (
            self._loaded_model
            and self._loaded_model.snapshot.version_number == self._registry.get_latest_version_number()
        ):
            return False
        self._loaded_model = self._load_model(None)
        self._pinned_version = None
        return True

    def read_clips(self, clips: ClipInputs, **read_options: Unpack[ReadOptions]) -> list[Clip]:
        """Read `clips`, including videos, and convert them to the model's layout and dimensions."""
        return ClipLoader(self._build_read_config(read_options), self.input_spec, self._progress).load_clips(clips)

    def embed(self, clips: ClipInputs, **read_options: Unpack[ReadOptions]) -> Floats:
        """Return the frozen encoder's (clips, width) embeddings. Only `rebuild` and `adapt` change them.

        A still without a person gives zeros.
        """
        model = self._get_model()
        loader = ClipLoader(self._build_read_config(read_options), model.spec, self._progress, copy=False)
        features = model.predictor.embed_poses(model.extract_poses(loader.load_clips(clips)))
        return np.nan_to_num(model.predictor.extract_embeddings(features))

    def count_repeats(
        self, recordings: ClipInputs, name: str, **read_options: Unpack[ReadOptions]
    ) -> list[RepeatCount]:
        """Like `increhar.count_repeats`, with the stored clips of the class `name` as the demonstration."""
        return count_exercise(
            self._load_exercise(name), recordings, self._build_read_config(read_options), self._progress
        )

    def search(
        self, recordings: ClipInputs, like: ClipInputs, *, top: int = 10, **read_options: Unpack[ReadOptions]
    ) -> list[Match]:
        """Like `increhar.search`, in the model's layout. Its encoder is used where no bundled one suits that."""
        return search_recordings(self._create_discovery_context(read_options), recordings, like, top)

    def discover(self, data: ClipInputs, out: PathLike, **read_options: Unpack[ReadOptions]) -> list[DiscoveredSpan]:
        """Like `increhar.discover`, and leave out the groups that the model knows."""
        return discover_groups(self._create_discovery_context(read_options), data, Path(out))

    def create_movement_grouper(self) -> Callable[[Movement], int]:
        """Return a function that numbers the movements of `stream(save_unknown=...)`: similar ones get one number."""
        describer = self._create_discovery_context({}).create_describer(self.input_spec)
        grouping = OnlineGrouping()
        return lambda movement: grouping.assign_group(describer.describe_poses([movement.points])[0])

    def audit(self) -> list[SuspectClip]:
        """Return the stored clips that are probably under the wrong class or badly tracked, the likeliest first."""
        return audit_model(self._get_model(), self._progress)

    def export(
        self, out: PathLike, *, stream: bool = False, threshold: Threshold = None, mirror: bool = True
    ) -> ExportResult:
        """Write the model to the ONNX file `out`, with `threshold` and `mirror` built in. `increhar.load` runs it.

        The file classifies trimmed clips or, with `stream`, detects the events in one person's frames.
        """
        return export_onnx_file(self._get_model(), Path(out), threshold, mirror, stream, self._progress)

    def evaluate(
        self,
        data: DataSetInput,
        *,
        threshold: Threshold = None,
        mirror: bool = True,
        false_per_hour: float = 1,
        untaught: bool = False,
        include_taught: bool = False,
        diagnose: bool = False,
        **read_options: Unpack[ReadOptions],
    ) -> Evaluation:
        """Score the model on labelled clips, and on the events of labelled recordings.

        Args:
            data: Labelled clips or recordings, as `create` takes them.
            threshold, mirror: As in `predict` and `segment`.
            false_per_hour: The false-event rate for which thresholds are suggested.
            untaught: Also count the rejections among clips of classes that the model does not have.
            include_taught: Also score the training clips, which inflates the metrics.
            diagnose: Add metrics of the encoder and of routing.
        """
        model = self._get_model()
        progress = self._progress
        parts = accuracy.iter_test_set_parts(
            [model], data, self._build_read_config(read_options), progress, include_taught, untaught
        )
        return accuracy.evaluate_model(model, parts, diagnose, threshold, false_per_hour, progress, mirror)

    def compare(
        self, first: int, second: int, data: DataSetInput | None = None, **read_options: Unpack[ReadOptions]
    ) -> Comparison:
        """Compare versions `first` and `second` on `data`, as `evaluate` takes it, or else on their held-out clips."""
        models = [self._load_model(first), self._load_model(second)]
        read_config = self._build_read_config(read_options)
        test_set = None if data is None else accuracy.load_test_set(models, data, read_config, self._progress)
        return compare_models(models, test_set, self._progress)

    def report(
        self, out: PathLike, data: DataSetInput | None = None, *, seed: int = 0, **read_options: Unpack[ReadOptions]
    ) -> None:
        """Write an HTML report with plots of the model, scored on `data` or else on its held-out clips.

        Args:
            out: The .html file.
            data: As in `evaluate`. Labelled recordings add a timeline of labelled and detected events.
            seed: The random seed of the embedding projections.
        """
        from increhar.reports.html_report import write_report

        model = self._get_model()
        test_set = (
            None
            if data is None
            else accuracy.load_test_set([model], data, self._build_read_config(read_options), self._progress)
        )
        write_report(Path(out), model, test_set, validate_seed(seed), self._progress)

    def init(
        self,
        clips_by_class: DataSetInput,
        *,
        clusters: int | None = None,
        recipe: RecipeLike | None = None,
        encoder: PathLike | None = None,
        seed: int = 0,
        **read_options: Unpack[ReadOptions],
    ) -> Change:
        """Train the first version as `create` does, and return the `Change`."""
        read_config = self._build_read_config(read_options, write_cache=True)
        config = self._build_change_config(supports_ranks=True, seed=seed)
        change = create_model(
            self._registry,
            clips_by_class,
            read_config,
            _resolve_recipe(recipe),
            clusters,
            _to_optional_path(encoder),
            config,
        )
        return self._load_committed_version(change)

    def add_class(
        self,
        name: str,
        clips: ClipInputs,
        *,
        either_side: bool = False,
        **options: Unpack[TeachingOptions],
    ) -> Change:
        """Teach one new class. Only the expert of the cluster that most of its clips fall in is retrained.

        Args:
            name: Any printable text.
            clips: One or more, as `predict` takes them; or labelled recordings, of which only this label is taught.
            either_side: Recognise its mirror image even with `mirror=False`.
            options: `ReadOptions` and `ChangeOptions`.
        """
        read_config, config = self._split_options(options)
        return self._load_committed_version(
            add_classes(self._registry, {name: clips}, False, read_config, either_side, config)
        )

    def add_classes(
        self,
        data: DataSetInput,
        *,
        either_side: bool = False,
        **options: Unpack[TeachingOptions],
    ) -> Change:
        """Teach every new class of `data`, as `create` takes it, in one version. Each affected expert trains once."""
        read_config, config = self._split_options(options)
        return self._load_committed_version(add_classes(self._registry, data, True, read_config, either_side, config))

    def add_clips(
        self,
        name: str | None,
        clips: ClipInputs | DataSetInput,
        **options: Unpack[TeachingOptions],
    ) -> Change:
        """Teach the known class `name` more clips. It keeps its cluster.

        Without a name, `clips` is a data set, as `create` takes it, which labels each clip.
        """
        if name is None and not isinstance(clips, str | os.PathLike | Mapping):
            raise IncreharError(
                f"These clips have no labels. Pass the name of the class as {Parameter('name')}, "
                "or the path of a data set or of labelled recordings."
            )
        data: Any = clips if name is None else {name: clips}
        read_config, config = self._split_options(options)
        return self._load_committed_version(add_clips(self._registry, data, read_config, config))

    def add_background(
        self, recordings: ClipInputs, *, times: PathLike | None = None, **options: Unpack[TeachingOptions]
    ) -> Change:
        """Teach untrimmed `recordings` as background, which never gives an event.

        The spans in the label file `times` are excluded. So are events of taught activities with high familiarity,
        which the change's `notes` list.
        """
        read_config, config = self._split_options(options)
        return self._load_committed_version(
            background.add_background(self._registry, recordings, times, read_config, config)
        )

    def takes(
        self, recording: ClipInputs, times: PathLike, name: str | None = None, **read_options: Unpack[ReadOptions]
    ) -> dict[str, list[Clip]]:
        """Cut the spans that the label file `times` lists from one long recording.

        Args:
            recording: One file, directory of frames, `Clip` or array.
            times: A table with the columns start and end, and optionally label.
            name: Keep only this label, and assign it to unlabelled takes.

        Returns:
            The takes by class. Each carries the recording's gaps, which are taught with it as no activity.
        """
        spec = self.input_spec if self._registry.list_version_numbers() else None
        clip = load_single_recording(recording, ClipLoader(self._build_read_config(read_options), spec, self._progress))
        if not (spans := read_label_file(Path(times), clip, read_labels=True)):
            raise IncreharError(f"{times} lists no times. Add a row with the start and end of each take.")
        return extract_takes([LabelledRecording(clip, spans, Path(times), name)], name, keep_empty_takes=True).classes

    def set_threshold(self, threshold: float | None, name: str | None = None, *, dry_run: bool = False) -> Change:
        """Store the threshold of the class `name`, or without a name the fallback for all. None deletes it."""
        return self._load_committed_version(
            update_threshold(self._registry, threshold, name, self._build_change_config(dry_run=dry_run))
        )

    def remove_class(self, name: str, **change_options: Unpack[ChangeOptions]) -> Change:
        """Remove the class `name`, its clips and the gaps around them. Older versions keep them until `gc`."""
        return self._load_committed_version(
            remove_class(self._registry, name, self._build_change_config(**change_options))
        )

    def remove_clips(
        self,
        patterns: str | Sequence[str] = (),
        *,
        name: str | None = None,
        subject: str | int | None = None,
        **change_options: Unpack[ChangeOptions],
    ) -> Change:
        """Remove stored clips, and the gaps adjacent to them.

        Args:
            patterns: Each is tried as a clip's id, as the end of its name or a directory in it, as a shell pattern, and
                finally as a file or directory whose content is matched.
            name: Search only this class.
            subject: Search only this person's clips and gaps. Without `patterns`, remove all of them.
        """
        patterns = [patterns] if isinstance(patterns, str) else patterns
        return self._load_committed_version(
            remove_clips(self._registry, patterns, name, subject, self._build_change_config(**change_options))
        )

    def rebuild(
        self,
        *,
        clusters: int | None = None,
        recipe: RecipeLike | None = None,
        encoder: PathLike | None = None,
        accept_loss: bool = False,
        **change_options: Unpack[ChangeOptions],
    ) -> Change:
        """Train the whole model again from the stored clips, as a new version.

        Args:
            clusters, recipe, encoder: As in `create`. By default the registry keeps its recipe.
            accept_loss: Continue without the classes whose clips are damaged.
        """
        config = self._build_change_config(supports_ranks=True, **change_options)
        change = rebuild.rebuild_model(
            self._registry, _resolve_recipe(recipe), clusters, _to_optional_path(encoder), accept_loss, config
        )
        return self._load_committed_version(change)

    def adapt(
        self,
        data: DataSetInput,
        *,
        recipe: RecipeLike | None = None,
        **options: Unpack[TeachingOptions],
    ) -> Change:
        """Fine-tune the whole model, upweighting a few labelled clips from a new camera or location.

        Args:
            data: As in `create`: at least one clip per class that it includes, whether known or new.
            recipe: Replaces the registry's recipe, such as "paper-adapt". It must match the encoder.
        """
        read_config, config = self._split_options(options)
        return self._load_committed_version(
            adapt_model(self._registry, data, read_config, _resolve_recipe(recipe), config)
        )

    def rollback(
        self, to: int | None = None, *, expert: int | None = None, **change_options: Unpack[ChangeOptions]
    ) -> Change:
        """Restore the whole model, or one `expert` with its classes, to version `to` or to before its last change."""
        config = self._build_change_config(**change_options)
        if expert is None:
            return self._load_committed_version(rollback.roll_back_model(self._registry, to, config))
        return self._load_committed_version(rollback.roll_back_expert(self._registry, expert, to, config))

    def versions(
        self, expert: int | None = None, *, last: int | None = None, skip_damaged: bool = False
    ) -> list[VersionInfo]:
        """List the versions, oldest first: all, the `last` few, or those that changed one `expert`."""
        history = list_versions(self._registry, expert, last, skip_damaged)
        if expert is not None and not history:
            rollback.validate_cluster_index(expert, Snapshot(self._registry).state)
        return history

    def show(self, version: int | None = None) -> VersionInfo:
        """Return the clusters, classes and clip counts of `version`, by default the loaded one."""
        return read_snapshot_with_retry(self._registry, self._resolve_version(version), describe_version)

    def stored_clips(self, version: int | None = None) -> dict[str, list[ClipRecord]]:
        """Return each class's clip records in `version`, by default the loaded one."""
        return read_snapshot_with_retry(
            self._registry,
            self._resolve_version(version),
            lambda snapshot: {name: snapshot.load_records(name) for name in snapshot.state.class_names},
        )

    def stored_gaps(self, version: int | None = None) -> list[ClipRecord]:
        """Return the records of the segments without activity that `version` stores for its detector."""
        return read_snapshot_with_retry(
            self._registry, self._resolve_version(version), lambda snapshot: snapshot.load_records(GAPS)
        )

    def verify(self) -> VerificationSummary:
        """Check every hash and reference. Raises `DamagedError` with every problem."""
        return increhar_registry.verify_registry(self._registry)

    def gc(
        self,
        keep: int | None = None,
        *,
        damaged: bool = False,
        dry_run: bool = False,
        confirm: Callable[[Garbage], bool] | None = None,
    ) -> Garbage:
        """Delete the files that no version uses.

        Args:
            keep: First delete all but this many latest versions, irreversibly.
            damaged: First delete the versions that `verify` reports.
            dry_run: Only return what would be deleted.
            confirm: Receives what would be deleted before any version is, and cancels by returning False. No lock is
                held while it runs.
        """
        registry = self._registry
        if dry_run:
            return increhar_registry.find_garbage(registry, keep, damaged)
        confirmed = None
        if confirm:
            confirmed = increhar_registry.find_garbage(registry, keep, damaged)
            if confirmed.versions and not confirm(confirmed):
                raise IncreharError("Nothing was removed.")
        registry.get_latest_version_number()  # raises if there is no registry to lock
        with registry.open_writer(self._wait, self._on_wait) as writer:
            if keep and confirmed:  # versions committed since then must not evict any that were not confirmed
                keep = max(keep, len(set(registry.list_version_numbers()) - set(confirmed.versions)))
            garbage = increhar_registry.find_garbage(registry, keep, damaged)
            increhar_registry.collect_garbage(writer, garbage)
        return garbage

    def _get_model(self) -> LoadedModel:
        if self._loaded_model is None:
            self._loaded_model = self._load_model(self._pinned_version)
        return self._loaded_model

    def _load_model(self, version: int | None) -> LoadedModel:
        return read_snapshot_with_retry(
            self._registry, version, lambda snapshot: LoadedModel(snapshot, self._device, load_or_train_detector)
        )

    def _create_discovery_context(self, read_options: ReadOptions) -> DiscoveryContext:
        return DiscoveryContext(self._build_read_config(read_options), self._device, self._progress, self._get_model())

    def _load_exercise(self, name: str) -> Exercise:
        def load_exercise(snapshot: Snapshot) -> Exercise:
            require_known_class(name, snapshot.state.activity_names)
            clips = snapshot.load_clips(sample_records(snapshot.load_records(name), MAX_DEMONSTRATIONS))
            loader = ClipLoader(ReadConfig(), snapshot.spec)
            return Exercise([loader.convert_clip(clip, validate=False) for clip in clips], name, snapshot.spec)

        return read_snapshot_with_retry(self._registry, self._resolve_version(None), load_exercise)

    def _get_event_backend(self, notify: NotifyCallback, mirror: bool) -> EventBackend:
        return load_event_backend(self._get_model(), self._progress, notify, mirror)

    def _create_model_reloader(self, notify: NotifyCallback, mirror: bool) -> ModelReloader | None:
        if self._pinned_version is not None:
            return None
        return ModelReloader(self._registry, self._get_model(), lambda: self._load_model(None), notify, mirror)

    def _resolve_version(self, version: int | None) -> int | None:
        if version is not None:
            return version
        return self._loaded_model.snapshot.version_number if self._loaded_model else self._pinned_version

    def _build_read_config(self, read_options: ReadOptions, write_cache: bool = False) -> ReadConfig:
        """Only changes pass `write_cache` to cache the poses of videos: recognition stores nothing about a person."""
        return ReadConfig.from_options(read_options, self._registry.cache_directory / "poses", write_cache)

    def _split_options(self, options: TeachingOptions) -> tuple[ReadConfig, ChangeConfig]:
        change_options: Any = {key: value for key, value in options.items() if key in ChangeOptions.__annotations__}
        read_options: Any = {key: value for key, value in options.items() if key not in change_options}
        read_config = self._build_read_config(read_options, write_cache=not change_options.get("dry_run"))
        return read_config, self._build_change_config(**change_options)

    def _build_change_config(
        self, supports_ranks: bool = False, **change_options: Unpack[ChangeOptions]
    ) -> ChangeConfig:
        if self._ranks.world_size > 1 and not supports_ranks:
            raise IncreharError(
                f"Only {Command('init')}, {Command('rebuild')} and {Command('pretrain')} share their work among ranks. "
                "Run this without torchrun."
            )
        return ChangeConfig(
            self._device,
            wait=self._wait,
            progress=self._progress,
            on_wait=self._on_wait,
            ranks=self._ranks,
            **change_options,
        )

    def _load_committed_version(self, change: Change) -> Change:
        """Load the version that `change` committed, or on next use the latest if gc has deleted it. Return `change`."""
        if change.version is not None:
            self._loaded_model = None
            self._pinned_version = None
            with suppress(RegistryError):  # the commit succeeded, so leave this error to the next use
                self._loaded_model = self._load_model(change.version)
        return change


def _resolve_recipe(recipe: RecipeLike | None) -> Recipe | None:
    return None if recipe is None else get_recipe(recipe)


def _to_optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)
