"""One version of a model, loaded into memory. Torch is imported at the first prediction."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from increhar.errors import Command, IncreharError
from increhar.model.parameters import DetectorParameters
from increhar.model.prediction import ClassifierOutputs, Prediction, predict_clips
from increhar.model.thresholds import ClassMetadata, Threshold
from increhar.progress import NotifyCallback, ProgressTracker
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import Clip

if TYPE_CHECKING:
    from increhar.backends.torch_model import TorchPredictor
    from increhar.backends.torch_stream import TorchEventBackend
    from increhar.store.snapshot import Snapshot

type DetectorProvider = Callable[[Snapshot, ProgressTracker, NotifyCallback], DetectorParameters]


class LoadedModel:
    """A version whose hashes are verified. It never reads the registry again, so `gc` cannot affect it.

    `detector_provider` supplies the detector of a version that stores none, when events are first requested.
    """

    def __init__(self, snapshot: "Snapshot", device: str, detector_provider: DetectorProvider | None = None) -> None:
        self.snapshot = snapshot
        self.spec = snapshot.spec
        self.device = device
        self.parameters = snapshot.load_model()
        self._person_count = snapshot.state.person_count
        self.detector = snapshot.load_detector()
        self.detector_provider = detector_provider
        self.version = snapshot.version_number
        self.classes: ClassMetadata = snapshot.state
        self.event_backends: dict[bool, TorchEventBackend] = {}  # keyed by `mirror`

    def predict(
        self,
        clips: Sequence[Clip],
        top: int,
        progress: ProgressTracker,
        threshold: Threshold = None,
        mirror: bool = True,
    ) -> list[Prediction]:
        return predict_clips(self, clips, top, progress, threshold, mirror)

    def compute_outputs(self, clips: Sequence[Clip], mirror: bool = True) -> ClassifierOutputs:
        return self.predictor(self.extract_poses(clips), [clip.fps for clip in clips], mirror)

    def require_arbiter(self, task: str) -> None:
        """Raise an error that names `task` unless the model can reject a clip as unknown."""
        if self.parameters.arbiter is None:
            raise IncreharError(
                f"{task} needs a model that can say 'unknown', and this one's recipe has no arbiter. "
                f"Run {Command('rebuild', recipe='default')}."
            )

    def extract_poses(self, clips: Sequence[Clip]) -> list[Floats]:
        """Return each clip's network input. A single-person model gets the person who moves most."""
        return [clip.to_network_input(self._person_count) for clip in clips]

    @cached_property
    def predictor(self) -> "TorchPredictor":
        from increhar.backends.torch_model import TorchPredictor
        from increhar.networks.runner import NetworkRunner

        return TorchPredictor(NetworkRunner(self.spec, self.snapshot.state.recipe, self.device), self.parameters)
