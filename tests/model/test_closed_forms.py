import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import normalize

from increhar import Recipe
from increhar.model.arbiter import fit_arbiter, fit_inverse_temperature
from increhar.model.cascade import compute_scores_from_features
from increhar.model.clusters import Mixture, compute_default_cluster_count, fit_clusters
from increhar.model.decision_head import DecisionHead
from increhar.model.open_set import fit_open_set
from increhar.training.training_set import TrainingSet


def fit_head(features, labels, class_experts, exit_margin=1000, first_stage=0):
    """Fit on (clips, networks, width) `features`. Every second clip is marked as an augmented copy."""
    network_features = list(features.swapaxes(0, 1))
    sizes = np.bincount(labels)
    is_copy = np.arange(len(labels)) % 2 == 1
    open_set = fit_open_set(
        network_features, np.zeros(len(labels)), labels, 1 / sizes[labels], is_copy, None, first_stage
    )
    arbiter = fit_arbiter(
        network_features, labels, 1 / sizes[labels], np.array(class_experts), sizes, 0.3, open_set.first_stage
    )
    return (
        arbiter,
        open_set,
        DecisionHead(
            arbiter, open_set, Recipe(sure_lead=exit_margin, channels=(features.shape[2],), strides=(1,)), None
        ),
    )


LABELS = np.repeat(np.arange(4), [30, 6, 12, 8])
_rng = np.random.default_rng(0)
FEATURES = (2 * _rng.normal(size=(4, 4, 6))[LABELS] + _rng.normal(size=(56, 4, 6))).astype(np.float32)


def test_a_pair_readout_is_class_balanced_ridge_regression_on_the_pair_features():
    arbiter, _, head = fit_head(FEATURES, LABELS, [0, 1, 2, 2])
    assert arbiter.pairs.tolist() == [[0, 1], [0, 2], [1, 2]]
    pair_features = torch.tensor(FEATURES[:, [0, 1, 3]])
    weights = 1 / (4 * np.bincount(LABELS)[LABELS])
    rows = pair_features.flatten(1).numpy()
    penalty = 0.3 * np.cov(rows.T, aweights=weights, ddof=0).diagonal().mean()
    expected = Ridge(penalty).fit(rows, np.eye(4)[LABELS], weights).predict(rows)
    scores, _ = head.score_expert_pairs(
        torch.ones(56, dtype=int), pair_features[:, 0], pair_features[:, 1:], torch.zeros(56, 2, 4)
    )
    np.testing.assert_allclose(scores, expected + 1.1 / np.bincount(LABELS), atol=5e-4)  # readouts are float16


def test_many_experts_share_two_readouts_and_each_scores_its_cluster():
    labels = np.repeat(np.arange(13), 20)
    features = np.random.default_rng(0).normal(size=(len(labels), 13, 13)).astype("f")
    features[:, 0] += 4 * np.eye(13)[labels]
    features[np.arange(len(labels)), 1 + np.array([*range(12), 5])[labels], labels] += 9
    arbiter, open_set, head = fit_head(features, labels, [*range(12), 5])
    assert arbiter.pairs.tolist() == [[5, other] for other in range(12) if other != 5]
    assert arbiter.readouts.shape == (2, 3 * 13 + 1, 13) and list(open_set.gaussians) == [0]
    scores, *_ = compute_scores_from_features(head, torch.tensor(features).unbind(1))
    assert (scores.argmax(1).numpy() == labels).mean() > 0.97
    # Class 3 is scored by the readout that includes expert 3, and class 4 by the readout without it.
    rows = torch.tensor(features)
    pair = torch.full((len(labels),), 3)
    scores, _ = head.score_expert_pairs(pair, rows[:, 0], rows[:, [6, 4]], torch.zeros(len(labels), 2, 13))
    for label, networks in ((3, [0, 6, 4]), (4, [0, 6])):
        pair_features = features[:, networks].reshape(len(labels), -1)
        expected = (
            Ridge(0.3 * pair_features.var(0).mean() * len(pair_features))
            .fit(pair_features, labels == label)
            .predict(pair_features)
        )
        np.testing.assert_allclose(scores[:, label], expected + 1.1 / 20, atol=1e-3)


def test_the_selected_pair_includes_the_expert_of_the_true_class():
    arbiter, _, head = fit_head(FEATURES + 9 * np.eye(6, dtype="f")[LABELS, None], LABELS, [2, 0, 1, 0])
    distances, _ = head.measure_distances(torch.tensor(FEATURES[:, 0] + 9 * np.eye(6, dtype="f")[LABELS]))
    scores, _ = head.score_first_stage(distances)
    assert (arbiter.pairs[head.select_expert_pairs(scores)] == arbiter.class_experts[LABELS, None]).any(1).all()


