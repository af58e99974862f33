"""Save the frames around each event as a labelled recording, which a user can correct and teach."""

from contextlib import suppress
from itertools import count
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from increhar.backends.tracks import TrackBuffer
from increhar.progress import NotifyCallback
from increhar.readers.formats.numpy_files import write_npz
from increhar.readers.tables.label_files import write_label_file
from increhar.skeleton.clip import DEFAULT_FPS, MAX_FRAMES, Clip
from increhar.skeleton.layout import Layout
from increhar.skeleton.span import Span
from increhar.streaming.events import Event
from increhar.streaming.output_directory import create_output_directory

# The trailing padding is short, because it may contain the next activity, which would be taught as background.
_PADDING_BEFORE_SECONDS = 2.0
_PADDING_AFTER_SECONDS = 0.3


class EventSaver:
    """Writes `event-0001.npz`, `event-0001.csv` and so on to `output_directory`, skipping names that exist."""

    def __init__(self, output_directory: Path, layout: Layout, notify: NotifyCallback) -> None:
        create_output_directory(output_directory, "save_clips")
        self._layout = layout
        self._notify = notify
        paths = (output_directory / f"event-{number:04}.npz" for number in count(1))
        self._paths = (path for path in paths if not (path.exists() or path.with_suffix(".csv").exists()))
        self._saved_until: WeakKeyDictionary[TrackBuffer, int] = WeakKeyDictionary()

    def __call__(self, event: Event, track: TrackBuffer, stream_fps: float | None) -> None:
        fps = stream_fps or DEFAULT_FPS
        earliest = max(
            track.frame_indices[0], self._saved_until.get(track, 0), event.start - round(_PADDING_BEFORE_SECONDS * fps)
        )
        start = min(earliest, event.start)
        end = min(
            event.end + round(_PADDING_AFTER_SECONDS * fps),
            max(track.frame_indices[-1] + 1, event.end),
            start + MAX_FRAMES,
        )
        self._saved_until[track] = event.end
        pose = track.slice_poses(start, end)
        path = next(self._paths)
        spans = [Span(repeat.start - start, repeat.end - start, event.label) for repeat in event.repeats]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)  # the user may have moved it to correct the labels
            write_npz(Clip(pose, self._layout, "y", np.isfinite(pose[..., 0]).astype(np.float32), stream_fps), path)
            write_label_file(path.with_suffix(".csv"), [span for span in spans if span.end <= end - start])
        except OSError as error:  # the event must still be reported
            with suppress(OSError):
                path.unlink()
            self._notify(f"{path} could not be saved: {error.strerror}.")
