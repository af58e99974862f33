"""A scikit-learn estimator backed by a temporary registry."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from increhar.changes.creation import resolve_recipe_and_encoder
from increhar.config.recipe import RecipeLike
from increhar.errors import IncreharError
from increhar.readers.clip_loader import ClipLike, ClipLoader
from increhar.readers.options import PathLike, ReadConfig, ReadOptions
from increhar.recognizer import Recognizer
from increhar.skeleton.clip import Clip
from increhar.skeleton.input_spec import InputSpec
from increhar.skeleton.layout_catalog import LayoutLike


class InvalidLabelsError(IncreharError, ValueError):
    """`y` or `classes` is invalid. It is a ValueError, as scikit-learn's callers expect."""


class IncreharClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of skeleton clips.

    `X` is a sequence of clips of any length, each an array, a `Clip` or a path. `y` are labels of any type. The
    parameters are those of `Recognizer.create`, with `random_state` as the source of its seed. A clip that is repeated
    under one label is taught once. A fitted estimator has `classes_`, and `recognizer_` for the full API. Its registry
    is in a temporary directory, which `save` and pickling copy.
    """

    def __init__(
        self,
        layout: LayoutLike | None = None,
        *,
        up: str | None = None,
        fps: float | None = None,
        clusters: int | None = None,
        recipe: RecipeLike | None = None,
        encoder: PathLike | None = None,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.layout = layout
        self.up = up
        self.fps = fps
        self.clusters = clusters
        self.recipe = recipe
        self.encoder = encoder
        self.device = device
        self.random_state = random_state

    def fit(self, X: Iterable[ClipLike], y: ArrayLike) -> Self:
        """Train a new model on the clips `X` with the labels `y`."""
        samples, labels = _validate_samples(X, y)
        self._create_model(samples, labels)
        self.classes_ = np.unique(labels)
        self._has_declared_classes = False
        return self

    def partial_fit(self, X: Iterable[ClipLike], y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Add new classes, and clips to existing ones. Clips that were taught already are skipped.

        `classes` declares every label of this and later calls, and fixes `classes_`. Without it, `classes_` grows.
        """
        samples, labels = _validate_samples(X, y)
        is_fitted = hasattr(self, "classes_")
        declared = None if classes is None else np.unique(classes)
        if is_fitted and self._has_declared_classes:
            if declared is not None and not np.array_equal(declared, self.classes_):
                raise InvalidLabelsError(
                    f"classes is {declared.tolist()}, and was {self.classes_.tolist()} in an earlier "
                    "call. Pass the same classes, or omit them."
                )
            declared = self.classes_
        all_labels = np.union1d(self.classes_, labels) if is_fitted else np.unique(labels)
        if declared is not None and (undeclared := set(all_labels.tolist()) - set(declared.tolist())):
            raise InvalidLabelsError(
                f"The labels {sorted(undeclared)} are not in classes, {declared.tolist()}. "
                "Declare every label in the first call, or never pass it."
            )
        if is_fitted:
            self._update_model(samples, labels)
        else:
            self._create_model(samples, labels)
        self.classes_ = all_labels if declared is None else declared
        self._has_declared_classes = declared is not None
        return self

    def predict_proba(self, X: Iterable[ClipLike]) -> NDArray[np.float64]:
        """Return probabilities shaped (clips, classes), in the order of `classes_`. An untaught class has 0."""
        check_is_fitted(self)
        clips = list(X)
        names = list(map(_format_class_name, self.classes_.tolist()))
        predictions = self.recognizer_.predict(clips, top=len(names), **self._build_read_options())
        if len(predictions) != len(clips):
            raise IncreharError("A sample is one clip, and a file here holds several. Pass `read_clips(...)` as X.")
        distributions = (dict(prediction.top) for prediction in predictions)
        return np.array([[distribution.get(name, 0.0) for name in names] for distribution in distributions]).reshape(
            -1, len(names)
        )

    def predict(self, X: Iterable[ClipLike]) -> NDArray[Any]:
        """Return the most probable class of each clip, even if it is not `known`."""
        class_indices = self.predict_proba(X).argmax(1)
        return self.classes_[class_indices]

    def save(self, path: PathLike) -> None:
        """Copy the registry to the new directory `path`, for use with the CLI and `Recognizer.open`."""
        check_is_fitted(self)
        if (path := Path(path)).exists():
            raise FileExistsError(f"{path} already exists. Choose another path.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".save-", dir=path.parent) as staging_directory:
            shutil.copytree(self._directory.name, staged_path := Path(staging_directory, "registry"))
            staged_path.rename(path)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.pop("recognizer_", None):
            root = Path(state.pop("_directory").name)
            state["_files"] = {file.relative_to(root).as_posix(): file.read_bytes() for file in root.glob("*/*.*")}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = state.pop("_files", None)
        super().__setstate__(state)
        if files:
            self._directory = tempfile.TemporaryDirectory()
            for name, content in files.items():
                (file := Path(self._directory.name, name)).parent.mkdir(exist_ok=True)
                file.write_bytes(content)
            self.recognizer_ = Recognizer.open(self._directory.name, device=self.device)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # a sample is a clip, not a feature vector
        tags.input_tags.allow_nan = True  # NaN marks a missing joint
        return tags

    def _create_model(self, samples: list[ClipLike], labels: NDArray[Any]) -> None:
        if (class_count := len(np.unique(labels))) < 2:
            raise InvalidLabelsError(f"y has {class_count} class(es), and a new model needs 2 or more. Add a class.")
        _, pretrained = resolve_recipe_and_encoder(None, None, Path(self.encoder) if self.encoder else None)
        clips_by_class = self._read_new_clips(samples, labels, pretrained.spec if pretrained else None, {})
        directory = tempfile.TemporaryDirectory()
        recognizer = Recognizer(directory.name, device=self.device)
        recognizer.init(
            clips_by_class, clusters=self.clusters, recipe=self.recipe, encoder=self.encoder, seed=self._draw_seed(),
            **self._build_read_options(),
        )  # fmt: skip
        self._directory = directory
        self.recognizer_ = recognizer

    def _update_model(self, samples: list[ClipLike], labels: NDArray[Any]) -> None:
        model = self.recognizer_
        stored_classes = {record.digest: name for name, records in model.stored_clips().items() for record in records}
        clips_by_class = self._read_new_clips(samples, labels, model.input_spec, stored_classes)
        existing_classes = {name: clips for name, clips in clips_by_class.items() if name in model.classes}
        initial_version = model.version
        seed = self._draw_seed()
        try:
            if existing_classes:
                model.add_clips(None, existing_classes, seed=seed, **self._build_read_options())
            if len(existing_classes) < len(clips_by_class):
                model.add_classes(clips_by_class, seed=seed, **self._build_read_options())
        except BaseException:
            if model.version != initial_version:
                model.rollback(initial_version)
            raise

    def _read_new_clips(
        self, samples: list[ClipLike], labels: NDArray[Any], spec: InputSpec | None, stored_classes: Mapping[str, str]
    ) -> dict[str, list[Clip]]:
        """Return the distinct clips of each class, except those that `stored_classes` maps by digest to that class."""
        samples_by_class: dict[str, list[ClipLike]] = {}
        for sample, label in zip(samples, labels.tolist(), strict=True):
            samples_by_class.setdefault(_format_class_name(label), []).append(sample)
        loader = ClipLoader(ReadConfig.from_options(self._build_read_options()), spec)
        return {
            name: list(new_clips.values())
            for name, clips in loader.iter_classes(samples_by_class)
            if (new_clips := {clip.digest: clip for clip in clips if stored_classes.get(clip.digest) != name})
        }

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(np.iinfo(np.int32).max))

    def _build_read_options(self) -> ReadOptions:
        return ReadOptions(layout=self.layout, up=self.up, fps=self.fps)


def _validate_samples(X: Iterable[ClipLike], y: ArrayLike) -> tuple[list[ClipLike], NDArray[Any]]:
    samples = list(X)
    labels = column_or_1d(y, warn=True)
    check_consistent_length(samples, labels)
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    return samples, labels


def _format_class_name(label: object) -> str:
    """Return the class name for `label`. 3 and 3.0 give the same name."""
    return str(int(label) if isinstance(label, float) else label)
