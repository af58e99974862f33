"""Assemble the graphs of a model into an ONNX file, with the documented inputs, outputs and metadata."""

import base64
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper

from increhar.backends.loaded_model import LoadedModel
from increhar.backends.onnx_checksum import CHECKSUM_DESCRIPTION, append_checksum
from increhar.backends.onnx_model import CLIP_GRAPH_METADATA_KEY, ExportMetadata
from increhar.backends.torch_stream import TorchEventBackend
from increhar.decoding.stream_step import EVENT_OUTPUT_NAMES, OUTPUT_NAMES
from increhar.export.clip_graph import define_clip_graph
from increhar.export.graph_components import ExportedClassifier
from increhar.export.linker import GraphLinker
from increhar.export.stream_graph import define_stream_graph
from increhar.networks.runner import NetworkRunner

_CLIP_OUTPUT_NAMES = ("index", "confidence", "known", "familiarity", "probabilities", "mirrored")
_BOOLEAN_NAMES = ("known", "mirrored", "ended")
_FLOAT_SUFFIXES = ("confidence", "familiarity", "probabilities", "state", "clips", "fps", "frames")
type _Shapes = dict[str, list[str | int]]


def build_onnx_model(
    loaded: LoadedModel,
    event_backend: TorchEventBackend | None,
    metadata: ExportMetadata,
    thresholds: Mapping[str, float],
) -> tuple[bytes, list[str | int]]:
    """Return the serialised ONNX file and the shape of its first input.

    Args:
        loaded: The model version to export.
        event_backend: If set, the file has the stream graph and embeds the clip file in its metadata.
        metadata: Stored in the file.
        thresholds: The threshold of every class, in class order.
    """
    state = loaded.snapshot.state
    model = loaded.parameters
    spec = metadata.spec
    class_names = metadata.classes
    properties = metadata.to_metadata()
    frame_shape: list[str | int] = [len(spec.layout.joints), spec.dimensions]
    with _silence_exporter(), torch.no_grad(), torch.random.fork_rng([]):
        linker = GraphLinker()
        runner = NetworkRunner(spec, state.recipe, "cpu")
        mirrorable = model.get_mirrorable_mask(metadata.mirror)
        classifier = ExportedClassifier(linker, runner, model, state.person_count, mirrorable)
        stills = any(state.classes[name].is_still for name in class_names)
        function = define_clip_graph(
            linker, classifier, spec, model, [*thresholds.values()], state.person_count, stills
        )
        inputs: _Shapes = {"clips": ["clips", *[2] * (state.person_count - 1), "frames", *frame_shape]}
        inputs |= {"fps": ["clips"]} if model.has_speed_groups else {}
        outputs: _Shapes = {name: ["clips"] for name in _CLIP_OUTPUT_NAMES}
        outputs["probabilities"].append(len(class_names))
        calls: list[tuple[Any, Sequence[str], Sequence[str]]] = [(function, [*inputs], _CLIP_OUTPUT_NAMES)]
        proto = linker.build_model(calls, _describe_tensors(inputs), _describe_tensors(outputs))
        content = _serialize_model(proto, {"label": "index"}, class_names, properties)
        if event_backend is None:
            return content, inputs["clips"]

        preprocess, advance_stream = define_stream_graph(linker, classifier, spec, event_backend, thresholds)
        inputs = {"frames": ["frames", *frame_shape], "state": ["size"]}
        outputs = {name: ["steps"] if name.startswith("step_") else [] for name in OUTPUT_NAMES}
        outputs |= {name: ["events"] for name in EVENT_OUTPUT_NAMES}
        outputs |= {"next_state": ["next_size"], "repeats": ["repeats", 2]}
        calls = [(preprocess, ["frames"], ("poses",)), (advance_stream, ["poses", "state"], OUTPUT_NAMES)]
        proto = linker.build_model(calls, _describe_tensors(inputs), _describe_tensors(outputs))
        properties[CLIP_GRAPH_METADATA_KEY] = base64.b64encode(content).decode()
        labels = {"label": "index", "current": "current_index"}
        return _serialize_model(proto, labels, class_names, properties), inputs["frames"]


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Hide the exporter's warnings about its own internals and about optional packages."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _describe_tensors(shapes: _Shapes) -> list[onnx.ValueInfoProto]:
    def get_element_type(name: str) -> int:
        if name in _BOOLEAN_NAMES:
            return TensorProto.BOOL
        return TensorProto.FLOAT if name.endswith(_FLOAT_SUFFIXES) else TensorProto.INT64

    return [helper.make_tensor_value_info(name, get_element_type(name), shape) for name, shape in shapes.items()]


def _serialize_model(
    model: onnx.ModelProto, labels: Mapping[str, str], classes: Sequence[str], metadata: dict[str, str]
) -> bytes:
    """Add `metadata`, the output `classes`, and the `labels`: outputs with the class name for each output of indices.

    ONNX Runtime Web cannot read metadata, so the graph itself must hold the names. The index -1 gives "".
    """
    graph = model.graph
    for name, texts in (("class_names", classes), ("label_names", [*classes, ""])):
        graph.initializer.append(helper.make_tensor(name, TensorProto.STRING, [len(texts)], [*map(str.encode, texts)]))
    graph.node.append(helper.make_node("Identity", ["class_names"], ["classes"]))
    graph.output.append(helper.make_tensor_value_info("classes", TensorProto.STRING, [len(classes)]))
    for name, index_name in labels.items():
        graph.node.append(helper.make_node("Gather", ["label_names", index_name], [name]))
        output = graph.output.add()
        output.CopyFrom(next(value for value in graph.output if value.name == index_name))
        output.name = name
        output.type.tensor_type.elem_type = TensorProto.STRING
    graph.output.sort(key=lambda output: output.name != "label")
    helper.set_model_props(model, metadata)
    model.doc_string = CHECKSUM_DESCRIPTION
    return append_checksum(model.SerializeToString())
