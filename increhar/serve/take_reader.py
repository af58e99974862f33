"""Read uploaded files into labelled takes for the page. A file that cannot be read does not affect the others."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from increhar import Clip, Repeat
from increhar.errors import IncreharError
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.file_discovery import ClipSource, discover_labelled_recordings, discover_sources
from increhar.readers.format_registry import read_clip_source
from increhar.readers.labelled_data import extract_span_clip, load_single_recording
from increhar.readers.tables.label_files import read_label_file
from increhar.serve.clip_bodies import check_response_size, to_clip_body
from increhar.serve.references import build_problem
from increhar.serve.schema import Take, Takes
from increhar.skeleton.span import Span

_MAX_LISTED_FILES = 5

# A clip, and the take's frames if the clip also includes gaps.
_Segment = tuple[Clip, Repeat | None]


def read_takes(directory: Path, loader: ClipLoader, class_by_digest: Mapping[str, str]) -> Takes:
    """Return the takes below `directory` and the problems. The stored clips in `class_by_digest` are skipped."""
    try:
        sources = discover_sources(directory, loader.config)
    except IncreharError:  # no file is a source, so all of them are reported below
        sources = []
    unread_paths = {path for path in directory.rglob("*") if path.is_file()}
    takes = []
    problems = []
    clips = list[Clip]()
    for source, directory_label in zip(sources, _infer_directory_labels(sources, directory), strict=True):
        label_path = _find_label_file(source, loader)
        unread_paths -= {source.path, source.labels_path, label_path, *source.frame_files}
        try:
            segments = _read_recording(source, label_path, loader) if label_path else _read_clips(source, loader)
        except IncreharError as error:
            problems.append(str(error))
            continue
        clips += [clip for clip, _ in segments]
        check_response_size(clips)
        for clip, span in segments:
            try:
                take, digests = _build_take(clip, span, clip.label or directory_label)
            except IncreharError as error:
                problems.append(str(error))
                continue
            if class_name := next(filter(None, map(class_by_digest.get, digests)), None):
                problems.append(f"Skipped {take.clip.name}: it is already taught as {class_name}.")
            else:
                takes.append(take)
    if names := sorted(path.relative_to(directory).as_posix() for path in unread_paths):
        suffix = f" and {len(names) - _MAX_LISTED_FILES} more" if names[_MAX_LISTED_FILES:] else ""
        problems.append(
            f"Skipped {', '.join(names[:_MAX_LISTED_FILES])}{suffix}: not a pose file, a video, or a label file with "
            "the name of a recording."
        )
    return Takes(takes=takes, problems=[build_problem(problem) for problem in dict.fromkeys(problems)])


def _infer_directory_labels(sources: list[ClipSource], upload_directory: Path) -> list[str | None]:
    """Return each source's class directory: the one below the sources' common directory, or else that directory."""
    parents = [source.path if source.path == upload_directory else source.path.parent for source in sources]
    common_directory = Path(os.path.commonpath(parents or [upload_directory]))
    default_label = None if common_directory == upload_directory else common_directory.name
    return [next(iter(parent.relative_to(common_directory).parts), default_label) for parent in parents]


def _find_label_file(source: ClipSource, loader: ClipLoader) -> Path | None:
    if source.path.is_file():
        return dict(discover_labelled_recordings(source.path, loader.config)).get(source.path)
    try:  # a directory of frames is matched with its label file by listing its parent
        return dict(discover_labelled_recordings(source.path.parent, loader.config)).get(source.path)
    except IncreharError:  # the parent's other files are reported individually
        return None


def _read_clips(source: ClipSource, loader: ClipLoader) -> list[_Segment]:
    return [(clip, None) for clip in loader.load_clips(read_clip_source(source, loader.config))]


def _read_recording(source: ClipSource, label_path: Path, loader: ClipLoader) -> list[_Segment]:
    """Split a recording into one segment per take. Each includes the preceding gap, and the last one also the rest."""
    recording = load_single_recording(source.path, loader)
    spans = sorted(read_label_file(label_path, recording, read_labels=True), key=lambda span: span.start)
    if not spans:
        raise IncreharError(f"{label_path} lists no take. Add a row with the start and the end of each.")
    segments = list[_Segment]()
    previous_end = 0
    for span in spans:
        start = min(previous_end, span.start)
        previous_end = max(previous_end, span.end)
        end = recording.frame_count if span is spans[-1] and previous_end == span.end else span.end
        name = f"{source.path.name} {span.start}-{span.end}"
        clip = replace(extract_span_clip(recording, Span(start, end)), source=name, label=span.label)
        segments.append((clip, Repeat(span.start - start, span.end - start)))
    return segments


def _build_take(clip: Clip, span: Repeat | None, label: str | None) -> tuple[Take, list[str]]:
    """Also return the digests under which the take may be stored: from its file, or from the rounded JSON."""
    body = to_clip_body(clip).model_copy(update={"label": label, "spans": span and [span]})
    variants = [clip, Clip.from_array(np.array(body.points, np.float32), check=False)]
    if span:
        variants = [extract_span_clip(variant, span) for variant in variants]
        replace(variants[0], source=clip.source).validate_content()
    return Take(clip=body, digest=variants[1].digest), [variant.digest for variant in variants]
