"""Writing the ONNX file. One window is traced, and a `Scan` runs that over a batch of any size."""

import json
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript import optimizer

from longcast.disk.files import PathLike, check_writable, replacing
from longcast.export.graph import Graph, takes_bounds
from longcast.export.plain import Plain
from longcast.model.fitted import Fitted
from longcast.predictors.protocols import date_names

OPSET = 20
# Its optimiser takes the addition of anything under 1e-8 for that of zero, and drops the guards against 0 / 0.
EXPORTER: dict[str, Any] = {"dynamo": True, "verbose": False, "optimize": False}


def export(fitted: Fitted, path: PathLike) -> None:
    graph = Graph(fitted).eval()
    check_writable(path)
    quiet = logging.getLogger("torch.onnx")
    level = quiet.level
    try:
        quiet.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(Plain(graph), graph.example(), opset_version=OPSET, **EXPORTER)
    finally:
        quiet.setLevel(level)
    assert program
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    model.graph.CopyFrom(_over_a_batch(model.graph, graph.names))
    if takes_bounds(fitted):
        _add_bounds(model.graph)
    helper.set_model_props(model, {"longcast": json.dumps(_description(fitted))})
    with replacing(path) as draft:
        draft.write_bytes(model.SerializeToString())


def _over_a_batch(one: onnx.GraphProto, names: list[str]) -> onnx.GraphProto:
    def batched(name: str, like: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        tensor = like.type.tensor_type
        return helper.make_tensor_value_info(
            name, tensor.elem_type, ["batch", *(d.dim_value for d in tensor.shape.dim)]
        )

    for item in (one, *one.node, *one.input, *one.output, *one.value_info, *one.initializer):
        del item.metadata_props[:]  # the exporter notes the paths of this machine's source files there
    scan = helper.make_node("Scan", names, ["quantiles"], body=one, num_scan_inputs=len(names))
    return helper.make_graph(
        [scan], "longcast", list(map(batched, names, one.input)), [batched("quantiles", one.output[0])]
    )


def _add_bounds(graph: onnx.GraphProto) -> None:
    """Two more inputs, which have defaults, so that a program that does not know of them still runs."""
    graph.node[0].output[0] = "unbounded"
    graph.initializer.append(numpy_helper.from_array(np.array([-1], np.int64), "last"))
    for name, default in (("lower", -np.inf), ("upper", np.inf)):
        graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, [None] * 3))
        graph.initializer.append(numpy_helper.from_array(np.full((1, 1, 1), default), name))
        graph.node.append(helper.make_node("Unsqueeze", [name, "last"], [f"{name} by level"]))
    graph.node.append(helper.make_node("Min", ["unbounded", "upper by level"], ["capped"]))
    graph.node.append(helper.make_node("Max", ["capped", "lower by level"], ["quantiles"]))


def _description(fitted: Fitted) -> dict[str, Any]:
    """What a program needs in order to build the inputs without longcast."""
    schema = fitted.schema
    return {
        "targets": schema.layout.roles.target,
        "levels": fitted.output.levels,
        "lookback": fitted.problem.lookback,
        "known_columns": schema.known_names,
        "calendar_columns": [*schema.cycles, *schema.markers, *date_names(fitted.predictor)],
        **schema.model_dump(mode="json", include={"known", "observed", "static"}),
    }
