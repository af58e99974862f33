"""Map exceptions to HTTP status codes and messages."""

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from increhar import BusyError, IncreharError, RegistryError
from increhar_registry import NoSuchVersionError

HANDLED_ERRORS = (HTTPException, RequestValidationError, ValidationError, IncreharError, RegistryError, OSError)
_STATUS_BY_ERROR_TYPE = {IncreharError: 400, NoSuchVersionError: 404, BusyError: 429, RegistryError: 409}


def to_status_and_detail(error: Exception) -> tuple[int, str]:
    """Return the status code and the message for `error`. The message's references are still in Python syntax."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError | ValidationError):
        problems = [
            (".".join(map(str, problem["loc"])) or "The body", problem["msg"]) for problem in error.errors()[:5]
        ]
        return 400, " ".join(f"{location:.100}: {message}." for location, message in problems)
    status = next(
        (status for error_type, status in _STATUS_BY_ERROR_TYPE.items() if isinstance(error, error_type)), 500
    )
    return status, str(error).encode(errors="backslashreplace").decode()
