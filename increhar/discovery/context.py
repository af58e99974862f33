"""What `search` and `discover` work with: the read options, the device, and a registry's model if there is one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from increhar.backends.loaded_model import LoadedModel
from increhar.config.recipe import Recipe
from increhar.errors import Command, IncreharError
from increhar.progress import ProgressTracker
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.options import ReadConfig
from increhar.skeleton.input_spec import InputSpec
from increhar.store.bundled_encoder import select_bundled_encoder

if TYPE_CHECKING:
    from increhar.discovery.descriptors import SpanDescriber


class NoEncoderError(IncreharError):
    """No bundled encoder suits a layout, and no registry supplies one."""


@dataclass(frozen=True)
class DiscoveryContext:
    config: ReadConfig
    device: str
    progress: ProgressTracker
    model: LoadedModel | None = None

    def create_loader(self, spec: InputSpec | None = None) -> ClipLoader:
        """Return a loader that converts to the model's input spec, or without a model to `spec`."""
        return ClipLoader(self.config, self.model.spec if self.model else spec, self.progress)

    def create_describer(self, spec: InputSpec) -> "SpanDescriber":
        if not (self.model or select_bundled_encoder(Recipe(), spec.layout).has_bundled_encoder):
            raise NoEncoderError(
                f"No bundled encoder suits the layout {spec.layout.name}, which lacks a shoulder, an elbow or a wrist. "
                f"Teach any two movements in that layout with {Command('init')}, and use that registry."
            )
        from increhar.discovery.descriptors import SpanDescriber

        return SpanDescriber(spec, self.model, self.device)
