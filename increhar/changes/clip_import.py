"""Validate a user's labelled data before any training, and store its clips and gaps in a draft."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from increhar.changes.background_filter import BackgroundFilter
from increhar.changes.cascading_removal import drop_background_clips
from increhar.changes.clip_storage import exclude_take_frames, load_take_origins, store_class_clips, store_gaps
from increhar.changes.draft import VersionDraft
from increhar.class_names import BACKGROUND, normalise_class_name
from increhar.errors import Command, Parameter
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.file_formats import TABLE_FORMATS
from increhar.readers.labelled_data import LabelledData
from increhar.skeleton.clip import DEFAULT_FPS, Clip
from increhar.store.clip_records import ClipRecord, has_frame_overlap

_MAX_SINGLE_CLIP_SECONDS = 30  # a longer clip is an untrimmed recording, not one demonstration
_SINGLE_CLIP_ADVICE = (
    f" If each of its frames is a pose, pass {Parameter('stills', True)}. If it is one long recording, split it with "
    f"{Parameter('window')} in seconds, or list its takes for {Parameter('times')}."
)


class ClassClipValidator:
    """Reports classes without a usable clip, and clips that are duplicated, misfiled or already `stored`."""

    def __init__(self, stored: Mapping[str, tuple[str, ClipRecord]]) -> None:
        self._stored = stored
        self._known_classes = {name for name, _ in stored.values()}
        self._first_occurrences: dict[str, tuple[str, str]] = {}  # class name and source, by digest

    def __call__(self, name: str, clips: Sequence[Clip], is_complete: bool) -> list[str]:
        """Return the problems of the class `name`. Its clip count is checked only if `clips` `is_complete`."""
        problems = []
        if is_complete and not clips:
            problems.append(f"The class {name} has no clips. It needs one or more.")
        if is_complete and len(clips) == 1 and name not in self._known_classes and _is_ambiguous(clips[0]):
            problems.append(
                f"The class {name} has only one clip, {clips[0].source}, which may not be one demonstration. If it is, "
                f"save it without a class column, trimmed to {_MAX_SINGLE_CLIP_SECONDS} s.{_SINGLE_CLIP_ADVICE}"
            )
        classes = {normalise_class_name(class_name) for class_name in (name, *self._known_classes)}
        top_level_clips = filter(_has_top_level_subject_directory, clips)
        if misfiled := next(
            (clip for clip in top_level_clips if normalise_class_name(str(clip.subject)) in classes), None
        ):
            problems.append(
                f"{misfiled.source} is in a directory named after the class {misfiled.subject}, where only "
                "directories of subjects are expected. If those directories are classes, pass their parent as "
                f"{Parameter('data')}, without {Parameter('name')}."
            )
        for clip in clips:
            if clip.digest in self._stored:
                other_class, record = self._stored[clip.digest]
                advice = "Leave it out"
                if other_class != name:
                    advice += f", or first remove the stored clip with {Command('remove_clips')}"
                problems.append(
                    f"{clip.source} is already stored in the class {other_class}, as {record.source}. {advice}."
                )
            elif clip.digest in self._first_occurrences:
                other_class, duplicate = self._first_occurrences[clip.digest]
                location = "" if other_class == name else f" in the class {other_class}"
                problems.append(f"{clip.source} is the same clip as {duplicate}{location}. Remove one of the two.")
            self._first_occurrences.setdefault(clip.digest, (name, clip.source))
        return problems


def import_labelled_data(draft: VersionDraft, data: LabelledData, loader: ClipLoader) -> list[str]:
    """Read, validate and store the clips of `data`. Return notes for the user."""
    classes = loader.iter_classes(data.classes, ClassClipValidator(draft.load_records_by_digest()))
    return store_labelled_classes(draft, classes, data, draft.load_retired_digests())


def store_labelled_classes(
    draft: VersionDraft,
    classes: Iterable[tuple[str, Sequence[Clip]]],
    data: LabelledData,
    retired_digests: Collection[str] = (),
) -> list[str]:
    """Store the clips and gaps of `data`, and return notes for the user.

    Args:
        draft: Receives the clips.
        classes: The name and clips of each class of `data`, which may be read lazily.
        data: The source of the recordings and their gaps.
        retired_digests: Clips that a network has trained on, which are never held out.
    """
    gaps = {gap.origin: gap for recording in data.recordings if recording.spans for gap in recording.gaps}
    single_clip_classes = []
    for name, clips in classes:
        draft.spec.validate_clips(clips)
        store_class_clips(draft, name, clips, retired_digests)
        if draft.state.classes[name].clips == 1 and not (clips[0].origin or clips[0].is_still):
            single_clip_classes.append(name)
        gaps |= {gap.origin: gap for clip in clips for gap in clip.gaps}
    # A label file may omit previously taught classes, so its gaps are filtered. Those of a header-only file are not.
    label_names = {
        normalise_class_name(span.label) for recording in data.recordings for span in recording.spans if span.label
    }
    labelled_classes = [
        name for name in draft.state.activity_names if name in data.classes or normalise_class_name(name) in label_names
    ]
    background_filter = BackgroundFilter(draft)
    unfiltered_gaps = [gap for recording in data.recordings if not recording.spans for gap in recording.gaps]
    take_origins = load_take_origins(draft)
    store_gaps(
        draft,
        background_filter.filter_gaps(exclude_take_frames(take_origins, list(gaps.values())), labelled_classes)
        + unfiltered_gaps,
    )
    drop_background_clips(
        draft, {record.digest for record in draft.load_records(BACKGROUND) if has_frame_overlap(record, take_origins)}
    )
    notes = data.notes + background_filter.notes
    if single_clip_classes:
        notes.append(f"Taught from only one clip: {', '.join(single_clip_classes)}.{_SINGLE_CLIP_ADVICE}")
    return notes


def _is_ambiguous(clip: Clip) -> bool:
    """Return whether a class's only clip may be an untrimmed recording, or a table's rows of still poses."""
    if clip.origin or clip.is_still:
        return False
    is_class_run = clip.label is not None and clip.format in TABLE_FORMATS
    return is_class_run or clip.frame_count > _MAX_SINGLE_CLIP_SECONDS * (clip.fps or DEFAULT_FPS)


def _has_top_level_subject_directory(clip: Clip) -> bool:
    """Return whether the subject's directory is directly in `clip.root`. In a data set, a class's is in between."""
    if clip.subject is None or clip.root is None or not (path := Path(clip.source)).is_relative_to(clip.root):
        return False
    parts = path.relative_to(clip.root).parts
    return parts[:1] == (clip.subject,) != parts[1:2]
