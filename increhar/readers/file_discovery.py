"""Discover the clip sources below a path: single files, and sequences of files that hold one frame each."""

import logging
import re
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from increhar.errors import BadClipsError, Command, IncreharError, Parameter
from increhar.readers.file_formats import (
    DELIMITED_SUFFIXES,
    FILE_FORMATS,
    IMAGE_SUFFIXES,
    JSON_LINES_SUFFIXES,
    PICKLE_SUFFIXES,
    VIDEO_SUFFIXES,
)
from increhar.readers.formats.stacked_arrays import is_sample_array_name, match_label_arrays
from increhar.readers.formats.yolo import JOINT_COLUMNS_BY_LINE_WIDTH
from increhar.readers.frame_numbering import make_natural_sort_key, split_last_number
from increhar.readers.options import ReadConfig
from increhar.readers.tables.label_files import is_label_file
from increhar.skeleton.joint_names import split_identifier
from increhar.sources.ip_camera import parse_camera_address

_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}
_TEXT_PREFIX_BYTES = 16_384  # the part of a text file that is inspected to classify it
_HEADER_BYTES = 256
_MIN_POSE_NUMBER_COUNT = 20
_POSE_KEYWORD_PATTERN = re.compile(
    rb'(?i)keypoint|landmark|skeleton|handedness|"hands"|"people"|"x"|\b_?x\d|[_.]x\b|\bx\W+y\b|\x00'
)
_FRAME_SHAPE_PATTERN = re.compile(rb"'shape': \((\d+,|33, [34]|([12], )?21, [23]|42, 3|[12], 63|1, 126)\)")
_FRAME_LINE_PATTERN = re.compile(rb'(?m)^\W{0,3}\[|\[\s*\[|"points"|"joints"')

_SkipReasons = dict[Path, str]


@dataclass(frozen=True)
class ClipSource:
    """A file that holds clips, or a sequence of frame files that form one clip.

    Attributes:
        path: The file, or the name of the clip that `frame_files` form.
        frame_files: One file per frame, or none.
        split_name: The split to read from a pyskl pickle.
        root: The path that the user passed.
        subject: The subdirectory of the class directory that contains the source.
        labels_path: The file with the labels of a stacked array.
    """

    path: Path
    frame_files: tuple[Path, ...] = ()
    split_name: str | None = None
    root: Path | None = None
    subject: str | None = None
    labels_path: Path | None = None


def discover_sources(path: Path, config: ReadConfig, *, single_class: bool = False) -> list[ClipSource]:
    """Return the source that the file `path` is, or all sources below the directory `path`. Logs skipped files.

    Args:
        path: A file, a directory, or `FILE.pkl#SPLIT`.
        config: Without `config.format`, a file's content determines whether it is a frame, a clip or unrelated.
        single_class: `path` is a class directory, so each of its subdirectories is a subject.
    """
    file_name, _, split_name = path.name.rpartition("#")
    if file_name.casefold().endswith(PICKLE_SUFFIXES) and not path.exists():
        return [ClipSource(path.with_name(file_name), split_name=split_name)]
    if path.is_file():
        may_be_stacked = is_sample_array_name(path.name) and config.format != "npy"
        label_paths = _match_label_paths(_list_directory(path.parent)) if may_be_stacked else {}
        frame_files = (path,) if path not in label_paths and _is_frame_file(path, config) else ()
        return [ClipSource(path, frame_files, labels_path=label_paths.get(path))]
    skip_reasons = _SkipReasons()
    sources = _scan_tree(path, config, skip_reasons)
    _log_skipped_files(path, skip_reasons)
    if not sources:
        raise IncreharError(f"{path} holds no clips. Put {', '.join(config.suffixes)} files in it.")
    if not single_class:
        return sources
    return [
        source if _is_directly_in(source, path) else replace(source, subject=source.path.relative_to(path).parts[0])
        for source in sources
    ]


