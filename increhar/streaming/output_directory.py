"""Create the directory that a stream saves to, before the stream starts."""

from pathlib import Path

from increhar.errors import IncreharError, Parameter


def create_output_directory(path: Path, parameter_name: str) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise IncreharError(
            f"{path} cannot be created: {error.strerror}. Change {Parameter(parameter_name)}."
        ) from error
