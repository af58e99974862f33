"""The recognition methods that `Recognizer` and `ExportedModel` share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import NamedTuple, Unpack

from increhar.backends.event_backend import EventBackend
from increhar.counting.exercise import Exercise
from increhar.errors import IncreharError, Parameter
from increhar.model.prediction import ClipModel, Prediction, predict_clips
from increhar.model.thresholds import Threshold
from increhar.progress import NotifyCallback, ProgressTracker, discard_notification, iter_without_progress
from increhar.readers.clip_loader import ClipInputs, ClipLoader
from increhar.readers.options import PathLike, ReadConfig, ReadOptions
from increhar.skeleton.input_spec import InputSpec
from increhar.streaming.event_saver import EventSaver
from increhar.streaming.events import Event
from increhar.streaming.footage import Footage, iter_footage
from increhar.streaming.label_export import resolve_label_path, write_label_files
from increhar.streaming.live_sources import LiveSourceLike, open_live_source
from increhar.streaming.rendering import iter_live_events, render_recording
from increhar.streaming.stream import Stream
from increhar.streaming.unknown_movements import MovementCallback, MovementSaver, UnknownMovementObserver
from increhar.streaming.updates import LiveCounter, TrackObserver, Update


class _StreamOptions(NamedTuple):
    threshold: Threshold
    mirror: bool
    early: bool
    current: bool
    observers: Sequence[TrackObserver]
    save_clips: PathLike | None
    notify: NotifyCallback


class BaseRecognizer(ABC):
    """Recognises clips, recordings and streams. A subclass supplies the clip model and the event backend."""

    _progress: ProgressTracker

    @property
    def version(self) -> int:
        """The number of the loaded version."""
        return self._get_model().version

    @property
    def classes(self) -> list[str]:
        """The class names, sorted, without the background."""
        return self._get_model().classes.activity_names

    @property
    def input_spec(self) -> InputSpec:
        """The layout, dimensions and up axis that clips are expected in."""
        return self._get_model().spec

    def predict(
        self,
        clips: ClipInputs,
        *,
        top: int = 3,
        threshold: Threshold = None,
        mirror: bool = True,
        **read_options: Unpack[ReadOptions],
    ) -> list[Prediction]:
        """Classify trimmed clips.

        Args:
            clips: A `Clip`, a file, a directory, an array of (frames, joints, columns) or (people, frames, joints,
                columns), or a list of any of those.
            top: How many classes each prediction lists.
            threshold: The minimum familiarity of a `known` clip: one number, or numbers by class name.
            mirror: Also evaluate the mirrored clip when the original's familiarity is low.
            read_options: Metadata that the clips lack, such as `layout` and `fps`; see `ReadOptions`.

        Returns:
            One prediction for each clip, in order.
        """
        model = self._get_model()
        loader = ClipLoader(self._build_read_config(read_options), model.spec, self._progress, copy=False)
        return [
            prediction
            for batch in loader.iter_batches(clips)
            for prediction in predict_clips(model, batch, top, iter_without_progress, threshold, mirror)
        ]

    def segment(
        self,
        recordings: ClipInputs,
        *,
        threshold: Threshold = None,
        mirror: bool = True,
        out: PathLike | None = None,
        labels: PathLike | None = None,
        notify: NotifyCallback = discard_notification,
        **read_options: Unpack[ReadOptions],
    ) -> list[Event]:
        """Detect the events in untrimmed recordings.

        Args:
            recordings: As `predict`'s clips, of up to 20 people each.
            threshold: The minimum familiarity of an event: one number, or numbers by class name.
            mirror: As in `predict`.
            out: An .mp4 file to render the skeletons, labels and counts to. It takes exactly one recording.
            labels: A directory to write a label file to for each recording.
            notify: Receives a message if a detector must first be trained.

        Returns:
            Each recording's events, sorted by start frame.
        """
        loader = ClipLoader(self._build_read_config(read_options), self.input_spec, self._progress).with_multi_person()

        def create_stream(footage: Footage) -> Stream:
            return Stream(self._get_event_backend(notify, mirror), loader, footage.fps, threshold, footage.source)

        if out is not None:
            if labels is not None:
                raise IncreharError(f"{Parameter('out')} and {Parameter('labels')} each need their own run.")
            return render_recording(recordings, loader, create_stream, out)
        events = []
        events_by_path: dict[Path, list[Event]] = {}
        for footage in iter_footage(recordings, loader, "Finding activities"):
            path = None if labels is None else resolve_label_path(Path(labels), footage.source, events_by_path)
            new_events = create_stream(footage).process_footage(footage)
            events += new_events
            if path:
                events_by_path[path] = new_events
        write_label_files(events_by_path)
        return events

    def stream(
        self,
        *,
        threshold: Threshold = None,
        mirror: bool = True,
        early: bool = False,
        current: bool = False,
        count: str | None = None,
        save_clips: PathLike | None = None,
        save_unknown: PathLike | MovementCallback | None = None,
        notify: NotifyCallback = discard_notification,
        **read_options: Unpack[ReadOptions],
    ) -> Stream:
        """Create a stream to push frames into. Unless a version is pinned, it loads each new version.

        Args:
            threshold, mirror: As in `segment`.
            early: Also emit events whose `state` is `started`, `repeat` or `withdrawn`.
            current: Also report each change of `Stream.current`, which `Stream.pop_updates` returns.
            count: A class whose repeats are counted, and reported in the same way.
            save_clips: A directory to save the frames around each event in, as labelled recordings for teaching.
            save_unknown: A directory to save the movements without an event in, for `discover`; or a function to call
                with each and the frame rate.
            notify: Receives messages about new versions, and about events that could not be saved.
            read_options: Without `fps`, the frame rate is measured; see `Stream.push`.
        """
        loader = ClipLoader(self._build_read_config(read_options), self.input_spec)
        observers = self._create_observers(count, save_unknown, notify)
        options = _StreamOptions(threshold, mirror, early, current, observers, save_clips, notify)
        return self._create_stream(loader, loader.config.fps, "stream", options)

    def watch(
        self,
        source: LiveSourceLike = 0,
        *,
        threshold: Threshold = None,
        mirror: bool = True,
        early: bool = False,
        current: bool = False,
        count: str | None = None,
        save_clips: PathLike | None = None,
        save_unknown: PathLike | MovementCallback | None = None,
        out: PathLike | None = None,
        as_camera: bool = False,
        notify: NotifyCallback = discard_notification,
        on_frame: Callable[[Stream], None] = discard_notification,
        **read_options: Unpack[ReadOptions],
    ) -> Generator[Event | Update]:
        """Yield the events of a live source as they are detected, and the updates that `current` and `count` request.

        The other arguments are those of `stream`.

        Args:
            source: A camera's number or address, a video, a recording, "-" for standard input, or a binary file of
                JSON lines.
            out: An .mp4 file to render the frames, skeletons, labels and counts to. It appears when iteration ends.
            as_camera: Play a video in real time, and drop the frames that are not processed in time.
            notify: Receives messages about invalid lines, dropped frames, a disconnected camera and new versions.
            on_frame: Called with the stream after each frame.
        """
        loader = ClipLoader(self._build_read_config(read_options), self.input_spec).with_multi_person()
        self._get_event_backend(notify, mirror)  # load it first: an open camera would drop frames meanwhile
        observers = self._create_observers(count, save_unknown, notify)
        options = _StreamOptions(threshold, mirror, early, current, observers, save_clips, notify)
        with open_live_source(source, loader, as_camera, notify) as live_source:
            if not live_source.fps and self._get_model().classes.fps:
                notify(
                    f"Assuming that {live_source.name} has the taught clips' frame rate until one is measured. "
                    f"To set it, pass {Parameter('fps')}."
                )
            stream = self._create_stream(loader, live_source.fps, live_source.name, options)
            yield from iter_live_events(stream, live_source, on_frame, out)

    def _create_stream(
        self, loader: ClipLoader, fps: float | None, source_name: str, options: _StreamOptions
    ) -> Stream:
        notify = options.notify
        directory = options.save_clips
        saver = None if directory is None else EventSaver(Path(directory), self.input_spec.layout, notify)
        return Stream(
            self._get_event_backend(notify, options.mirror),
            loader,
            fps,
            options.threshold,
            source_name,
            early=options.early,
            current=options.current,
            observers=options.observers,
            reload_backend=self._create_model_reloader(notify, options.mirror),
            on_event=saver,
            notify=notify,
        )

    def _create_observers(
        self, count: str | None, save_unknown: PathLike | MovementCallback | None, notify: NotifyCallback
    ) -> list[TrackObserver]:
        observers: list[TrackObserver] = [] if count is None else [LiveCounter(self._load_exercise(count), count)]
        if callable(save_unknown):
            observers.append(UnknownMovementObserver(save_unknown))
        elif save_unknown is not None:
            observers.append(UnknownMovementObserver(MovementSaver(Path(save_unknown), self.input_spec.layout, notify)))
        return observers

    def _load_exercise(self, name: str) -> Exercise:
        raise IncreharError(f"{Parameter('count')} needs the clips of a registry, and an exported file has none.")

    @abstractmethod
    def _get_model(self) -> ClipModel: ...

    @abstractmethod
    def _get_event_backend(self, notify: NotifyCallback, mirror: bool) -> EventBackend: ...

    def _create_model_reloader(self, notify: NotifyCallback, mirror: bool) -> Callable[[], EventBackend | None] | None:
        """Return the callable that a stream polls for a newer backend, or None if the model cannot change."""
        return None

    def _build_read_config(self, read_options: ReadOptions) -> ReadConfig:
        return ReadConfig.from_options(read_options)