@pytest.mark.parametrize(
    ("separating_networks", "first_stage", "pairs"), [([2], 2, [[0, 1], [1, 2]]), ([0, 2], 0, [[0, 1], [0, 2], [1, 2]])]
)
def test_an_expert_that_separates_better_than_the_encoder_is_the_first_stage_and_in_every_pair(
    separating_networks, first_stage, pairs
):
    features = np.random.default_rng(1).normal(size=FEATURES.shape).astype("f")
    features[:, separating_networks] += 20 * np.eye(6, dtype="f")[LABELS, None]
    arbiter, open_set, head = fit_head(features, LABELS, [0, 1, 2, 2], exit_margin=0.7, first_stage=None)
    assert (open_set.first_stage, arbiter.pairs.tolist()) == (first_stage, pairs)
    scores, uncertain = head.score_first_stage(head.measure_distances(torch.tensor(features[:, first_stage]))[0])
    assert scores.argmax(1).tolist() == LABELS.tolist() and uncertain.float().mean() < 0.2


def test_a_distance_is_the_log_squared_mahalanobis_distance_minus_the_limit():
    _, open_set, head = fit_head(FEATURES, LABELS, [0, 1, 2, 2])
    rows = normalize(FEATURES[:, 0].astype(float))
    covariance = np.mean([np.cov(rows[np.equal(LABELS, label)].T, ddof=0) for label in range(4)], 0)
    inverse = np.linalg.inv(covariance + 0.1 * covariance.diagonal().mean() * np.eye(6))
    centres = [rows[np.equal(LABELS, label)].mean(0) for label in range(4)]
    expected = np.log(cdist(rows, centres, "mahalanobis", VI=inverse) ** 2 + 1e-3) - open_set.gaussians[0].limits
    np.testing.assert_allclose(head.encoder_distance(torch.tensor(FEATURES[:, 0])), expected, atol=1e-3)


def test_the_temperature_converges_with_many_clips_and_stays_near_the_prior_with_few():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 0.3, (5000, 6)).astype(np.float32)
    labels = np.array([rng.choice(6, p=row) for row in softmax(3 * scores.astype(float), 1)])
    assert 2.8 < fit_inverse_temperature(scores, labels) < 3.3
    assert fit_inverse_temperature(np.eye(6, dtype=np.float32), np.arange(6)) < 1.1 * fit_inverse_temperature(
        scores[:0], labels[:0]
    )


def test_the_stored_cluster_models_assign_as_scikit_learn_does():
    points = np.random.default_rng(0).normal(size=(200, 96)).astype(np.float32)
    unit_rows = normalize(points.astype(float))
    reference = GaussianMixture(4, covariance_type="diag", reg_covar=1e-3, random_state=0).fit(unit_rows)
    np.testing.assert_array_equal(
        fit_clusters(Recipe(), points, 4, 0).assign_clusters(points), reference.predict(unit_rows)
    )
    reference = KMeans(4, n_init=10, random_state=0).fit(unit_rows)
    np.testing.assert_array_equal(
        fit_clusters(Recipe(cluster_model="k-means"), points, 4, 0).assign_clusters(points),
        reference.predict(unit_rows),
    )


def test_votes_are_sorted_by_count_then_by_cluster_index():
    mixture = Mixture(np.ones(3) / 3, np.eye(3), np.ones((3, 3)))
    assert list(mixture.count_votes(np.eye(3)[[0, 2, 2]]).items()) == [(2, 2), (0, 1)]
    assert list(mixture.count_votes(np.eye(3)[[2, 1]])) == [1, 2]


def test_the_default_cluster_count_grows_with_the_class_count():
    assert [compute_default_cluster_count(classes) for classes in (2, 13, 60, 120)] == [3, 4, 8, 11]


def test_classes_have_equal_weight_and_adaptation_clips_get_their_minimum_share():
    labels = np.repeat([0, 1, 2], [5, 2, 4])
    all_clips = np.ones(11, bool)
    examples = TrainingSet(
        [], labels, ~all_clips, adaptation_mask=np.isin(np.arange(11), [0, 7, 8, 9]), durations=None, speed_groups=None
    )
    assert examples.compute_sample_weights(all_clips, Recipe(new_place_share=0.5)).tolist() == [
        0.5,
        *[0.125] * 4,
        0.5,
        0.5,
        *[0.25] * 4,
    ]
    assert examples.compute_sample_weights(labels < 2, Recipe(new_place_share=1, balance="clips")).tolist() == [
        5,
        0,
        0,
        0,
        0,
        1,
        1,
        0,
        0,
        0,
        0,
    ]
