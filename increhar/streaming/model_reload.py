"""Build a version's event backend, and detect versions that other processes commit while a stream runs."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from increhar.backends.loaded_model import LoadedModel
from increhar.errors import Command, IncreharError
from increhar.progress import NotifyCallback, ProgressTracker, discard_notification, iter_without_progress
from increhar_registry import Registry, RegistryError

if TYPE_CHECKING:
    from increhar.backends.torch_stream import TorchEventBackend


def load_event_backend(
    model: LoadedModel, progress: ProgressTracker, notify: NotifyCallback = discard_notification, mirror: bool = True
) -> "TorchEventBackend":
    """Return the event backend of `model`, cached for each value of `mirror`.

    A version whose weights date from registry format 1 has no detector. `model.detector_provider` then supplies
    one, and reports to `progress` and `notify` if it has to train it.
    """
    from increhar.backends.torch_stream import TorchEventBackend

    model.require_arbiter("Finding activities in a stream")
    if not model.snapshot.state.recipe.detector_effort:
        raise IncreharError(
            "This model is for trimmed clips alone: its recipe has `detector_effort: 0`. "
            f"Run {Command('rebuild', recipe='default')}."
        )
    if model.detector is None:
        assert model.detector_provider, "a model without a detector needs a detector_provider to detect events"
        model.detector = model.detector_provider(model.snapshot, progress, notify)
    if mirror not in model.event_backends:  # streams share a backend, so that its weights stay in the CPU cache
        state = model.snapshot.state
        model.event_backends[mirror] = TorchEventBackend(state, model.predictor, model.detector, model.version, mirror)
    return model.event_backends[mirror]


class ModelReloader:
    """A callable that returns the latest version's backend if the registry has changed, and otherwise None.

    A call is cheap enough for every frame. It reports errors to `notify` and does not raise them.
    """

    def __init__(
        self,
        registry: Registry,
        model: LoadedModel,
        load_latest_model: Callable[[], LoadedModel],
        notify: NotifyCallback,
        mirror: bool,
    ) -> None:
        self._registry = registry
        self._load_latest_model = load_latest_model
        self._notify = notify
        self._spec = model.spec
        self._mirror = mirror
        self._record_version(model.snapshot.version_number)

    def __call__(self) -> "TorchEventBackend | None":
        try:
            # If gc has already deleted the next version, it left a tombstone or deleted the current version too.
            is_unchanged = (
                self._mtime_ns is not None
                and _read_mtime_ns(self._version_path) == self._mtime_ns
                and not any(map(Path.exists, self._successor_paths))
            )
            if is_unchanged or not (version_numbers := self._registry.list_version_numbers()):
                return None
            self._record_version(version_numbers[-1])
            model = self._load_latest_model()
            self._record_version(model.snapshot.version_number)
            if model.spec != self._spec:
                raise IncreharError(f"It belongs to another registry, for {model.spec}. Restart the stream to use it.")
            backend = load_event_backend(model, iter_without_progress, self._notify, self._mirror)
        except (RegistryError, IncreharError, OSError) as error:
            self._notify(f"The newest version cannot be used, so the stream keeps the previous one. {error}")
            return None
        self._notify(
            f"Now on version {model.snapshot.version_number}, with {len(model.snapshot.state.activity_names)} classes."
        )
        return backend

    def _record_version(self, version_number: int) -> None:
        self._version_path = self._registry.get_version_path(version_number)
        self._successor_paths = (
            self._registry.get_version_path(version_number + 1),
            self._registry.get_tombstone_path(version_number + 1),
        )
        self._mtime_ns = _read_mtime_ns(self._version_path)  # a recreated registry reuses version numbers


def _read_mtime_ns(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None
