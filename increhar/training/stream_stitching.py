"""Synthesise a stream from trimmed takes in random order, separated by pauses that contain unlabelled movement."""

from collections.abc import Collection, Mapping, Sequence
from random import Random

import numpy as np

from increhar.config.detector_constants import STAGE_COUNT
from increhar.skeleton.arrays import Floats, Indices

# What follows a take.
_REPEAT_PROBABILITY = 0.15  # another take of the same class
_NO_PAUSE_PROBABILITY = 0.25  # the next take, immediately
# What a pause contains.
_IDLE_PROBABILITY = 0.6  # the last pose, repeated
_GAP_PROBABILITY = 0.6  # part of a recorded gap
_FRAGMENT_PROBABILITY = 0.7  # a fragment of a take
_LOW_AMPLITUDE_PROBABILITY = 0.5  # a take at low amplitude
_DRIFT_PROBABILITY = 0.8  # an interpolation through a few poses from takes

_MAX_STREAM_SAMPLES = 80_000
_HOLD_SAMPLE_RANGE = (14, 60)  # the duration of a state
_MAX_SWAY = 0.3  # fraction of the distance to another still of the same class
# A standard deviation, in body sizes. Without jitter, the detector would recognise only perfectly static poses.
_MAX_JITTER = 0.025


def compute_stage_targets(label: int, sample_count: int, is_lasting: bool) -> Indices:
    """Return the targets, (sample_count,), of a take of class `label`: `STAGE_COUNT` stages of equal length.

    A lasting class stays in its first stage. Target 0 is reserved for no activity.
    """
    return 1 + STAGE_COUNT * label + np.arange(sample_count) * STAGE_COUNT * (not is_lasting) // max(sample_count, 1)


