"""The runtimes that Ingot is measured against, each with its best settings for fp32 latency."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import onnxruntime
import openvino

from bench.measure import Call
from bench.models import Tensors


@dataclass(frozen=True)
class Peer:
    title: str
    package: str
    prepare: Callable[[Path, Tensors, int], Call]

    @property
    def version(self) -> str:
        return metadata.version(self.package)


def prepare_onnxruntime(model: Path, inputs: Tensors, threads: int) -> Call:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def prepare_openvino(model: Path, inputs: Tensors, threads: int) -> Call:
    core = openvino.Core()
    network = core.read_model(model)
    # Fixed sizes are OpenVINO's best case. ONNX Runtime gains nothing from them.
    network.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bf16 on CPUs that have it.
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Or it takes fewer threads where two CPUs share a core.
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


PEERS = {
    peer.package: peer
    for peer in (
        Peer("ONNX Runtime", "onnxruntime", prepare_onnxruntime),
        Peer("OpenVINO", "openvino", prepare_openvino),
    )
}
