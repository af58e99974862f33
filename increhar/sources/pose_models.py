"""MediaPipe's model files. Its package includes none, so each is downloaded from Google on first use."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from increhar.errors import IncreharError, Parameter
from increhar.sources.dependencies import import_video_dependency

MODEL_BASE_URL = "https://storage.googleapis.com/mediapipe-models"
_MODEL_VERSION = 1
_DOWNLOAD_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class LandmarkerModel:
    """A MediaPipe model: the layout of its output, its task, the stem of its file name, and the file's SHA-256."""

    layout_name: str
    task_name: str
    model_name: str
    sha256: str

    @property
    def download_url(self) -> str:
        task_url = f"{MODEL_BASE_URL}/{self.task_name.lower()}_landmarker"
        return f"{task_url}/{self.model_name}/float16/{_MODEL_VERSION}/{self.model_name}.task"

    @property
    def cache_path(self) -> Path:
        """The model's path in `INCREHAR_MODEL_CACHE`, or else in the user's cache directory."""
        from platformdirs import user_cache_path

        return Path(os.environ.get("INCREHAR_MODEL_CACHE") or user_cache_path("increhar"), f"{self.model_name}.task")

    def ensure_downloaded(self) -> Path:
        """Download and verify the model unless it is cached, and return `cache_path`.

        A cached file is not verified, because the user may have put another build of the model there.
        """
        if (path := self.cache_path).is_file():
            return path
        pooch = import_video_dependency("pooch", "Pose estimation")
        logging.getLogger("increhar").warning("Downloading %s, once.", self.download_url)
        pooch_logger = pooch.get_logger()
        previous_level = pooch_logger.level
        pooch_logger.setLevel(logging.WARNING)  # it would announce the download again
        try:
            downloader = pooch.HTTPDownloader(timeout=_DOWNLOAD_TIMEOUT_SECONDS, chunk_size=1 << 16)
            pooch.retrieve(self.download_url, f"sha256:{self.sha256}", path.name, path.parent, downloader=downloader)
        except (OSError, ValueError) as error:  # ValueError: the hash differs
            raise IncreharError(
                f"MediaPipe's model could not be fetched ({error}). Download {self.download_url} to {path.parent}, "
                f"or pass its path as {Parameter('pose_model')}."
            ) from error
        finally:
            pooch_logger.setLevel(previous_level)
        return path


POSE_LANDMARKER = LandmarkerModel(
    "mediapipe33", "Pose", "pose_landmarker_full", "5134a3aad27a58b93da0088d431f366da362b44e3ccfbe3462b3827a839011b1"
)
HOLISTIC_LANDMARKER = LandmarkerModel(
    "mediapipe-hands",
    "Holistic",
    "holistic_landmarker",
    "e2dab61191e2dcd0a15f943d8e3ed1dce13c82dfa597b9dd39f562975a50c3f8",
)
HAND_LANDMARKER = LandmarkerModel(
    "hands42", "Hand", "hand_landmarker", "fbc2a30080c3c557093b5ddfc334698132eb341044ccee322ccf8bcf3607cde1"
)