def discover_data_set(path: Path, config: ReadConfig) -> tuple[dict[str, Path], list[ClipSource]]:
    """Return the class directories of the data set at `path` by name, and the sources at its top level."""
    if not path.is_dir():
        return {}, discover_sources(path, config)
    entries = _list_directory(path)
    directories = {entry.name: entry for entry in entries if entry.is_dir()}
    skip_reasons = _SkipReasons()
    sources = _scan_directory(path, entries, config, skip_reasons)
    _log_skipped_files(path, skip_reasons)
    split_paths = [
        source.path for source in sources if source.labels_path and {*split_identifier(source.path.stem)} & _SPLIT_NAMES
    ]
    if len(split_paths) > 1:
        raise IncreharError(
            f"{path} holds several splits. Pass one of them as {Parameter('data')}, such as {split_paths[-1]}."
        )
    if not directories and not sources:
        raise IncreharError(f"{path} holds no classes. Put one directory of clips in it for each class.")
    for name, directory in directories.items():
        if name.casefold() in _SPLIT_NAMES and any(
            not _is_directly_in(source, directory) for source in _scan_tree(directory, config, {})
        ):
            raise IncreharError(
                f"{path} holds the split {name}, but classes were expected. Pass {directory} as {Parameter('data')}."
            )
    return directories, sources


def discover_labelled_recordings(path: Path, config: ReadConfig) -> list[tuple[Path, Path]]:
    """Return (recording, label file of the same stem) for the file `path`, or for each recording in that directory.

    The result is empty if there is no label file.
    """
    if not path.exists():
        return []
    entries = (
        _list_directory(path)
        if path.is_dir()
        else [path, *map(path.with_suffix, (*DELIMITED_SUFFIXES, *map(str.upper, DELIMITED_SUFFIXES)))]
    )
    tables = [entry for entry in entries if entry.suffix.casefold() in DELIMITED_SUFFIXES and entry.is_file()]
    label_files = [table for table in tables if _is_non_pose_text(table) and _is_label_file_candidate(table, entries)]
    if not label_files:
        return []
    if not path.is_dir():
        return [] if path in label_files else [(path, label_files[0])]
    other_entries = [entry for entry in entries if entry not in label_files]
    recordings = [source.path for source in _scan_directory(path, other_entries, config, {})]
    paths_by_directory = {
        entry: [source.path for source in _scan_tree(entry, config, {})] for entry in entries if entry.is_dir()
    }
    recordings += [directory for directory, paths in paths_by_directory.items() if paths == [directory]]
    label_files_by_stem = {label_file.stem.casefold(): label_file for label_file in label_files}
    pairs = {
        recording: label_files_by_stem.get((recording.name if recording.is_dir() else recording.stem).casefold())
        for recording in recordings
    }
    if not pairs:
        return []
    problems = [
        f"{recording} has no label file, but {path} holds labelled recordings. Put {recording.stem}.csv beside it, "
        "with only the header start,end,label if it contains no activity."
        for recording, label_file in pairs.items()
        if label_file is None
    ]
    problems += [
        f"{label_file} has no recording of the same name. Give each recording one label file, or remove this one."
        for label_file in label_files
        if label_file not in pairs.values()
    ]
    if not any(pairs.values()):
        problems = problems[len(pairs) :]
    problems += [
        f"{directory} holds clips, but is among labelled recordings. Move it, and teach it separately."
        for directory, paths in paths_by_directory.items()
        if paths not in ([], [directory])
    ]
    if problems:
        raise BadClipsError(problems)
    return [(recording, label_file) for recording, label_file in pairs.items() if label_file]


def _scan_tree(directory: Path, config: ReadConfig, skip_reasons: _SkipReasons) -> list[ClipSource]:
    entries = _list_directory(directory)
    # Ultralytics writes the frames of its videos to a directory called labels, beside the videos.
    if (labels_directory := directory / "labels") in entries and labels_directory.is_dir():
        entries = [entry for entry in entries if entry != labels_directory] + _list_directory(labels_directory)
    sources = _scan_directory(directory, entries, config, skip_reasons)
    for entry in entries:
        if entry.is_dir() and not (entry.is_symlink() and directory.resolve().is_relative_to(entry.resolve())):
            sources += _scan_tree(entry, config, skip_reasons)
    return sources


