"""The script of the worker process that runs MediaPipe. See `landmarker_process` for the client.

Each request on standard input is a pickled (method name, arguments) of `_LandmarkerService`. Each response on standard
output is a pickled (result, error message). The script does not import increhar, so that it starts quickly.
"""

import os
import pickle
import signal
import sys
from typing import Any

import numpy as np

_LANDMARK_FIELDS = (
    "pose_landmarks",
    "pose_world_landmarks",
    "hand_landmarks",
    "left_hand_landmarks",
    "right_hand_landmarks",
)


class _LandmarkerService:
    def __init__(self) -> None:
        self._tasks: list[Any] = []

    def load_library(self) -> None:
        """Import MediaPipe and load its native library, which it would otherwise load with the first model."""
        import mediapipe

        self._mediapipe = mediapipe
        mediapipe.Image(mediapipe.ImageFormat.SRGB, np.zeros((1, 1, 3), np.uint8))

    def create_task(self, task_name: str, model_path: str, stills: bool) -> int:
        """Create a landmarker, and return its index."""
        vision = self._mediapipe.tasks.vision
        options = getattr(vision, f"{task_name}LandmarkerOptions")(
            base_options=self._mediapipe.tasks.BaseOptions(model_asset_path=model_path),
            running_mode=vision.RunningMode.IMAGE if stills else vision.RunningMode.VIDEO,
            **({"num_hands": 2} if task_name == "Hand" else {}),
        )
        self._tasks.append(getattr(vision, f"{task_name}Landmarker").create_from_options(options))
        return len(self._tasks) - 1

    def detect_landmarks(self, task_index: int, pixels: Any, milliseconds: int | None) -> dict[str, Any]:
        """Return `landmarker_process.Landmarks` for the RGB array `pixels`. `milliseconds` is None for a still."""
        task = self._tasks[task_index]
        image = self._mediapipe.Image(self._mediapipe.ImageFormat.SRGB, pixels)
        result = task.detect(image) if milliseconds is None else task.detect_for_video(image, milliseconds)
        return {
            field: [
                [(point.x, point.y, point.z, point.visibility) for point in instance]
                for instance in (points if isinstance(points[0], list) else [points])  # Holistic omits this axis
            ]
            for field in _LANDMARK_FIELDS
            if (points := getattr(result, field, None))
        }

    def close_tasks(self) -> None:
        while self._tasks:
            self._tasks.pop().close()


def serve_requests() -> None:
    """Respond to requests until standard input closes, which also happens if the client is killed."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # the client handles these, and may still need results
        signal.signal(signal_number, signal.SIG_IGN)
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # native code must not print into the responses
    service = _LandmarkerService()
    while True:
        method_name, arguments = pickle.load(sys.stdin.buffer)
        response: tuple[object, str | None]
        try:
            response = getattr(service, method_name)(*arguments), None
        except Exception as error:
            response = None, str(error) or repr(error)
        pickle.dump(response, responses)
        responses.flush()


if __name__ == "__main__":
    try:
        serve_requests()
    finally:
        os._exit(0)  # skip MediaPipe's destructors, which can block
