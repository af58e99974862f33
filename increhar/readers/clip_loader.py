"""Convert paths, arrays and clips to validated clips, and report all problems in one error."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from increhar.errors import BadClipsError, IncreharError, Parameter
from increhar.progress import ProgressTracker, iter_without_progress
from increhar.readers.clip_windows import (
    drop_duplicate_stills,
    drop_empty_stills,
    split_into_stills,
    split_into_windows,
)
from increhar.readers.file_discovery import ClipSource, discover_data_set, discover_sources
from increhar.readers.file_formats import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from increhar.readers.format_registry import read_clip_source
from increhar.readers.formats.numpy_files import parse_clip_array
from increhar.readers.formats.stacked_arrays import move_channels_last
from increhar.readers.options import PathLike, ReadConfig, ReadOptions
from increhar.readers.stream_frames import StreamFrame
from increhar.skeleton.clip import Clip, is_hand_array_shape
from increhar.skeleton.hands import resolve_array_layout
from increhar.skeleton.input_spec import InputSpec
from increhar.skeleton.layout_catalog import LayoutLike
from increhar.skeleton.layout_conversion import convert_clip_layout

MAX_BATCH_BYTES = 32_000_000
_CLIP_OVERHEAD_BYTES = 1000  # in addition to its points

ClipLike = Clip | NDArray[Any] | PathLike
ClipInputs = ClipLike | Iterable[ClipLike]
DataSetInput = PathLike | Mapping[str, ClipInputs]
# Maps (class name, its clips, whether all of its inputs could be read) to further problems.
ClassValidator = Callable[[str, list[Clip], bool], list[str]]
_ResolvedInput = ClipSource | Clip | NDArray[Any]


@dataclass(frozen=True)
class _ClassDirectory:
    """A class directory that was discovered in a data set, as opposed to a path that the user passed."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)


