"""ONNX graphs on one quiet thread."""

import os

# onnxruntime reads this once, at import, and would otherwise report usage over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


def open_graph(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4  # failures are raised as well
    options.enable_mem_pattern = False  # a plan is kept for every input length, which grows with use
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"], enable_fallback=False)
