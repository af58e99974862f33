"""Find the movements that recur in footage, and write a directory of clips for each."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from increhar.backends.tracks import PersonId
from increhar.discovery.context import DiscoveryContext
from increhar.discovery.grouping import group_descriptors
from increhar.errors import IncreharError, Parameter
from increhar.model.prediction import Prediction
from increhar.progress import ProgressTracker, iter_without_progress
from increhar.readers.clip_loader import ClipInputs
from increhar.readers.formats.numpy_files import write_npz
from increhar.readers.options import PathLike, ReadConfig, ReadOptions
from increhar.skeleton.clip import DEFAULT_FPS, Clip
from increhar.skeleton.input_spec import InputSpec
from increhar.streaming.footage import Footage, iter_footage
from increhar.streaming.movements import MovementFinder

MAX_MOVEMENTS = 100_000
_BATCH_MOVEMENTS = 256
_MIN_KNOWN_FAMILIARITY = 0.8  # of a movement that is left out; one that only resembles a class has less
_MIN_GROUP_FAMILIARITY = 0.7  # a group is left out too if most of its movements have this, and one label


@dataclass(frozen=True)
class DiscoveredSpan:
    """The frames `start` to `end`, exclusive, of `person` in the recording `source`.

    `group` names a subdirectory of the output directory, and `clip` is the span's file in it. `closest` is the class of
    the registry that the span most resembles, if there is a registry.
    """

    group: str
    source: str
    start: int
    end: int
    person: PersonId
    clip: str
    closest: str | None


class _Candidate(NamedTuple):
    span: DiscoveredSpan  # without a group, and with its clip in the temporary directory
    prediction: Prediction | None


def discover(
    data: ClipInputs,
    out: PathLike,
    *,
    device: str = "auto",
    progress: ProgressTracker = iter_without_progress,
    **read_options: Unpack[ReadOptions],
) -> list[DiscoveredSpan]:
    """Group the movements that recur in the recordings or clips `data`, the largest group first. It needs no registry.

    The new or empty directory `out` gets a subdirectory of clips for each group, and an `index.html` that plays them.
    The other arguments are those of `count_repeats`.
    """
    return discover_groups(DiscoveryContext(ReadConfig.from_options(read_options), device, progress), data, Path(out))


def discover_groups(context: DiscoveryContext, data: ClipInputs, output_directory: Path) -> list[DiscoveredSpan]:
    """Like `discover`. What the model of `context` knows is left out."""
    from increhar.reports.group_index import write_group_index

    parent = output_directory.absolute().parent
    if not parent.is_dir() or (
        output_directory.exists() and (output_directory.is_file() or any(output_directory.iterdir()))
    ):
        raise IncreharError(
            f"{output_directory} is not a new or empty directory in an existing one. Change {Parameter('out')}."
        )
    with tempfile.TemporaryDirectory(prefix=".increhar-", dir=parent) as temporary_directory:
        candidates, descriptors = _collect_candidates(context, data, Path(temporary_directory))
        groups = [[candidates[row] for row in rows] for rows in group_descriptors(descriptors)]
        groups = [group for group in groups if not _is_known(group)]
        spans = []
        output_directory.mkdir(exist_ok=True)
        for number, group in enumerate(groups, 1):
            (directory := output_directory / f"group-{number:02}").mkdir()
            for index, (span, _) in enumerate(group, 1):
                path = Path(span.clip).rename(directory / f"{index:03}.npz")
                spans.append(replace(span, group=directory.name, clip=str(path)))
    clips_by_group = {span.group: list[tuple[str, str]]() for span in spans}
    for span in spans:
        clips_by_group[span.group].append((span.clip, f"{Path(span.source).name}, frames {span.start} to {span.end}"))
    registry_path = context.model.snapshot.registry.path if context.model else None
    write_group_index(output_directory, clips_by_group, len(candidates), registry_path)
    return spans


def _collect_candidates(
    context: DiscoveryContext, data: ClipInputs, directory: Path
) -> tuple[list[_Candidate], np.ndarray]:
    """Write every movement to `directory`, and keep only its descriptor in memory."""
    model = context.model
    spec = model.spec if model else _infer_input_spec(context, data)
    candidates = list[_Candidate]()
    if spec is None:
        return candidates, np.empty((0, 0), np.float32)
    describer = context.create_describer(spec)
    descriptors = []
    recordings = iter_footage(data, context.create_loader(spec).with_multi_person(), "Finding movements")
    movements = chain.from_iterable(_iter_movements(footage, spec) for footage in recordings)
    for batch in batched(movements, _BATCH_MOVEMENTS, strict=False):
        if len(candidates) + len(batch) > MAX_MOVEMENTS:
            raise IncreharError(f"{Parameter('data')} has over {MAX_MOVEMENTS:,} movements. Pass a part of it.")
        clips = [clip for _, clip in batch]
        predictions = model.predict(clips, 1, iter_without_progress) if model else [None] * len(clips)
        batch_descriptors = describer.describe_poses([clip.to_network_input(1) for clip in clips])
        for (span, clip), prediction, descriptor in zip(batch, predictions, batch_descriptors, strict=True):
            if prediction and prediction.known and prediction.familiarity >= _MIN_KNOWN_FAMILIARITY:
                continue
            descriptors.append(descriptor)
            write_npz(clip, path := directory / f"{len(candidates)}.npz", durable=False)
            closest = prediction.label if prediction else None
            candidates.append(_Candidate(replace(span, clip=str(path), closest=closest), prediction))
    return candidates, np.array(descriptors)


def _infer_input_spec(context: DiscoveryContext, data: ClipInputs) -> InputSpec | None:
    """Return that of the first clip, or None if nobody is in `data`."""
    loader = context.create_loader().copy_without_progress()
    clips = (part.clip for footage in iter_footage(data, loader, "") for part in footage.parts if part.clip)
    return InputSpec.from_clips([clip]) if (clip := next(clips, None)) else None


def _iter_movements(footage: Footage, spec: InputSpec) -> Iterator[tuple[DiscoveredSpan, Clip]]:
    finder = MovementFinder()
    fps = footage.fps or DEFAULT_FPS
    for track in footage.iter_tracks():
        for movement in finder.find_new_movements(track, fps):
            if (clip := movement.to_clip(spec.layout, footage.fps, footage.source)).usable_frame_count >= 2:
                yield (
                    DiscoveredSpan("", footage.source, movement.start, movement.end, track.person_ids[0], "", None),
                    clip,
                )


def _is_known(group: Sequence[_Candidate]) -> bool:
    predictions = [prediction for _, prediction in group if prediction and prediction.known]
    labels = Counter(prediction.label for prediction in predictions if prediction.familiarity >= _MIN_GROUP_FAMILIARITY)
    return 2 * max(labels.values(), default=0) > len(group)
