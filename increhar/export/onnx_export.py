"""Write a model version as one ONNX file, for runtimes without PyTorch."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from increhar.backends.environment import preserve_environment_variable
from increhar.backends.loaded_model import LoadedModel
from increhar.backends.onnx_model import ExportMetadata
from increhar.errors import Command, IncreharError, Parameter
from increhar.model.thresholds import Threshold, resolve_class_thresholds, validate_thresholds
from increhar.progress import ProgressTracker
from increhar.streaming.model_reload import load_event_backend
from increhar_registry.atomic_files import write_atomically


@dataclass(frozen=True)
class ExportResult:
    """`shape` is the shape of the first input: `clips`, or `frames` for a stream file. `bytes` is the file size."""

    out: str
    version: int
    classes: list[str]
    shape: list[str | int]
    bytes: int


def export_onnx_file(
    loaded: LoadedModel, output_path: Path, threshold: Threshold, mirror: bool, stream: bool, progress: ProgressTracker
) -> ExportResult:
    """Validate the options, then write the file atomically.

    Args:
        loaded: The model version to export.
        output_path: An .onnx path in an existing directory.
        threshold: Overrides of the stored thresholds, built into the file.
        mirror: Whether to build in the classification of mirrored clips.
        stream: Whether to export the stream graph in addition to the clip graph.
        progress: Reports progress if the detector must be trained first.
    """
    state = loaded.snapshot.state
    spec = loaded.spec
    version = loaded.snapshot.version_number
    if output_path.suffix.casefold() != ".onnx" or not output_path.absolute().parent.is_dir() or output_path.is_dir():
        raise IncreharError(f"{output_path} is not an .onnx path in an existing directory. Change {Parameter('out')}.")
    loaded.require_arbiter("Export")
    if not state.recipe.encoder_architecture.is_exportable:
        raise IncreharError(f"A GRU encoder cannot be exported. Run {Command('rebuild', recipe='default')}.")
    if stream and (pair_classes := [name for name in state.activity_names if state.classes[name].people == 2]):
        raise IncreharError(
            f"An exported stream tracks one person, and {pair_classes[0]} was taught with two. "
            f"Omit {Parameter('stream', True)}, or keep the two-person classes in a separate registry."
        )
    overrides = validate_thresholds(threshold, state)
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise IncreharError('Export needs more packages. In the increhar directory, run: pip install ".[onnx]"')
    event_backend = load_event_backend(loaded, progress, mirror=mirror) if stream else None
    metadata = ExportMetadata(
        state.activity_names, [state.classes[name].cluster for name in state.activity_names],
        state.thresholds | overrides, mirror, version, state.person_count, state.fps,
        event_backend.fps if event_backend else None, spec,
    )  # fmt: skip
    with preserve_environment_variable("TORCHINDUCTOR_CACHE_DIR"):  # `torch.export` sets it, also on import
        from increhar.export.onnx_builder import build_onnx_model

        content, shape = build_onnx_model(loaded, event_backend, metadata, resolve_class_thresholds(overrides, state))
    write_atomically(output_path, content)
    return ExportResult(str(output_path), version, state.activity_names, shape, len(content))
