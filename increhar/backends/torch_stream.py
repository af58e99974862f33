"""Detect events with a registry version: NumPy runs `advance_stream`, and torch its networks."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from increhar.backends.torch_model import TorchPredictor
from increhar.backends.track_decoder import StreamStep, TrackDecoder
from increhar.backends.tracks import TrackBuffer
from increhar.config.detector_constants import SAMPLES_PER_SECOND
from increhar.decoding.dialect import NUMPY_DIALECT
from increhar.decoding.stream_model import StreamModel
from increhar.decoding.stream_step import OUTPUT_NAMES, define_stream_step
from increhar.model.detector_runner import DetectorRunner
from increhar.model.parameters import DetectorParameters
from increhar.model.thresholds import ClassMetadata
from increhar.model.window_matcher import WindowMatcher
from increhar.networks.clip_normalisation import ClipNormaliser
from increhar.skeleton.arrays import Floats
from increhar.store.state import ModelState


class TorchEventBackend:
    """The `EventBackend` of a registry version.

    Attributes:
        class_indices: The classifier's index of each of the detector's classes.
        mirrorable: The classifier's (classes,) mask of those that a mirror image may be assigned to.
    """

    def __init__(
        self,
        state: ModelState,
        predictor: TorchPredictor,
        detector: DetectorParameters,
        version: int,
        mirror: bool = True,
    ) -> None:
        self.classes: ClassMetadata = state
        self.detector = detector
        self.version = version
        self.fps = detector.fps
        self.has_pair_classes = state.person_count == 2
        self.class_indices = [state.class_names.index(name) for name in detector.classes]
        self.mirrorable = predictor.parameters.get_mirrorable_mask(mirror)
        self._state = state
        self._predictor = predictor
        self._get_step = cache(self._define_step)

    def get_max_clip_frames(self, fps: float) -> float:
        return max(record.frames[1] * fps / (record.fps or fps) for record in self._state.classes.values())

    def create_track_decoder(self, track: TrackBuffer, start: int, fps: float | None) -> TrackDecoder:
        return TrackDecoder(self._get_step(len(track.person_ids)), self.detector.classes, track, start, fps, self.fps)

    def build_stream_model(
        self, person_count: int, embed: Callable[[Tensor], Tensor], wrap: Callable[..., Any], classify: Any
    ) -> StreamModel:
        """Return the model for tracks of `person_count` people, with thresholds of 0.

        `embed` is that of `WindowMatcher`, and `wrap` converts a torch module to a function of the caller's dialect.
        """
        detector = self.detector
        recipe = self._state.recipe
        spec = self._predictor.network_runner.spec
        class_mask = np.array([self._state.classes[name].people == person_count for name in detector.classes], "f")
        masks = class_mask, self.mirrorable[self.class_indices]
        runner = DetectorRunner(spec, recipe, detector, *masks)
        matcher = None
        if detector.matcher:
            matcher = wrap(WindowMatcher(ClipNormaliser(spec.layout, recipe), recipe.frames, embed, detector, *masks))
        return StreamModel(
            recipe, (person_count, len(spec.layout.joints), spec.dimensions), detector.fps, detector.fps_is_known,
            detector.event_offset, np.array(detector.cyclic), np.array(detector.lasting),
            np.array(detector.take_samples), class_mask,
            0 * class_mask, runner.empty_cache, wrap(runner), matcher, classify,
        )  # fmt: skip

    def _define_step(self, person_count: int) -> StreamStep:
        model = self.build_stream_model(person_count, self._predictor.embed_clips, _wrap_module, self._classify_samples)
        advance_stream = define_stream_step(NUMPY_DIALECT, model)

        def run_step(frames: Floats, state: Floats) -> dict[str, Any]:
            with torch.inference_mode():
                return dict(zip(OUTPUT_NAMES, advance_stream(frames, state), strict=True))

        return run_step

    def _classify_samples(self, samples: Floats) -> tuple[Floats, np.float32, np.float32]:
        pose = np.where(samples[..., -1:] > 0.5, np.float32("nan"), samples[..., :-1]).swapaxes(0, 1)
        pose = pose if len(samples) > 1 else pose[:, [0, 0]]  # a still
        outputs = self._predictor.classify_poses([pose], self.fps / SAMPLES_PER_SECOND, self.mirrorable)
        probabilities = np.nan_to_num(outputs.probabilities[0, self.class_indices])
        return probabilities, np.nan_to_num(outputs.familiarity[0]), np.float32(outputs.mirrored[0])


def _wrap_module(module: torch.nn.Module) -> Callable[..., Any]:
    def run_module(*arrays: Floats) -> Any:
        outputs = module(*map(torch.from_numpy, arrays))
        return outputs.numpy() if isinstance(outputs, Tensor) else [output.numpy() for output in outputs]

    return run_module
