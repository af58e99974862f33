"""Import the libraries of the `video` extra, and explain what is missing."""

import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from increhar.errors import IncreharError

_MISSING_SYSTEM_LIBRARY_PATTERN = re.compile(r"(lib[\w.+-]+): cannot open shared object file")


def import_video_dependency(module_name: str, source_name: Path | str) -> Any:
    """Return the module `module_name`. The file or camera `source_name` appears in the error."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise build_dependency_error(source_name, str(error)) from error


def require_mediapipe(source_name: Path | str) -> None:
    """Raise an error that names `source_name` unless MediaPipe is installed. This does not import it."""
    if not find_spec("mediapipe"):
        raise build_dependency_error(source_name, "No module named 'mediapipe'")


def build_dependency_error(source_name: Path | str, reason: str) -> IncreharError:
    """Return the error for a library that failed to load with the message `reason`."""
    if library_match := _MISSING_SYSTEM_LIBRARY_PATTERN.search(reason):
        return IncreharError(
            f"{source_name} needs the system library {library_match[1]}, which is not installed. "
            "On Debian or Ubuntu, run: apt-get install libegl1 libgles2 libgl1 libglib2.0-0"
        )
    return IncreharError(
        f"{source_name} needs MediaPipe, OpenCV and PyAV ({reason}). "
        'In the increhar directory, run: pip install ".[video]"'
    )
