"""Large data sets of generated clips, for measuring time and memory. They are unsuitable for measuring accuracy."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from increhar import read_clips
from increhar.skeleton.arrays import Floats
from increhar.skeleton.figure import ACTIVITIES, generate

LAYOUT = "kinect-v2"
_TAKES_PER_ACTIVITY = 40


def generate_clips(class_index: int, clip_count: int, person_count: int, seed: int = 0) -> Iterator[Floats]:
    """Yield (people, frames, 25, 3) arrays of about 90 frames.

    `class_index` selects a sequence of three of the figure's activities, which every person performs.
    """
    rng = np.random.default_rng([class_index, seed])
    takes = _generate_takes()
    activity_indices = np.unravel_index(class_index * 47 % len(takes) ** 3, [len(takes)] * 3)
    for _ in range(clip_count):
        tracks = []
        frame_count = rng.integers(70, 110)
        for person in range(person_count):
            selected_takes = [takes[index][rng.integers(_TAKES_PER_ACTIVITY)] for index in activity_indices]
            track = np.concatenate([take - take[0, 0] for take in selected_takes])
            frame_indices = np.linspace(0, len(track) - 1, frame_count).astype(int)
            tracks.append(track[frame_indices] + np.array([person, 0, 3], np.float32))
        points = np.stack(tracks)
        yield points + 0.005 * rng.standard_normal(points.shape, np.float32)


def write_class(directory: Path, class_index: int, clip_count: int, person_count: int, seed: int = 0) -> Path:
    """Create `directory` with one `.npy` file per generated clip, and return it."""
    directory.mkdir(parents=True)
    for index, points in enumerate(generate_clips(class_index, clip_count, person_count, seed)):
        np.save(directory / f"{index}.npy", points)
    return directory


@cache
def _generate_takes() -> list[list[Floats]]:
    return [[clip.points[0] for clip in read_clips(generate(name, _TAKES_PER_ACTIVITY), LAYOUT)] for name in ACTIVITIES]
