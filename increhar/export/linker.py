"""Build one ONNX graph from torch modules, which `torch.export` converts, and ONNX Script functions that call them."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
import onnxscript
import torch
from onnx import TensorProto, helper
from onnxscript import opset18
from onnxscript.values import Op, Opset
from torch import Tensor, nn

from increhar.backends.onnx_runtime import import_onnxruntime
from increhar.decoding.dialect import Dialect

_DOMAIN = Opset("increhar", 1)
_OPSET_IMPORTS = [helper.make_opsetid("", opset18.version), helper.make_opsetid(_DOMAIN.domain, _DOMAIN.version)]
_IR_VERSION = 8
_MAX_BRANCH_CONSTANT_BYTES = 4096
_MAX_STACK_SIZE = 8


class _FunctionModule(nn.Module):
    def __init__(self, function: Callable[..., Any], modules: Sequence[nn.Module]) -> None:
        super().__init__()
        self.function = function
        self.used_modules = nn.ModuleList(modules)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


class GraphLinker:
    """Collects functions by name. Functions that call each other are inlined when a graph is built.

    Attributes:
        dialect: Compiles the code of `increhar.decoding` into such functions.
    """

    def __init__(self) -> None:
        self._functions: dict[str, onnx.FunctionProto] = {}
        self._weights: list[TensorProto] = []
        define = self._define_script

        @define
        def find_indices(mask: Any) -> Any:
            return opset18.Reshape(opset18.NonZero(mask), [-1])

        @define
        def get_length(values: Any) -> Any:
            return opset18.Shape(values)[0]

        self.dialect = Dialect(opset18, define, find_indices, get_length, Op(_DOMAIN, "stack"))
        for size in range(1, _MAX_STACK_SIZE + 1):
            names = [f"value{index}" for index in range(size)]
            nodes = [
                helper.make_node("Constant", [], ["shape"], value_ints=[1]),
                *(helper.make_node("Reshape", [name, "shape"], [f"{name}_vector"]) for name in names),
                helper.make_node("Concat", [f"{name}_vector" for name in names], ["vector"], axis=0),
            ]
            self._add_function(f"stack{size}", names, ["vector"], nodes)

    def export_function(
        self,
        name: str,
        function: Callable[..., Any],
        examples: Sequence[Tensor],
        *,
        modules: Sequence[nn.Module] = (),
        dynamic_inputs: Sequence[int] = (),
    ) -> Any:
        """Export a torch `function` of `modules`, and return the operator that calls it from ONNX Script.

        Inputs have the shapes of `examples`, except for the first axis of the `dynamic_inputs`.
        """
        shapes = tuple(
            {0: torch.export.Dim.AUTO} if index in dynamic_inputs else None for index in range(len(examples))
        )
        program = torch.export.export(
            _FunctionModule(function, modules).eval(), tuple(examples), dynamic_shapes=(shapes,)
        )
        exported = torch.onnx.export(program, opset_version=opset18.version, optimize=False, verbose=False)
        assert exported
        graph = exported.model_proto.graph
        # Weights stay outside the function, so that all calls share them.
        weight_names = {weight.name: f"{name}/{weight.name}" for weight in graph.initializer}
        for weight in graph.initializer:
            weight.name = weight_names[weight.name]
        for node in _iter_nodes(graph.node):
            node.input[:] = [weight_names.get(value, value) for value in node.input]
        self._weights += graph.initializer
        inputs, outputs = ([value.name for value in values] for values in (graph.input, graph.output))
        self._add_function(name, inputs, outputs, graph.node)
        return Op(_DOMAIN, name)

    def build_model(
        self,
        calls: Sequence[tuple[Any, Sequence[str], Sequence[str]]],
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
    ) -> onnx.ModelProto:
        """Return a model of standard operators. Each of `calls` is a function, with its input and output names."""
        nodes = [helper.make_node(function.name, *names, domain=_DOMAIN.domain) for function, *names in calls]
        graph = helper.make_graph(nodes, "increhar", inputs, outputs, self._weights)
        model = helper.make_model(
            graph, functions=self._functions.values(), opset_imports=_OPSET_IMPORTS, ir_version=_IR_VERSION
        )
        graph = _fold_constants(onnx.inliner.inline_local_functions(model)).graph
        graph.initializer.extend(_extract_subgraph_weights(graph))
        _shorten_names(graph)
        del graph.output[:]
        graph.output.extend(outputs)
        return helper.make_model(
            graph, opset_imports=_OPSET_IMPORTS[:1], ir_version=_IR_VERSION, producer_name="increhar"
        )

    def _define_script(self, function: Callable[..., Any]) -> Any:
        compiled = onnxscript.script(_DOMAIN, default_opset=opset18)(function)
        proto = compiled.to_function_proto()
        for loop in (node for node in _iter_nodes(proto.node) if node.op_type == "Loop"):
            _order_loop_outputs(loop)
        self._add_function(proto.name, proto.input, proto.output, proto.node)
        return Op(_DOMAIN, proto.name)

    def _add_function(
        self, name: str, inputs: Sequence[str], outputs: Sequence[str], nodes: Sequence[onnx.NodeProto]
    ) -> None:
        for node in _iter_nodes(nodes):
            node.op_type += str(len(node.input)) * (node.op_type == "stack")
            del node.metadata_props[:]  # stack traces, which contain paths of this machine
            node.doc_string = ""
        for subgraph in _iter_subgraphs(nodes):
            del subgraph.value_info[:]  # inlining does not rename these
        self._functions[name] = helper.make_function(_DOMAIN.domain, name, inputs, outputs, nodes, _OPSET_IMPORTS)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_exported_function(name: str, inputs: Sequence[Tensor], output_widths: Sequence[int]) -> Sequence[Tensor]:
    """Within a function that is being exported, call the exported function `name`, which returns float matrices."""
    return torch.onnx.ops.symbolic_multi_out(
        f"{_DOMAIN.domain}::{name}",
        inputs,
        dtypes=[torch.float32] * len(output_widths),
        shapes=[[inputs[0].shape[0], width] for width in output_widths],
        version=_DOMAIN.version,
    )


def _iter_subgraphs(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    """Yield the body of every If and Loop node, recursively."""
    for body in (attribute.g for node in nodes for attribute in node.attribute if attribute.HasField("g")):
        yield body
        yield from _iter_subgraphs(body.node)


def _iter_nodes(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    yield from nodes
    for subgraph in _iter_subgraphs(nodes):
        yield from subgraph.node


def _order_loop_outputs(loop: onnx.NodeProto) -> None:
    """Order the outputs as the body's variables are. ONNX Script 0.7 takes the two orders from different sets."""

    def get_variable(name: str) -> str:
        return re.sub(r"_\d+$", "", name)

    outputs = {get_variable(name): name for name in loop.output}
    loop.output[:] = [outputs[get_variable(value.name)] for value in loop.attribute[0].g.input[2:]]


def _fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """Fold constants, which removes most nodes. The basic optimisation level emits only standard ONNX operators."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


def _extract_subgraph_weights(graph: onnx.GraphProto) -> list[TensorProto]:
    """Remove and return the large constants of all subgraphs. ONNX Runtime copies a subgraph once per nesting level."""
    weights = []
    for subgraph in _iter_subgraphs(graph.node):
        output_names = {output.name for output in subgraph.output}
        for index, initializer in reversed(list(enumerate(subgraph.initializer))):
            if initializer.ByteSize() > _MAX_BRANCH_CONSTANT_BYTES and initializer.name not in output_names:
                weights.append(subgraph.initializer.pop(index))
    return weights


def _shorten_names(graph: onnx.GraphProto) -> None:
    for node in _iter_nodes(graph.node):
        node.name = ""
    for body in (graph, *_iter_subgraphs(graph.node)):
        del body.value_info[:]
