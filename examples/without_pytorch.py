"""Recognise clips with an exported model, using only onnxruntime and numpy.

increhar export --out model.onnx
python without_pytorch.py model.onnx wave.npy other.npz
"""

import os
import sys

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the import: no usage metrics and no device ID
import onnxruntime

model_path, *paths = sys.argv[1:]
session = onnxruntime.InferenceSession(model_path)
# Each is (frames, joints, coordinates), in the model's layout. `record` and `prepare` write such an .npz.
clips = [np.load(path)["points"][0] if path.endswith(".npz") else np.load(path) for path in paths]

# Frames of zeros are missing frames, so they can pad the shorter clips of a batch.
batch = np.zeros((len(clips), max(map(len, clips)), *clips[0].shape[1:]), np.float32)
for row, clip in zip(batch, clips, strict=True):
    row[: len(clip)] = clip
if len(session.get_inputs()[0].shape) == 5:  # a two-person model: mark the second person as missing
    batch = np.stack([batch, np.zeros_like(batch)], 1)

inputs = {"clips": batch}
if len(session.get_inputs()) == 2:  # some classes differ only in speed; an fps of 0 means the training clips' rate
    inputs["fps"] = np.zeros(len(clips), np.float32)

outputs = session.run(["label", "confidence", "known"], inputs)
for path, label, confidence, known in zip(paths, *outputs, strict=True):
    print(path, f"{label} ({confidence:.0%})" if known else f"unknown (closest: {label})")
