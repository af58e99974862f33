import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.utils import resample
from sklearn.utils.estimator_checks import estimator_checks_generator
from sklearn.utils.validation import check_is_fitted

from increhar import IncreharError, Recognizer
from increhar.skeleton.figure import generate
from increhar.sklearn import IncreharClassifier
from tests.support import CLIP_ONLY_RECIPE, PROBE_CLIPS

CLASSIFIER = IncreharClassifier("kinect-v1", recipe=CLIP_ONLY_RECIPE, device="cpu")
ACTIVITY_BY_LABEL = {10: "wave", 2: "bow", 3: "squat", 1: "kick"}
MINIMAL_RECIPE = replace(
    CLIP_ONLY_RECIPE, frames=4, channels=(8,), strides=(2,), encoder_steps=1, expert_steps=1, clusters=1
)
# These test the validation of a feature matrix, which X is not. docs/python.md lists them.
FEATURE_MATRIX_CHECKS = {
    "check_n_features_in", "check_n_features_in_after_fitting", "check_estimators_partial_fit_n_features",
    "check_fit1d", "check_fit2d_predict1d", "check_complex_data", "check_dtype_object",
    "check_estimators_empty_data_messages", "check_estimator_sparse_tag", "check_estimator_sparse_array",
    "check_estimator_sparse_matrix",
}  # fmt: skip
FLOAT64_CHECKS = {"check_methods_subset_invariance"}  # its tolerance of 1e-7 is below float32 rounding errors
BASE_POINTS = generate("wave", 1)[0].points[0, :2]


class FeatureMatrixClassifier(IncreharClassifier):
    """Converts each row of the matrices that scikit-learn's checks generate to a clip with displaced joints."""

    def fit(self, X, y):
        self.displacements_ = np.random.default_rng(0).normal(0, 0.05, (np.asarray(X).shape[1], *BASE_POINTS.shape[1:]))
        return super().fit(self.convert_rows(X), y)

    def partial_fit(self, X, y, classes=None):
        if not hasattr(self, "displacements_"):
            self.fit(X, y)
        return super().partial_fit(self.convert_rows(X), y, classes)

    def predict_proba(self, X):
        check_is_fitted(self)
        return super().predict_proba(self.convert_rows(X))

    def convert_rows(self, X):
        return BASE_POINTS + np.tensordot(np.nan_to_num(np.asarray(X, float)), self.displacements_, 1)[:, None]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


ESTIMATOR_CHECKS = [
    pytest.param(estimator, check, id=name)
    for estimator, check in estimator_checks_generator(
        FeatureMatrixClassifier("kinect-v1", recipe=MINIMAL_RECIPE, device="cpu")
    )
    if (name := getattr(check.func, "func", check.func).__name__) not in FEATURE_MATRIX_CHECKS | FLOAT64_CHECKS
]


def generate_samples(*labels, count=8, seed=0):
    return [clip.points[0] for label in labels for clip in generate(ACTIVITY_BY_LABEL[label], count, seed)], np.repeat(
        labels, count
    )


@pytest.mark.integration
def test_the_classifier_works_in_cross_val_score_with_groups():
    X, y = generate_samples(10, 2, 3)
    scores = cross_val_score(CLASSIFIER, X, y, groups=np.arange(len(y)) % 2, cv=GroupKFold(2), error_score="raise")
    assert scores.tolist() == [1, 1]


@pytest.mark.integration
def test_partial_fit_adds_classes_and_clips_and_it_can_be_pickled(tmp_path):
    with pytest.raises(NotFittedError):
        clone(CLASSIFIER).predict(PROBE_CLIPS)
    fitted = clone(CLASSIFIER).partial_fit(*generate_samples(10, 2)).partial_fit(*generate_samples(3, 2, seed=1))
    (new_bow,), _ = generate_samples(2, count=1, seed=2)
    stored_waves, _ = generate_samples(10)
    with pytest.raises(IncreharError, match="already stored in the class 10"):
        fitted.partial_fit([new_bow, stored_waves[0]], [2, 1])
    assert fitted.recognizer_.show().clips == {"10": 8, "2": 16, "3": 8}
    X, y = generate_samples(10, 2, 3, count=2, seed=9)
    probabilities = fitted.predict_proba(X)
    assert (fitted.classes_.tolist(), fitted.classes_[probabilities.argmax(1)].tolist()) == ([2, 3, 10], y.tolist())
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    unpickled = pickle.loads(pickle.dumps(fitted))
    del fitted
    np.testing.assert_array_equal(unpickled.predict_proba(X), probabilities)
    unpickled.partial_fit(*generate_samples(1)).save(tmp_path / "saved")
    assert Recognizer.open(tmp_path / "saved").classes == ["1", "10", "2", "3"]


@pytest.mark.integration
@pytest.mark.parametrize(("estimator", "check"), ESTIMATOR_CHECKS)
def test_scikit_learn_estimator_check_passes(estimator, check):
    check(estimator)


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(0), np.int64(3)])
def test_bootstrap_sample_and_repeated_batch_are_taught_once(random_state):
    X, y = generate_samples(10, 2)
    rows = resample(np.arange(len(y)), random_state=0)
    classifier = clone(CLASSIFIER).set_params(recipe=MINIMAL_RECIPE, random_state=random_state)
    classifier.fit([X[row] for row in rows], y[rows])
    assert sum(classifier.recognizer_.show().clips.values()) == len(set(rows)) < len(rows)
    classifier.partial_fit(X, y).partial_fit(X, y)
    assert (classifier.recognizer_.version, classifier.recognizer_.show().clips) == (2, {"10": 8, "2": 8})
    with pytest.raises(IncreharError, match="already stored in the class 10"):
        classifier.partial_fit(X[:1], [2])


def test_declared_classes_fix_the_probability_columns():
    X, y = generate_samples(10, 2)
    classifier = clone(CLASSIFIER).set_params(recipe=MINIMAL_RECIPE)
    with pytest.raises(ValueError, match=r"labels \[10\] are not in"):
        classifier.partial_fit(X, y, classes=[2, 3])
    probabilities = classifier.partial_fit(X, y, classes=[10, 3, 2]).predict_proba(X)
    assert (classifier.classes_.tolist(), probabilities.any(0).tolist()) == ([2, 3, 10], [True, False, True])
    with pytest.raises(ValueError, match=r"labels \[1\] are not in"):
        classifier.partial_fit(*generate_samples(1))
    with pytest.raises(ValueError, match="in an earlier call"):
        classifier.partial_fit(X, y, classes=[2, 10])
    assert classifier.partial_fit(*generate_samples(3)).predict_proba(X).any(0).all()


@pytest.mark.integration
def test_embeddings_cluster_by_class_and_are_unchanged_by_a_new_class(model):
    clips = [*generate("wave", 2, seed=9), *generate("bow", 1, seed=9)]
    wave, second_wave, bow = embeddings = model.embed(clips)
    assert (embeddings.shape, np.linalg.norm(wave - second_wave) < np.linalg.norm(wave - bow)) == ((3, 32), True)
    model.add_class("kick", generate("kick", 4))
    np.testing.assert_array_equal(model.embed(clips), embeddings)