class ClipLoader:
    """Reads, converts and validates clips.

    Args:
        config: How to read the inputs.
        spec: A model's input specification, to which all clips are converted.
        progress: Displays the progress of reading.
        copy: Passed to `Clip.from_array` for inputs that are arrays.

    Attributes:
        config: The `config` argument, completed with the defaults of `spec`.
    """

    def __init__(
        self,
        config: ReadConfig,
        spec: InputSpec | None = None,
        progress: ProgressTracker = iter_without_progress,
        copy: bool = True,
    ) -> None:
        self.config = config.with_input_spec(spec)
        self.progress = progress
        self._spec = spec
        self._copy_arrays = copy
        self._converted_gaps: dict[Clip, Clip] = {}

    def copy_without_progress(self) -> Self:
        """Return a copy that displays no progress, for callers that display their own."""
        loader = copy.copy(self)
        loader.progress = iter_without_progress
        return loader

    def with_multi_person(self) -> Self:
        """Return a copy that tracks up to `config.max_people` people in a video, instead of one."""
        pose_options = self.config.pose_options
        max_people = self.config.max_people if pose_options.include_body else None
        loader = copy.copy(self)
        loader.config = replace(self.config, pose_options=replace(pose_options, max_people=max_people))
        return loader

    def load_clips(self, inputs: ClipInputs, validate: bool = True, all_people: bool = False) -> list[Clip]:
        """Return the clips in `inputs`, in order. With stills there is one for every row, even a row with no person.

        Args:
            inputs: Paths, arrays or clips.
            validate: Reject clips that are too short or too empty to use.
            all_people: Read recordings: keep every person, and do not split into stills or windows.
        """
        return dict(self._iter_groups({"": inputs}, validate=validate, all_people=all_people))[""]

    def load_demonstrations(self, inputs: ClipInputs) -> list[Clip]:
        """Like `load_clips`, for the parameter `like`, which needs at least one clip."""
        if not (clips := self.load_clips(inputs)):
            raise IncreharError(f"{Parameter('like')} has no clip. Pass a clip of the movement.")
        return clips

    def iter_batches(self, inputs: ClipInputs) -> Iterator[list[Clip]]:
        """Yield the clips in `inputs` in batches of about `MAX_BATCH_BYTES`. All problems are raised at the end."""
        return (clips for _, clips in self._iter_groups({"": inputs}, batched=True))

    def iter_classes(
        self, inputs: Mapping[str, ClipInputs], validator: ClassValidator | None = None, batched: bool = False
    ) -> Iterator[tuple[str, list[Clip]]]:
        """Yield (class name, clips) once per class, or once per batch if `batched`. All problems are raised at the end.

        Stills with no person are dropped. With a `validator`, duplicate stills are dropped too.
        """
        return self._iter_groups(inputs, single_class=True, validator=validator, batched=batched)

    def group_by_class(self, data: DataSetInput) -> Mapping[str, ClipInputs]:
        """Return a data set's inputs by class name: its subdirectories, and the labelled clips of top-level files."""
        if isinstance(data, Mapping):
            return data
        directories, top_level_sources = discover_data_set(Path(data), self.config)
        classes: dict[str, list[ClipLike]] = {name: [_ClassDirectory(path)] for name, path in directories.items()}
        for source in top_level_sources:
            # Videos and pictures never have labels, so they are rejected without being read.
            is_media = source.path.suffix.casefold() in (*VIDEO_SUFFIXES, *IMAGE_SUFFIXES)
            for clip in [None] if is_media else read_clip_source(source, self.config):
                if clip and clip.frame_count == 1 and clip.label is None and not clip.usable_frame_count:
                    continue
                if clip is None or clip.label is None:
                    raise IncreharError(
                        f"{clip.source if clip else source.path} is not in a class directory, and has no label. "
                        "Put each class in its own directory, or add a column called label to a table; to teach a "
                        f"single class, pass {Parameter('name')}."
                    )
                classes.setdefault(clip.label, []).append(replace(clip, root=Path(data)))
        return classes

    def convert_clip(self, clip: Clip, validate: bool) -> Clip:
        """Apply `config` to `clip` and its gaps, and convert them to the model's layout, or else to `config.layout`."""
        spec = self._spec
        config = self.config
        layout = clip.layout or resolve_array_layout(clip.joint_count, config.layout)
        has_model_joints = (
            spec
            and layout
            and (layout.joints == spec.layout.joints or (layout.is_hands_only and spec.layout.is_hands_only))
        )
        up = clip.up or config.up or (spec.up if spec and has_model_joints else None)
        if layout is not clip.layout or up not in (None, clip.up_axis):
            clip = clip.with_layout(layout, up)
        if config.fps:
            clip = clip.with_fps(config.fps)
        if config.frame_size:
            clip = clip.to_pixels(config.frame_size)
        if target_layout := spec.layout if spec else config.layout:
            clip = convert_clip_layout(clip, target_layout, spec.dimensions if spec else None)
        if clip.gaps:
            clip = replace(clip, gaps=tuple(self._convert_gap(gap, clip.root) for gap in clip.gaps))
        if validate:
            clip.validate_content()
        return clip

    def convert_frame(self, frame: StreamFrame) -> StreamFrame:
        """Apply `convert_clip` to one frame of a stream, and validate its coordinate range."""
        if frame.clip is None:
            return frame
        clip = self.convert_clip(frame.clip, validate=False)
        clip.validate_coordinate_range()
        # The IDs of single hands are invalid once hands are joined into pairs, or pairs are split.
        is_regrouped = clip.joint_count != frame.clip.joint_count and clip.layout and clip.layout.is_hands_only
        return replace(frame, clip=clip, person_ids=None if is_regrouped else frame.person_ids)

    def _iter_groups(
        self,
        groups: Mapping[str, ClipInputs],
        *,
        single_class: bool = False,
        validator: ClassValidator | None = None,
        validate: bool = True,
        all_people: bool = False,
        batched: bool = False,
    ) -> Iterator[tuple[str, list[Clip]]]:
        """After the first problem, yield nothing more, but continue to read so that the error lists all problems."""
        config = replace(self.config, all_people=True, stills=False) if all_people else self.config
        problems: dict[str, list[str]] = {name: [] for name in groups}
        items: dict[str, list[tuple[int, _ResolvedInput]]] = {name: [] for name in groups}
        for name, inputs in groups.items():
            for index, item in enumerate(to_clip_inputs(inputs)):
                try:
                    is_path = isinstance(item, str | os.PathLike)
                    sources = _discover_sources_with_root(item, self.config, single_class) if is_path else [item]
                    items[name] += [(index, source) for source in sources]
                except IncreharError as error:
                    problems[name].append(str(error))
        progress_steps = iter(self.progress(range(sum(map(len, items.values()))), "Reading clips"))
        still_digests: set[str] = set()
        for name in groups:
            batch = list[Clip]()
            batch_bytes = 0
            for (index, item), _ in zip(items.pop(name), progress_steps, strict=False):
                if batched and batch_bytes > MAX_BATCH_BYTES:
                    if not any(problems.values()):
                        yield name, drop_empty_stills(batch) if single_class and _are_all_stills(batch) else batch
                    batch = []
                    batch_bytes = 0
                    self._converted_gaps.clear()
                try:
                    clips = self._read_input(item, f"{name} clip {index}".lstrip(), single_class, config)
                except IncreharError as error:
                    clips = []
                    problems[name].append(str(error))
                for clip in clips:
                    batch_bytes += clip.points.nbytes + _CLIP_OVERHEAD_BYTES
                    try:
                        batch += [self.convert_clip(clip, validate)] if all_people else self._to_samples(clip, validate)
                    except IncreharError as error:
                        problems[name].append(str(error))
            if single_class and _are_all_stills(batch):
                batch = drop_empty_stills(batch)
                batch = drop_duplicate_stills(batch, still_digests) if validator else batch
            problems[name] += validator(name, batch, not problems[name]) if validator else []
            if not any(problems.values()):
                yield name, batch
        next(progress_steps, None)  # closes the progress display
        if any(problems.values()):
            raise BadClipsError([*dict.fromkeys(chain.from_iterable(problems.values()))])

    def _to_samples(self, clip: Clip, validate: bool) -> list[Clip]:
        """Convert `clip`, and split it into stills or windows if `config` requests them."""
        as_stills = self.config.stills or clip.is_still
        clip = self.convert_clip(clip, validate and not as_stills)
        if as_stills:
            if validate:
                clip.validate_coordinate_range()
            return split_into_stills(clip)
        return split_into_windows(clip, self.config.window) if self.config.window else [clip]

    def _read_input(self, item: _ResolvedInput, array_name: str, single_class: bool, config: ReadConfig) -> list[Clip]:
        if isinstance(item, Clip):
            return [item]
        if not isinstance(item, ClipSource):
            if not isinstance(item, np.ndarray):
                return [Clip.from_array(item, source=array_name, check=False)]
            return [parse_clip_array(item, array_name, config.layout, config.stills, self._copy_arrays)]
        clips = [
            replace(clip, root=item.root, subject=clip.subject or item.subject)
            for clip in read_clip_source(item, config)
        ]
        if single_class and len(labels := sorted({clip.label or "" for clip in clips})) > 1:
            raise IncreharError(
                f"{item.path} holds several classes ({', '.join(labels[:5])}), but one was expected. "
                f"Pass it as {Parameter('data')}, without {Parameter('name')}."
            )
        return clips

    def _convert_gap(self, gap: Clip, root: Path | None) -> Clip:
        """Cached, because all takes of a recording share its gaps."""
        if gap not in self._converted_gaps:
            self._converted_gaps[gap] = self.convert_clip(replace(gap, root=gap.root or root), validate=False)
        return self._converted_gaps[gap]


