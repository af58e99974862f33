"""Labelled data for training and evaluation: classes of clips, and untrimmed recordings split into takes and gaps."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from increhar.class_names import normalise_class_name
from increhar.errors import BadClipsError, IncreharError, NoPersonError, Parameter
from increhar.readers.clip_loader import ClipInputs, ClipLoader, DataSetInput, to_clip_inputs
from increhar.readers.file_discovery import discover_labelled_recordings
from increhar.readers.options import PathLike, ReadConfig, ReadOptions
from increhar.readers.tables.delimited import read_delimited_rows
from increhar.readers.tables.label_files import read_label_file
from increhar.readers.track_assignment import merge_clips
from increhar.skeleton.clip import Clip
from increhar.skeleton.layout_catalog import LayoutLike
from increhar.skeleton.span import FrameInterval, Span, iter_uncovered_spans

_MAX_GAP_FRAMES = 256  # A longer gap is stored in chunks, so that part of it can be evicted.


@dataclass(frozen=True)
class LabelledRecording:
    """An untrimmed recording and its annotations.

    Attributes:
        clip: The recording, with all its people.
        spans: The takes, in frames. All other frames contain no activity.
        label_path: The label file that lists `spans`.
        default_label: The class of all spans if the label file has no labels.
    """

    clip: Clip
    spans: list[Span]
    label_path: Path
    default_label: str | None = None

    @cached_property
    def gaps(self) -> tuple[Clip, ...]:
        """The segments outside `spans` that contain a person."""
        return extract_gaps(self.clip, self.spans)

    @property
    def labels(self) -> list[str]:
        """The class of each span."""
        labels = [span.label for span in self.spans]
        if not all(labels := labels if any(labels) else [self.default_label] * len(labels)):
            raise IncreharError(
                f"{self.label_path} has a take without a label. Label every row, or label none and pass "
                f"{Parameter('name')}."
            )
        return list(filter(None, labels))


@dataclass(frozen=True)
class ExtractedTakes:
    """Takes by class name, and the sources of those skipped for having a person in fewer than two frames."""

    classes: dict[str, list[Clip]]
    skipped_sources: list[str]


@dataclass(frozen=True)
class LabelledData:
    """An opened data set.

    Attributes:
        classes: Clips, arrays and unread paths, by class name. Includes the takes of `recordings`.
        recordings: The labelled recordings.
        notes: Messages for the user.
    """

    classes: dict[str, list[Any]] = field(default_factory=dict)
    recordings: list[LabelledRecording] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_data_set(path: PathLike, layout: LayoutLike | None = None, **options: Any) -> dict[str, list[Clip]]:
    """Read a data set, and return its clips by class name.

    Args:
        path: A directory with one subdirectory per class, a table with a label column, or labelled recordings.
        layout: The joint order of files that specify none. All clips are converted to it.
        **options: The other `ReadOptions`.
    """
    read_options = ReadOptions(layout=layout, **options)  # type: ignore[typeddict-item]
    loader = ClipLoader(ReadConfig.from_options(read_options))
    return dict(loader.iter_classes(open_data_set(path, loader).classes))


def open_data_set(data: DataSetInput, loader: ClipLoader, class_names: Iterable[str] = ()) -> LabelledData:
    """Group `data` by class, and split its labelled recordings into takes.

    Labels in label files are matched to `class_names` case-insensitively.
    """
    data_set = LabelledData()
    if not isinstance(data, Mapping) and discover_labelled_recordings(Path(data), loader.config):
        _add_recordings(data_set, read_labelled_recordings(Path(data), loader), None, class_names)
        return data_set
    for name, clips in loader.group_by_class(data).items():
        data_set.classes[name] = []
        for item in to_clip_inputs(clips):
            if isinstance(item, str | os.PathLike) and discover_labelled_recordings(Path(item), loader.config):
                _add_recordings(data_set, read_labelled_recordings(Path(item), loader, name), name, ())
            else:
                data_set.classes[name].append(item)
    return data_set


def iter_recordings(inputs: ClipInputs, loader: ClipLoader) -> Iterator[Clip]:
    """Yield the untrimmed recordings in `inputs` with all their people, loading one file or directory at a time.

    An input without a person yields either a recording without tracked joints or nothing.
    """
    for item in to_clip_inputs(inputs):
        for clip in loader.load_clips([item], validate=False, all_people=True):
            clip.validate_coordinate_range()
            yield clip


def load_single_recording(inputs: ClipInputs, loader: ClipLoader) -> Clip:
    """Return the only recording in `inputs`. Raise `NoPersonError` for none, and `IncreharError` for several."""
    recordings = list(iter_recordings(inputs, loader))
    if not recordings:
        raise NoPersonError("The recording")
    if len(recordings) > 1:
        sources = ", ".join(clip.source for clip in recordings[:3])
        raise IncreharError(f"Expected one recording, got {len(recordings)} ({sources}). Pass one of them.")
    return recordings[0]


def read_labelled_recordings(path: Path, loader: ClipLoader, name: str | None = None) -> list[LabelledRecording]:
    """Read the labelled recordings at `path`, if any. `name` is the class for label files without labels.

    Raises:
        BadClipsError: Lists the problems of all recordings.
    """
    recordings = []
    problems = []
    for source, label_path in loader.progress(discover_labelled_recordings(path, loader.config), "Reading recordings"):
        try:
            clip = replace(load_single_recording(source, loader.copy_without_progress()), root=path)
            spans = read_label_file(label_path, clip, read_labels=True)
            recordings.append(LabelledRecording(clip, spans, label_path, name))
        except NoPersonError:  # A recording without a person is skipped, unless its label file lists takes.
            if len(read_delimited_rows(label_path, 2)[0]) > 1:
                problems.append(f"{source} contains no person, but {label_path} lists takes. Remove both.")
        except IncreharError as error:
            problems += error.problems if isinstance(error, BadClipsError) else [str(error)]
    if problems:
        raise BadClipsError(problems)
    return recordings


def extract_takes(
    recordings: Sequence[LabelledRecording],
    name: str | None = None,
    class_names: Iterable[str] = (),
    keep_empty_takes: bool = False,
) -> ExtractedTakes:
    """Extract the takes of `recordings`, grouped by label.

    Args:
        recordings: The labelled recordings.
        name: Extract only this class. The spans of other classes do not become gaps.
        class_names: Existing classes. A label that matches one takes its spelling.
        keep_empty_takes: Keep takes without a person, so that teaching them raises an error.
    """
    canonical_names = {
        normalise_class_name(class_name): class_name for class_name in (*class_names, *filter(None, [name]))
    }
    takes = ExtractedTakes({}, [])
    other_labels = {}
    for recording in recordings:
        for span, raw_label in zip(recording.spans, recording.labels, strict=True):
            if name not in (None, label := canonical_names.setdefault(normalise_class_name(raw_label), raw_label)):
                other_labels[label] = True
            elif (take := extract_span_clip(recording.clip, span)).usable_frame_count < 2 and not keep_empty_takes:
                takes.skipped_sources.append(take.source)
            else:
                takes.classes.setdefault(label, []).append(replace(take, gaps=recording.gaps))
    if name and other_labels and not takes.classes:
        location = recordings[0].label_path if len(recordings) == 1 else recordings[0].label_path.parent
        raise IncreharError(
            f"{location} has no take of {name}, only of {', '.join(list(other_labels)[:5])}. "
            f"Correct {Parameter('name')}."
        )
    return takes


def extract_gaps(recording: Clip, spans: Iterable[FrameInterval]) -> tuple[Clip, ...]:
    """Return the segments of `recording` outside `spans` that have a person in at least two frames."""
    chunks = (
        extract_span_clip(recording, Span(start, min(start + _MAX_GAP_FRAMES, gap.end)))
        for gap in iter_uncovered_spans(spans, Span(0, recording.frame_count))
        for start in range(gap.start, gap.end, _MAX_GAP_FRAMES)
    )
    return tuple(chunk for chunk in chunks if chunk.usable_frame_count >= 2)


def extract_span_clip(recording: Clip, span: FrameInterval) -> Clip:
    """Return the frames of `recording` in `span`, with only their one or two most prominent people."""
    clip = recording.extract_segment(span.start, span.end)
    return (
        merge_clips([(0, clip)], clip.frame_count, clip.source, ReadConfig())
        if clip.person_count > 1 and clip.tracked_mask.any()
        else clip
    )


def _add_recordings(
    data_set: LabelledData, recordings: list[LabelledRecording], name: str | None, class_names: Iterable[str]
) -> None:
    takes = extract_takes(recordings, name, class_names)
    for label, clips in takes.classes.items():
        data_set.classes.setdefault(label, []).extend(clips)
    data_set.recordings.extend(recordings)
    if takes.skipped_sources:
        data_set.notes.append(
            f"Skipped {len(takes.skipped_sources)} take(s) with a person in fewer than 2 frames, such as "
            f"{takes.skipped_sources[0]}."
        )
