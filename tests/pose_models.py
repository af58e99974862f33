"""Pose models for a machine that cannot download MediaPipe's: `python tests/pose_models.py WHEEL DIRECTORY`.

The wheel of release 0.10.14 includes its networks. This script packs them into the bundles that later releases load.
"""

import sys
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
from mediapipe.tasks.metadata import metadata_schema_py_generated as metadata_schema
from mediapipe.tasks.metadata import schema_py_generated as tflite

POSE_NETWORKS = {
    "pose_detector": "pose_detection/pose_detection",
    "pose_landmarks_detector": "pose_landmark/pose_landmark_full",
}
HAND_NETWORKS = {"hand_landmarks_detector": "hand_landmark/hand_landmark_full"}
BUNDLES = {
    "pose_landmarker_full": POSE_NETWORKS,
    "hand_landmarker": HAND_NETWORKS | {"hand_detector": "palm_detection/palm_detection_full"},
    "holistic_landmarker": POSE_NETWORKS | HAND_NETWORKS | {
        "hand_roi_refinement": "holistic_landmark/hand_recrop",
        "face_detector": "face_detection/face_detection_short_range",
        "face_landmarks_detector": "face_landmark/face_landmark",
    },
}  # fmt: skip


def serialize_flatbuffer(table, identifier):
    builder = flatbuffers.Builder()
    builder.Finish(table.Pack(builder), identifier)
    return bytes(builder.Output())


def add_normalisation_metadata(network, is_signed):
    """Return `network` with metadata that scales pixels to -1..1 if `is_signed`, and otherwise to 0..1."""
    model = tflite.ModelT.InitFromPackedBuf(network)
    if any(entry.name == b"TFLITE_METADATA" for entry in model.metadata or ()):
        return network
    scale = metadata_schema.NormalizationOptionsT(mean=[127.5 * is_signed], std=[127.5 if is_signed else 255])
    pixels = metadata_schema.TensorMetadataT(
        processUnits=[metadata_schema.ProcessUnitT(metadata_schema.ProcessUnitOptions.NormalizationOptions, scale)]
    )
    metadata = metadata_schema.ModelMetadataT(
        subgraphMetadata=[metadata_schema.SubGraphMetadataT(inputTensorMetadata=[pixels])]
    )
    model.metadata = [*(model.metadata or ()), tflite.MetadataT("TFLITE_METADATA", len(model.buffers))]
    model.buffers.append(tflite.BufferT(np.frombuffer(serialize_flatbuffer(metadata, b"M001"), np.uint8)))
    return serialize_flatbuffer(model, b"TFL3")


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1]) as wheel:
        for name, parts in BUNDLES.items():
            with zipfile.ZipFile(Path(sys.argv[2], f"{name}.task"), "w") as bundle:
                for part, path in parts.items():
                    network = wheel.read(f"mediapipe/modules/{path}.tflite")
                    bundle.writestr(
                        f"{part}.tflite",
                        add_normalisation_metadata(network, part in ("pose_detector", "face_detector")),
                    )
