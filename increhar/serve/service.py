"""The state that all requests share: the latest model and the concurrency limiters."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fastapi import HTTPException

from increhar import IncreharError, Recipe, Recognizer, RegistryError
from increhar.errors import Command
from increhar.serve import limits
from increhar.serve.limits import ConcurrencyLimiter
from increhar.serve.schema import Step
from increhar_registry import Registry

NO_MODEL_MESSAGE = f"There is no model yet. Create one on the page, or with {Command('add_class')}."


@dataclass(frozen=True)
class ServerSettings:
    """The paths are absolute, because each worker changes to a temporary directory."""

    registry_path: Path
    device: str
    recipe: Recipe | None
    pose_model: Path | None


class ModelService:
    """`load_error` is why the latest version cannot be used. `change_progress` is None unless a change is running."""

    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self._registry = Registry(settings.registry_path)
        self.load_error: str | None = None
        self.change_progress: Step | None = None
        self.change_limiter = ConcurrencyLimiter(1, "change")
        self.worker_limiter = ConcurrencyLimiter(limits.MAX_WORKERS, "uploads and exports")
        self.stream_limiter = ConcurrencyLimiter(limits.MAX_STREAMS, "streams")
        self.image_stream_limiter = ConcurrencyLimiter(limits.MAX_IMAGE_STREAMS, "image streams")
        self.inference_lock = asyncio.Lock()
        self._model: Recognizer | None = None
        self._loaded_version_key: tuple[int, int] | None = None
        if model := self.load_latest_model():
            with suppress(IncreharError):  # some recipes have no event detector
                model.stream()  # builds the networks, so that no client waits for that

    def load_latest_model(self) -> Recognizer | None:
        """Return the latest version from any writer, or the one already loaded if the latest is damaged."""
        if not (version_numbers := self._registry.list_version_numbers()):
            self._model = None
            self._loaded_version_key = None
            self.load_error = None
            return None
        # A recreated registry reuses version numbers, so the key includes the modification time.
        version_key = version_numbers[-1], self._registry.get_version_path(version_numbers[-1]).stat().st_mtime_ns
        if version_key != self._loaded_version_key:
            self._loaded_version_key = version_key
            self.load_error = None
            try:
                self._model = Recognizer.open(self.settings.registry_path, device=self.settings.device)
            except (RegistryError, IncreharError) as error:
                self.load_error = str(error)
        return self._model

    def require_model(self) -> Recognizer:
        """Return the latest model, or raise `HTTPException` 409 if there is none."""
        if model := self.load_latest_model():
            return model
        raise HTTPException(409, self.load_error or NO_MODEL_MESSAGE)