def _scan_directory(
    directory: Path, entries: list[Path], config: ReadConfig, skip_reasons: _SkipReasons
) -> list[ClipSource]:
    """Return the sources among the files in `entries`, and add every other file to `skip_reasons`."""
    files = [entry for entry in entries if not entry.is_dir()]
    suffixes = config.suffixes
    skip_reasons |= {
        file: _describe_unsupported_suffix(file, config) for file in files if file.suffix.casefold() not in suffixes
    }
    files = [file for file in files if file not in skip_reasons]
    label_paths = {} if config.format == "npy" else _match_label_paths(files)
    files = [file for file in files if file not in label_paths and file not in label_paths.values()]
    if label_paths:
        skip_reasons |= {
            file: "it is beside stacked arrays, but holds neither their samples nor their labels"
            for file in files
            if _is_vector_file(file)
        }
        files = [file for file in files if file not in skip_reasons]
    file_sources = [ClipSource(path, labels_path=labels_path) for path, labels_path in label_paths.items()]
    sequences = []
    for (_, stem), group in groupby(sorted(files, key=_make_sequence_key), _make_sequence_key):
        sequence = tuple(group)
        # The first file may be empty or corrupt, so the middle and the last are probed too.
        probe_files = dict.fromkeys((sequence[0], sequence[len(sequence) // 2], sequence[-1]))
        if any(_is_frame_file(file, config) for file in probe_files):
            sequences.append((stem.rstrip("_- ."), sequence))
        else:
            file_sources += map(ClipSource, sequence)
    sequence_stems = {stem for stem, _ in sequences}
    for file in (source.path for source in file_sources):
        if file.suffix.casefold() in VIDEO_SUFFIXES and file.stem in sequence_stems:
            skip_reasons[file] = "a pose tool's frames have the same name, and are read instead"
        elif not config.format and _is_non_pose_text(file):
            skip_reasons[file] = f"no joints were found at the start. If there are some, pass {Parameter('format')}"
    file_sources = [source for source in file_sources if source.path not in skip_reasons]
    is_single_clip = len(sequences) == 1 and not file_sources
    sequence_sources = [
        ClipSource(directory if is_single_clip else directory / (stem or "frames"), sequence)
        for stem, sequence in sequences
    ]
    return sorted(file_sources + sequence_sources, key=lambda source: make_natural_sort_key(source.path.name))


def _make_sequence_key(file: Path) -> tuple[str, str]:
    return file.suffix, split_last_number(file.stem)[0]


def _describe_unsupported_suffix(file: Path, config: ReadConfig) -> str:
    if config.format:
        return f"{Parameter('format', config.format)} reads only {', '.join(config.suffixes)}"
    if file.suffix.casefold() in IMAGE_SUFFIXES:
        return f"pictures are read with {Parameter('stills', True)}"
    return "no format has such a suffix"


def _log_skipped_files(directory: Path, skip_reasons: _SkipReasons) -> None:
    logger = logging.getLogger("increhar")
    for reason in dict.fromkeys(skip_reasons.values()):
        names = [str(file.relative_to(directory)) for file in skip_reasons if skip_reasons[file] == reason]
        summary = ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if names[5:] else "")
        logger.warning("Skipped %s in %s: %s.", summary, directory, reason, extra={"skipped_files": names})


def _match_label_paths(files: list[Path]) -> dict[Path, Path]:
    """Map each stacked array among `files` to the file of its labels."""
    files_by_name = {file.name: file for file in files if file.suffix.casefold() in (".npy", *PICKLE_SUFFIXES)}
    return {
        files_by_name[samples_name]: files_by_name[labels_name]
        for samples_name, labels_name in match_label_arrays(files_by_name).items()
        if is_sample_array_name(samples_name)
    }


def _is_directly_in(source: ClipSource, directory: Path) -> bool:
    return directory in (source.path, source.path.parent)


def _is_label_file_candidate(table: Path, siblings: list[Path]) -> bool:
    """A table with a recording's stem counts whatever its header, so that a bad one is rejected and not ignored."""
    has_recording = table.suffix.casefold() != ".txt" and any(
        sibling != table and sibling.stem == table.stem
        for sibling in siblings
        if sibling.suffix.casefold() not in DELIMITED_SUFFIXES
    )
    return is_label_file(table) or (
        has_recording and bool(re.search(rb"\d.*[,;\t].*\d", _read_prefix(table, _TEXT_PREFIX_BYTES)))
    )


def _is_frame_file(file: Path, config: ReadConfig) -> bool:
    if config.format and (per_frame := FILE_FORMATS[config.format].per_frame) is not None:
        return per_frame
    suffix = file.suffix.casefold()
    if suffix == ".npy":
        return bool(_FRAME_SHAPE_PATTERN.search(_read_prefix(file, _HEADER_BYTES)))
    if suffix == ".json":
        return b'"people"' in _read_prefix(file, _HEADER_BYTES).lower().partition(b"[")[0]
    if suffix == ".txt":
        text = _read_prefix(file, _TEXT_PREFIX_BYTES).removeprefix(b"\xef\xbb\xbf")
        fields = text.lstrip().partition(b"\n")[0].split()
        return (
            len(fields) in JOINT_COLUMNS_BY_LINE_WIDTH
            and fields[0].isdigit()
            and not any(b"," in field for field in fields)
        )
    return False


def _is_vector_file(file: Path) -> bool:
    """Return whether `file` is an array with at most one axis, such as a list of class names."""
    return file.suffix.casefold() == ".npy" and bool(
        re.search(rb"'shape': \((\d+,)?\)", _read_prefix(file, _HEADER_BYTES))
    )


def _is_non_pose_text(file: Path) -> bool:
    """Detect notes, settings, label files and lists of classes: text with few numbers and no pose keywords."""
    suffix = file.suffix.casefold()
    if suffix not in (".json", *JSON_LINES_SUFFIXES, *DELIMITED_SUFFIXES):
        return False
    text = _read_prefix(file, _TEXT_PREFIX_BYTES)
    if suffix in JSON_LINES_SUFFIXES:  # unrelated logs, including those of events, also contain many numbers
        return not (_POSE_KEYWORD_PATTERN.search(text) or _FRAME_LINE_PATTERN.search(text))
    number_counts = [len(re.findall(rb"\d+(?:\.\d+)?", line)) for line in text.splitlines()]
    if suffix in DELIMITED_SUFFIXES and max(number_counts, default=0) < _MIN_POSE_NUMBER_COUNT and is_label_file(file):
        return True
    if suffix in DELIMITED_SUFFIXES and _is_headerless_table(text):
        return False
    long_format_row_count = sum(count >= 3 for count in number_counts) if _POSE_KEYWORD_PATTERN.search(text) else 0
    decimal_count = len(re.findall(rb"\d\.\d{3}|;-?\d+,\d{3}", text))
    if max(*number_counts, long_format_row_count, decimal_count) >= _MIN_POSE_NUMBER_COUNT:
        return False
    # An empty or truncated table must reach its reader and fail there. An empty .txt, or a note on keypoints, must not.
    return suffix == ".txt" or (bool(text.strip()) and not _POSE_KEYWORD_PATTERN.search(text))


def _is_headerless_table(text: bytes) -> bool:
    """Return whether over half the lines are four or more numbers and at most one label, with no matching header."""
    lines = [re.findall(rb"[^\s,;|\"]+", line) for line in text.splitlines() if line.strip(b" ,;")]
    number_counts = [sum(bool(re.fullmatch(rb"[-+]?[\d.]+([eE][-+]?\d+)?", cell)) for cell in line) for line in lines]
    row_widths = [len(line) for line, count in zip(lines, number_counts, strict=True) if count >= max(4, len(line) - 1)]
    return 2 * len(row_widths) > max(len(lines), 2) and not (number_counts[0] == 0 and len(lines[0]) == row_widths[0])


def _read_prefix(path: Path, byte_count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(byte_count)
    except OSError:  # the file's reader reports the error
        return b""


def _list_directory(directory: Path) -> list[Path]:
    """Return the entries that are not hidden, in natural order."""
    try:
        entries = [entry for entry in directory.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    except FileNotFoundError:
        if address := parse_camera_address(directory.as_posix()):
            raise IncreharError(
                f"{address} is a URL, which only {Command('watch')} and {Command('record')} accept. Pass a file."
            ) from None
        raise IncreharError(f"{directory} does not exist. Check the path.") from None
    except OSError as error:
        raise IncreharError(f"{directory} cannot be read: {error.strerror}. Check the path.") from error
    return sorted(entries, key=lambda entry: make_natural_sort_key(entry.name))