def to_clip_inputs(inputs: ClipInputs) -> Iterable[Any]:
    """Wrap a single clip, path or array in a list. An array is several clips only if it has five axes."""
    if isinstance(inputs, Clip | str | os.PathLike):
        return [inputs]
    if isinstance(inputs, np.ndarray):
        if inputs.ndim == 4 and len(inputs) > 2 and not is_hand_array_shape(inputs.shape):
            raise IncreharError(
                f"An array shaped {inputs.shape} could be {len(inputs)} clips, or one clip of that many people. "
                "Pass list(array) for clips, or [array] for one."
            )
        return list(move_channels_last(inputs, by_default=False)) if inputs.ndim == 5 else [inputs]
    return inputs


def read_clips(paths: ClipInputs, layout: LayoutLike | None = None, **read_options: Any) -> list[Clip]:
    """Read the clips in files and directories, in order.

    Args:
        paths: A file, a directory to search recursively, or several of either.
        layout: The joint order of files that name none. All clips are converted to it.
        read_options: The other `ReadOptions`.

    Returns:
        Clips whose `points` are (people, frames, joints, coordinates).
    """
    options = ReadOptions(layout=layout, **read_options)  # type: ignore[typeddict-item]
    return ClipLoader(ReadConfig.from_options(options)).load_clips(paths)


def _discover_sources_with_root(path: PathLike, config: ReadConfig, single_class: bool) -> list[ClipSource]:
    root = path.path.parent if isinstance(path, _ClassDirectory) else Path(path)
    return [replace(source, root=root) for source in discover_sources(Path(path), config, single_class=single_class)]


def _are_all_stills(clips: list[Clip]) -> bool:
    return all(clip.is_still for clip in clips)
