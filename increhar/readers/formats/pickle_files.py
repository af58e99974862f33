"""Pickles of samples and labels, or of pyskl's annotations. Nothing that a file names is imported, not even NumPy."""

import io
import pickle
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from increhar.errors import IncreharError
from increhar.readers.formats.stacked_arrays import StackedArray, find_stacked_arrays, match_label_arrays, unstack_clips
from increhar.readers.options import ReadConfig
from increhar.readers.parsing import build_clip, wrap_parse_errors
from increhar.readers.track_assignment import assign_tracks
from increhar.skeleton.clip import Clip

_LAYOUTS_BY_POSE_SHAPE = {(17, 2): "coco17", (25, 3): "kinect-v2"}
_UNPICKLING_ERRORS = (
    pickle.PickleError, EOFError, MemoryError, struct.error, ArithmeticError, RuntimeError, ValueError, TypeError,
    LookupError, AttributeError,
)  # fmt: skip


class _DtypeStub:
    """Replaces `numpy.dtype` during unpickling. Only numbers, booleans and strings are decoded."""

    def __init__(self, type_code: str, *_: object) -> None:
        self.type_code = type_code
        self.byte_order = "<"

    def __setstate__(self, state: Any) -> None:
        self.byte_order = ">" if state[1] == ">" else "<"

    def decode_array(self, content: bytes, shape: Any = (), order: Any = "C", axes: Any = None) -> Any:
        """Recent NumPy pickles a transposed array in memory order, with the permutation in `axes`."""
        if not re.fullmatch(r"[fiubSU]\d{1,3}", self.type_code):
            return None
        values = np.frombuffer(content, self.byte_order + self.type_code)
        return values.reshape(shape, order=order) if axes is None else values.reshape(shape).transpose(axes)


class _ArrayStub:
    """Replaces `numpy.ndarray` during unpickling. `__setstate__` decodes the data into `values`."""

    def __init__(self, *_: object) -> None:
        self.values: Any = None

    def __setstate__(self, state: Any) -> None:
        _, shape, dtype, is_fortran_order, content = state
        self.values = dtype.decode_array(content, shape, "F" if is_fortran_order else "C")


_GLOBAL_STUBS: dict[tuple[str, str], Callable[..., Any]] = {
    ("numpy", "_reconstruct"): _ArrayStub,
    ("numpy", "ndarray"): _ArrayStub,
    ("numpy", "dtype"): _DtypeStub,
    ("numpy", "scalar"): lambda dtype, content: dtype.decode_array(content),
    ("numpy", "_frombuffer"): lambda content, dtype, *arguments: dtype.decode_array(content, *arguments),
    ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),
    ("collections", "OrderedDict"): lambda: {},
    ("__builtin__", "bytes"): lambda: b"",
}


class _RestrictedUnpickler(pickle._Unpickler):  # the C implementation allocates any memo size that a file requests
    def find_class(self, module: str, name: str) -> Any:
        if stub := _GLOBAL_STUBS.get((module.partition(".")[0], name)):
            return lambda *arguments: stub(*arguments)  # a new function, so that a file cannot modify the stub
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def read_pickle_clips(path: Path, split: str | None, config: ReadConfig) -> list[Clip]:
    """Read one clip per sample, or per pyskl annotation of `split`. `split` may be None if there is at most one."""
    document = _load_pickle(path)
    with wrap_parse_errors("a pickle of samples and labels, or of pyskl's annotations", path):
        if isinstance(document, tuple | list) and len(document) == 2 and not isinstance(document[0], dict):
            document = dict(zip("xy", document, strict=True))
        if isinstance(document, dict) and not document.keys() & {"annotations", "keypoint"}:
            names = match_label_arrays(map(str, document))
            arrays = {name: _convert_to_array(document[name]) for name in (*names, *names.values())}
            if not (samples_and_labels := find_stacked_arrays(arrays, path, True)):
                raise ValueError(f"expected data and labels of equal length, got the keys {list(document)[:5]}")
            return unstack_clips(*samples_and_labels, path, config.layout, config.stills, "pickle")
        if isinstance(document, _ArrayStub | np.ndarray):
            raise ValueError("it holds one array; save that with numpy.save")
        entries = document.get("annotations", [document]) if isinstance(document, dict) else document
        if not entries or any("keypoint" not in entry for entry in entries):
            raise IncreharError(f"{path} lists videos, but holds no keypoints. Pass the file that has the poses.")
        splits = document.get("split", {}) if isinstance(document, dict) else {}
        if split not in splits and (split is not None or len(splits) > 1):
            choices = ", ".join(f"{path.name}#{name}" for name in splits) or "none, so omit the #"
            raise IncreharError(f"{path} may hold training and test clips. Name one of its splits: {choices}.")
        selected_names = set(splits[split]) if split else None
        named_entries = [(entry.get("frame_dir", index), entry) for index, entry in enumerate(entries)]
        return [
            _parse_annotation(entry, f"{path}#{name}", config)
            for name, entry in named_entries
            if selected_names is None or name in selected_names
        ]


def load_pickled_labels(path: Path) -> StackedArray:
    """Return the labels in `path`: a list of them, or ST-GCN's pair of sample names and labels."""
    labels = _load_pickle(path)
    with wrap_parse_errors("a pickle of labels", path):
        is_pair = isinstance(labels, tuple | list) and len(labels) == 2 and not np.isscalar(labels[1])
        return _convert_to_array(labels[1] if is_pair else labels)


def _load_pickle(path: Path) -> Any:
    content = path.read_bytes()
    try:
        return _RestrictedUnpickler(io.BytesIO(content)).load()
    except _UNPICKLING_ERRORS as error:
        cause = (
            "holds more than arrays and plain data"
            if content.endswith(pickle.STOP)
            else "is truncated, or is not a pickle"
        )
        raise IncreharError(f"{path} {cause} ({error}). Save it again.") from error


def _convert_to_array(value: Any) -> StackedArray:
    """Stack the items of `value`. Shorter ones, such as one hand among pairs or a short clip, are padded with zeros."""
    if isinstance(value, _ArrayStub):
        return np.asarray(value.values)
    items = [np.asarray(item.values if isinstance(item, _ArrayStub) else item) for item in value]
    if len(lengths := {len(item) for item in items if item.ndim}) > 1:
        if items[0].ndim == 1 and lengths - {0} not in ({42, 84}, {63, 126}, {max(lengths)}):
            raise ValueError(f"its samples have {min(lengths)} to {max(lengths)} numbers")
        items = [np.concatenate([item, np.zeros((max(lengths) - len(item), *item.shape[1:]))]) for item in items]
    return np.array(items)


def _parse_annotation(entry: dict[str, Any], source: str, config: ReadConfig) -> Clip:
    arrays = {key: value.values if isinstance(value, _ArrayStub) else value for key, value in entry.items()}
    points = np.asarray(arrays["keypoint"], np.float32)
    scores = arrays.get("keypoint_score")
    person_count, frame_count, joint_count, dimensions = points.shape
    poses = np.concatenate([points, np.ones_like(points[..., :1]) if scores is None else scores[..., None]], -1)
    detections = poses.reshape(person_count * frame_count, joint_count, -1)
    people = assign_tracks(detections, np.tile(np.arange(frame_count), person_count), frame_count, source, config)
    label = str(entry["label"]) if "label" in entry else None
    return build_clip(people, _LAYOUTS_BY_POSE_SHAPE.get((joint_count, dimensions)), "pyskl", source, label)
