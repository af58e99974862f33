"""Find events with an exported stream, using only onnxruntime and numpy.

increhar export --stream --out model.onnx
python onnx_stream.py model.onnx 30 < frames.jsonl      # each line is [[x, y, z], ...]
"""

import json
import os
import sys

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the import: no usage metrics and no device ID
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
state = np.array([sys.argv[2]], np.float32)  # the initial state is [fps]

for line in sys.stdin:
    inputs = {"frames": np.array([json.loads(line)], np.float32), "state": state}
    state, *events = session.run(["next_state", "label", "start", "end", "count"], inputs)
    for label, start, end, count in zip(*events, strict=True):
        print(f"{label} x{count}: frames {start} to {end}")
