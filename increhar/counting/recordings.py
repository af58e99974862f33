"""Count the repeats in recordings."""

from dataclasses import dataclass
from typing import Unpack

from increhar.counting.counter import CountedRepeat, RepeatCounter
from increhar.counting.exercise import Exercise
from increhar.progress import ProgressTracker, iter_without_progress
from increhar.readers.clip_loader import ClipInputs, ClipLoader
from increhar.readers.labelled_data import iter_recordings
from increhar.readers.options import ReadConfig, ReadOptions
from increhar.skeleton.clip import DEFAULT_FPS

_CHUNK_FRAMES = 4096


@dataclass(frozen=True)
class RepeatCount:
    """The repeats in the recording `source`."""

    source: str
    count: int
    repeats: tuple[CountedRepeat, ...]


def count_repeats(
    recordings: ClipInputs,
    like: ClipInputs,
    *,
    progress: ProgressTracker = iter_without_progress,
    **read_options: Unpack[ReadOptions],
) -> list[RepeatCount]:
    """Count the repeats of the exercise that `like` demonstrates, in each of `recordings`. It needs no registry.

    Args:
        recordings: As `Recognizer.segment` takes them. Of several people, the one who moves most is counted.
        like: One clip or several, each of one repeat or more.
        progress: Wraps each long loop, to display its progress.
        read_options: Metadata that the files lack; see `ReadOptions`.
    """
    config = ReadConfig.from_options(read_options)
    return count_exercise(Exercise(ClipLoader(config).load_demonstrations(like)), recordings, config, progress)


def count_exercise(
    exercise: Exercise, recordings: ClipInputs, config: ReadConfig, progress: ProgressTracker
) -> list[RepeatCount]:
    counts = []
    for recording in iter_recordings(recordings, ClipLoader(config, exercise.spec, progress)):
        counter = RepeatCounter(exercise, recording.fps or DEFAULT_FPS)
        repeats = []
        if recording.usable_frame_count >= 2:
            points = recording.to_network_input(1, trim=False)[0]
            for start in progress(range(0, len(points), _CHUNK_FRAMES), "Counting"):
                end = start + _CHUNK_FRAMES
                repeats += counter.add_frames(start, points[start:end], is_ending=end >= len(points))
        counts.append(RepeatCount(recording.source, len(repeats), tuple(repeats)))
    return counts
