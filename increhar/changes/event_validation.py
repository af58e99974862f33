"""Check whether held-out clips produce events. A change's scores and its `max_drop` guard use the result."""

import numpy as np

from increhar.backends.torch_model import TorchPredictor
from increhar.backends.torch_stream import TorchEventBackend
from increhar.backends.tracks import TrackBuffer
from increhar.changes.draft import VersionDraft
from increhar.model.parameters import DetectorParameters
from increhar.networks.runner import NetworkRunner
from increhar.skeleton.person_selection import find_tracked_frames
from increhar.store.snapshot import ValidationPredictions

MISSED_EVENT_FAMILIARITY = -1.0
_MAX_CLIPS_PER_CLASS = 10
_STILL_FRAME_COUNT = 45  # a still is repeated for this many frames


def load_draft_backend(draft: VersionDraft) -> TorchEventBackend:
    """Return the event backend that the trained `draft` will have once it is committed."""
    detector = draft.load_detector()
    assert detector
    predictor = TorchPredictor(NetworkRunner(draft.spec, draft.state.recipe, draft.options.device), draft.load_model())
    return TorchEventBackend(draft.state, predictor, detector, draft.version_number)


def add_event_familiarities(
    predictions: ValidationPredictions, draft: VersionDraft, predictor: TorchPredictor, detector: DetectorParameters
) -> ValidationPredictions:
    """Return `predictions` with `event_familiarity` set for a few held-out clips per class.

    Each clip is decoded as a separate stream. The value is the highest familiarity of any event of the clip's true
    class, or `MISSED_EVENT_FAMILIARITY` if there is none.
    """
    state = draft.state
    predictions = dict(predictions)
    backend = TorchEventBackend(state, predictor, detector, draft.version_number)
    for name in state.activity_names:
        records = [record for record in draft.load_records(name) if record.digest in predictions][:_MAX_CLIPS_PER_CLASS]
        for record, clip in zip(records, draft.load_clips(records), strict=True):
            pose = clip.to_network_input(state.classes[name].people)
            pose = np.repeat(pose[:, :1], _STILL_FRAME_COUNT, 1) if clip.is_still else pose
            frames = find_tracked_frames(pose)
            track = TrackBuffer(
                tuple(range(len(pose))), frames.tolist(), list(pose.swapaxes(0, 1)[frames]), pose.shape[1]
            )
            candidates, _ = backend.create_track_decoder(track, 0, clip.fps).decode_new_frames()
            familiarities = [candidate.scores.familiarity for candidate in candidates if candidate.scores.label == name]
            predictions[record.digest] = predictions[record.digest]._replace(
                event_familiarity=max(familiarities, default=MISSED_EVENT_FAMILIARITY)
            )
    return predictions
