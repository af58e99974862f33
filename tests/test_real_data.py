"""Minimum scores far below the benchmark results. They detect a broken model and do not measure accuracy."""

import pytest

from benchmarks.baselines import PUBLISHED_RECIPE
from benchmarks.data import BenchmarkData
from benchmarks.incremental import run_protocol
from increhar import Recipe, Recognizer, get_layout
from increhar.papers.published_stgcn import PublishedSTGCN
from tests.support import require_real_data_set

pytestmark = pytest.mark.integration


@pytest.mark.parametrize(
    ("name", "initial_class_count", "min_accuracy"), [("utd-mhad", 25, 0.9), ("penn-action", 14, 0.95)]
)
def test_the_default_recipe_generalises_to_unseen_subjects(tmp_path, name, initial_class_count, min_accuracy):
    (split,) = BenchmarkData(require_real_data_set(name).parent, tmp_path).load_splits(name)
    outcome = run_protocol(split, 0, Recipe(), "auto", initial_class_count, None)
    assert outcome.accuracy >= min_accuracy
    assert outcome.calibration_error <= 0.06


def test_the_baseline_stgcn_has_the_published_parameter_count():
    network = PublishedSTGCN(get_layout("kinect-v2"), 3, PUBLISHED_RECIPE)
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6, 1) == 3.1


def test_the_default_recipe_detects_hand_gestures_in_unseen_recordings(tmp_path):
    data = require_real_data_set("shrec22")
    events = Recognizer.create(tmp_path, data / "train", layout="hand21").evaluate(data / "test").events
    assert events.f1 >= 0.9 and events.median_delay <= 1
