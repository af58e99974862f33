"""Data sets in the two arrays of scikit-learn and Keras: the samples stacked in `X`, and their labels in `y`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from increhar.errors import IncreharError, Parameter
from increhar.readers.formats.numpy_files import parse_clip_array
from increhar.readers.tables.columns import LAYOUT_NAME_BY_JOINT_COUNT
from increhar.skeleton.clip import MAX_FRAMES, Clip, is_hand_array_shape
from increhar.skeleton.hands import HAND_JOINT_COUNT
from increhar.skeleton.layout import Layout
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS

_SAMPLES_PATTERN = re.compile(r"(?i)(?<![a-z])(x|data|features?|landmarks|keypoints|sequences|samples|joint)(?![a-z])")
_LABELS_PATTERN = re.compile(r"(?i)(?<![a-z])(y|labels?|targets?)(?![a-z])")

_MIN_SIMILARITY_MARGIN = 0.25

StackedArray = NDArray[Any]


def match_label_arrays(names: Iterable[str]) -> dict[str, str]:
    """Map each sample array in `names` to its label array, such as `X_train` to `y_train`."""
    names = list(names)
    label_names = {
        _get_split_key(name): name for name in sorted(names, key=_is_named_y) if _LABELS_PATTERN.search(name)
    }
    sample_names = [name for name in names if _SAMPLES_PATTERN.search(name) and not _LABELS_PATTERN.search(name)]
    return {name: label_names[_get_split_key(name)] for name in sample_names if _get_split_key(name) in label_names}


def is_sample_array_name(name: str) -> bool:
    """Return whether the file `name` suggests a sample array, such as `X_train.npy`."""
    return name.casefold().endswith(".npy") and bool(_SAMPLES_PATTERN.search(name))


def is_stacked_array(array: StackedArray, path: Path) -> bool:
    """Return whether the unlabelled `array` from `path` holds several clips.

    Raises:
        IncreharError: It could equally be one clip of several people.
    """
    may_be_people = array.ndim == 4 and len(array) > 2 and not is_hand_array_shape(array.shape)
    if may_be_people and (array.shape[2] == HAND_JOINT_COUNT or re.match(r"(?i)x(?![a-z\d])", path.stem)):
        raise IncreharError(
            f"{path} has shape {array.shape}: either {len(array)} clips or one clip of {len(array)} people. For clips, "
            f"save their labels as y.npy in the same directory, or pass {Parameter('format', 'stacked-npy')}; for "
            f"people, pass {Parameter('format', 'npy')}."
        )
    return array.ndim == 5 or (array.ndim == 3 and array.shape[2] >= 2 * HAND_JOINT_COUNT and array.shape[1] > 4)


def move_channels_last(samples: StackedArray, by_default: bool = True) -> StackedArray:
    """Convert ST-GCN's (samples, coordinates, frames, joints[, people]) to the axis order of clips.

    Other arrays are unchanged. If the shape fits both orders, the people axis is the one along which poses resemble
    each other. `by_default` decides for three coordinates if the values do not.
    """
    if samples.ndim == 4 and samples.shape[1] in (2, 3) and samples.shape[3] > 4:
        samples = samples[..., None]
    if samples.ndim != 5 or samples.shape[1] not in (2, 3) or samples.shape[3] <= 4 or samples.shape[4] > 2:
        return samples
    if samples.shape[4] == 2 and samples.size and samples.dtype.kind in "fiu":
        poses = np.nan_to_num(samples[:8, :, :: samples.shape[2] // 8 + 1].astype(np.float64))
        margin = _compute_pose_similarity(poses.swapaxes(1, 4)) - _compute_pose_similarity(poses)
        if margin < (-_MIN_SIMILARITY_MARGIN if by_default and samples.shape[1] == 3 else _MIN_SIMILARITY_MARGIN):
            return samples
    return samples.swapaxes(1, 4)


def find_stacked_arrays(
    arrays: dict[str, StackedArray], path: Path, stills: bool
) -> tuple[StackedArray, StackedArray] | None:
    """Return the samples and the labels among the `arrays` of the .npz file at `path`, or None.

    Unless `stills`, a single clip with one label per frame is not a stack.
    """
    splits = {
        name: (arrays[name], arrays[label_name])
        for name, label_name in match_label_arrays(arrays).items()
        if arrays[label_name].shape[:1] == arrays[name].shape[:1] and (stills or not _is_single_clip(arrays[name]))
    }
    if len(splits) > 1:
        raise IncreharError(f"{path} contains several splits, {' and '.join(splits)}. Save each as a separate file.")
    return next(iter(splits.values()), None)


def unstack_clips(
    samples: StackedArray,
    labels: StackedArray | None,
    path: Path,
    expected_layout: Layout | None,
    stills: bool,
    format: str,
) -> list[Clip]:
    """Return one clip per sample.

    Args:
        samples: Clips or single poses, stacked along axis 0.
        labels: Class names or IDs as (samples,) or (samples, 1), or one-hot as (samples, classes).
        path: The file that `samples` came from.
        expected_layout: The layout of the user or the model, if any.
        stills: Whether samples may be single poses.
        format: The format name to tag the clips with.
    """
    if not 0 < (sample_count := len(samples) if samples.ndim > 1 else 0) <= MAX_FRAMES:
        raise IncreharError(
            f"{path} has shape {samples.shape}. Stack 1 to {MAX_FRAMES:,} samples along its first axis."
        )
    class_names = [None] * sample_count if labels is None else _decode_labels(labels, sample_count, path)
    samples = move_channels_last(samples)
    if samples.ndim > 2 and samples.shape[-1] == 1:  # the channel axis of a convolution's input
        samples = samples[..., 0]
    if samples.ndim == 2 or _is_single_clip(samples):
        if not stills:
            raise IncreharError(
                f"{path} contains one pose for each of its {sample_count:,} samples. Pass {Parameter('stills', True)}."
            )
        all_stills = _infer_layout(parse_clip_array(samples, str(path), expected_layout, stills), expected_layout)
        clips = [all_stills.slice_frames(index, index + 1, f"{path}#{index}") for index in range(sample_count)]
    else:
        clips = [
            _infer_layout(parse_clip_array(sample, f"{path}#{index}", expected_layout, stills), expected_layout)
            for index, sample in enumerate(samples)
        ]
    return [replace(clip, label=name, format=format) for clip, name in zip(clips, class_names, strict=True)]


def _compute_pose_similarity(samples: StackedArray) -> float:
    """Return the mean correlation over joints between the first two people. An absent second person counts as 1."""
    first, second = (samples - samples.mean(3, keepdims=True)).swapaxes(0, 1)[:2]
    norms = np.linalg.norm(first, axis=2) * np.linalg.norm(second, axis=2)
    return float(np.divide(abs((first * second).sum(2)), norms, out=np.ones_like(norms), where=norms > 0).mean())


def _get_split_key(name: str) -> tuple[str, ...]:
    """Return the words of `name` other than those for samples or labels: ("train",) for `X_train.npy`."""
    return tuple(re.findall(r"[^\W_]+", _SAMPLES_PATTERN.sub("", _LABELS_PATTERN.sub("", Path(name).stem)).casefold()))


def _is_named_y(name: str) -> bool:
    """`y` takes precedence over `labels`, which then holds the class names."""
    return "y" in map(str.casefold, _LABELS_PATTERN.findall(name))


def _is_single_clip(array: StackedArray) -> bool:
    return (array.ndim == 3 and array.shape[2] <= 4) or is_hand_array_shape(array.shape)


def _infer_layout(clip: Clip, expected_layout: Layout | None) -> Clip:
    """Return `clip` with the layout that its joint count implies, unless it has one or `expected_layout` fits."""
    if (
        clip.layout
        or clip.joint_count not in LAYOUT_NAME_BY_JOINT_COUNT
        or (expected_layout and len(expected_layout.joints) == clip.joint_count)
    ):
        return clip
    return clip.with_layout(BUILTIN_LAYOUTS[LAYOUT_NAME_BY_JOINT_COUNT[clip.joint_count]], None)


def _decode_labels(labels: StackedArray, sample_count: int, path: Path) -> list[Any]:
    if labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "biuf" and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)  # one-hot
    if labels.shape not in ((sample_count,), (sample_count, 1)) or labels.dtype.kind not in "biufSU":
        raise IncreharError(
            f"{path} contains {sample_count:,} samples, and its labels have shape {labels.shape}. "
            "Save one label per sample."
        )
    if labels.dtype.kind == "f":
        return [f"{label:.15g}" for label in labels.ravel().tolist()]
    return [
        label.decode(errors="replace") if isinstance(label, bytes) else str(label) for label in labels.ravel().tolist()
    ]