class StreamStitcher:
    """Builds one stream. Lengths are in samples.

    All poses are (samples, people, joints, coordinates + absence), at one scale and orientation.

    Args:
        random: The source of all randomness.
        lasting_labels: The classes that are states, including those whose takes are single poses.
    """

    def __init__(self, random: Random, lasting_labels: Collection[int]) -> None:
        self._random = random
        self._lasting_labels = lasting_labels
        self._ends_with_state = False
        self._poses: list[Floats] = []
        self._targets: list[Indices] = []

    def stitch_takes(
        self,
        takes: Mapping[int, Sequence[Floats]],
        class_weights: Mapping[int, float],
        gaps: Sequence[Floats],
        take_count: int,
    ) -> tuple[Floats, Indices, list[int]]:
        """Sample takes and join them, stopping early once the stream exceeds `_MAX_STREAM_SAMPLES`.

        Args:
            takes: The poses of each take, by class index.
            class_weights: The relative frequency of each class index.
            gaps: Recorded poses without an activity.
            take_count: The number of takes to sample, not counting repetitions.

        Returns:
            The poses; their targets, (samples,); and the index of each take's last sample.
        """
        random = self._random
        labels = list(takes)
        cumulative_weights = np.cumsum([class_weights[label] for label in labels])
        label_indices = np.searchsorted(
            cumulative_weights, (np.arange(take_count) + 0.5) * cumulative_weights[-1] / take_count
        ).tolist()
        random.shuffle(label_indices)
        take_indices = []
        for label in map(labels.__getitem__, label_indices):
            if sum(map(len, self._targets)) > _MAX_STREAM_SAMPLES:
                break
            is_lasting = label in self._lasting_labels
            for _ in range(1 + (not is_lasting and random.random() < _REPEAT_PROBABILITY)):
                has_pause = bool(self._poses) and random.random() > _NO_PAUSE_PROBABILITY
                if has_pause:
                    self._append_pause(takes, gaps)
                if is_lasting:
                    take = self._simulate_state(takes[label])
                    transition_length = random.randrange(3, 12)
                else:
                    take = self._scale_amplitude(self._sample_segment(takes[label]), random.uniform(0.75, 1.25))
                    transition_length = random.randrange(4, 16) if has_pause else 0
                self._append_poses(take, compute_stage_targets(label, len(take), is_lasting), transition_length)
                self._ends_with_state = is_lasting
                take_indices.append(len(self._poses) - 1)
        take_ends = np.cumsum(list(map(len, self._targets)))[take_indices] - 1
        return np.concatenate(self._poses), np.concatenate(self._targets), take_ends.tolist()

    def _append_pause(self, takes: Mapping[int, Sequence[Floats]], gaps: Sequence[Floats]) -> None:
        """Append samples without an activity. A state appears only briefly, as any longer part of it is its class."""
        random = self._random
        movements = [label for label, class_takes in takes.items() if len(class_takes[0]) > 1]

        def sample_take() -> Floats:
            return self._sample_segment(takes[random.choice(movements)])

        if not self._ends_with_state and random.random() < _IDLE_PROBABILITY:
            self._append_poses(np.repeat(self._poses[-1][-1:], random.randrange(1, 15), 0), None, 0)
        if gaps and random.random() < _GAP_PROBABILITY:
            self._append_poses(
                self._crop_randomly(self._sample_segment(gaps), random.randrange(8, 50)), None, random.randrange(4, 12)
            )
        if not movements:
            return
        if random.random() < _FRAGMENT_PROBABILITY:
            take = self._sample_segment(takes[label := random.choice(movements)])
            length = min(len(take), 2 * _HOLD_SAMPLE_RANGE[0]) if label in self._lasting_labels else len(take)
            fragment = self._crop_randomly(take, max(2, int(length * random.uniform(0.15, 0.4))))
            self._append_poses(fragment[:: random.choice([1, -1])], None, random.randrange(4, 12))
        if (
            random.random() < _LOW_AMPLITUDE_PROBABILITY
            and (label := random.choice(movements)) not in self._lasting_labels
        ):
            take = self._scale_amplitude(self._sample_segment(takes[label]), random.uniform(0, 0.35))
            self._append_poses(take, None, random.randrange(4, 12))
        for _ in range(random.randrange(1, 4) * (random.random() < _DRIFT_PROBABILITY)):
            self._append_poses(self._crop_randomly(sample_take(), 1), None, random.randrange(5, 20))

    def _simulate_state(self, takes: Sequence[Floats]) -> Floats:
        """Continue one of `takes` for a random time: forwards, and then backwards and forwards again if it is short."""
        take = self._sample_segment(takes)
        length = self._random.randrange(*_HOLD_SAMPLE_RANGE)
        if len(take) == 1:
            return self._simulate_held_pose(take, self._sample_segment(takes)[:1], length)
        take = self._crop_randomly(take, 2 * length)
        return np.pad(take, [(0, max(length - len(take), 0)), *[(0, 0)] * 3], "reflect")

    def _simulate_held_pose(self, pose: Floats, other_pose: Floats, length: int) -> Floats:
        """Repeat the still `pose`, with jitter and a slow sway towards `other_pose`."""
        fractions = np.linspace(0, self._random.uniform(0, _MAX_SWAY), length, dtype=np.float32)
        poses = np.repeat(pose, len(fractions), 0)
        displacement = (other_pose - pose)[..., :-1]
        poses[..., :-1] += fractions[:, None, None, None] * (displacement - displacement.mean(2, keepdims=True))
        jitter = np.random.default_rng(self._random.getrandbits(64)).standard_normal(poses[..., :-1].shape)
        poses[..., :-1] += self._random.uniform(0, _MAX_JITTER) * jitter
        return poses

    def _sample_segment(self, segments: Sequence[Floats]) -> Floats:
        return self._random.choice(segments).copy()

    def _crop_randomly(self, poses: Floats, length: int) -> Floats:
        start = self._random.randrange(max(len(poses) - length, 0) + 1)
        return poses[start : start + length]

    @staticmethod
    def _scale_amplitude(poses: Floats, amplitude: float) -> Floats:
        """Scale the displacement from the first pose by `amplitude`, in place."""
        poses[..., :-1] += np.float32(amplitude - 1) * (poses - poses[:1])[..., :-1]
        return poses

    def _append_poses(self, poses: Floats, targets: Indices | None, transition_length: int) -> None:
        """Append `poses`, translated to continue from the last pose. `targets` of None mean no activity.

        The transition takes `transition_length` extra samples or, if that is 0, blends into the first of `poses`.
        """
        last_pose = self._poses[-1][-1] if self._poses else 0 * poses[0]
        poses[..., :-1] += last_pose[0, :, :-1].mean(0) - poses[0, 0, :, :-1].mean(0)
        if transition_length:
            fractions = (1 - np.cos(np.linspace(0, np.pi, transition_length, dtype=np.float32)))[
                :, None, None, None
            ] / 2
            self._poses.append(last_pose + fractions * (poses[0] - last_pose))
            self._targets.append(np.zeros(transition_length, np.int64))
        elif self._poses:
            blend_weights = np.linspace(1, 0, min(len(poses), 6) + 1, dtype=np.float32)[1:, None, None, None]
            poses[: len(blend_weights), ..., :-1] += (blend_weights * (last_pose - poses[0]))[..., :-1]
        self._poses.append(poses)
        self._targets.append(np.zeros(len(poses), np.int64) if targets is None else targets)
