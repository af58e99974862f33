"""The only import of ONNX Runtime, which disables its telemetry."""

import os
import threading
from typing import Any

from increhar.backends.environment import preserve_environment_variable
from increhar.errors import IncreharError

_TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"
_environment_lock = threading.Lock()


def import_onnxruntime() -> Any:
    """Return `onnxruntime`, with no uploader and no device ID. `os.environ` is restored afterwards.

    The library reads the variable once, on import. If the host program has imported it before, its choice holds.
    """
    with _environment_lock, preserve_environment_variable(_TELEMETRY_VARIABLE):
        os.environ[_TELEMETRY_VARIABLE] = "1"
        try:
            import onnxruntime
        except ImportError as error:
            raise IncreharError("An exported model needs ONNX Runtime. Run: pip install onnxruntime") from error
    return onnxruntime
