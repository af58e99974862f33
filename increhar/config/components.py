"""The one table from a recipe's choices to the code that implements them, with their capabilities.

Code is named as "module:attribute" and imported on first use. Callers can therefore query a capability without loading
torch, and no lower layer imports `increhar.papers`. To add a variant, implement its protocol and add an entry here.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


class Component(str):
    """The "module:attribute" path of a class or function."""

    def __call__(self, *arguments: Any) -> Any:
        """Import the class or function, and call it with `arguments`."""
        return resolve_name(self)(*arguments)


@dataclass(frozen=True, kw_only=True)
class ClassifierMethod:
    """One way to classify a clip from the encoder, the clusters and the experts."""

    create_classifier: Component  # a `backends.classifier.BatchClassifier`
    create_fitter: Component  # a `training.classifier_fitting.ClassifierFitter`
    # It has an arbiter and an open-set model, which background, speed groups, events and export all require.
    rejects_unknown: bool = False
    # Each class belongs to one expert, so a change retrains only that expert, and one expert can be rolled back.
    has_class_experts: bool = False
    # It has no expert networks, and `adapt` keeps the encoder frozen.
    is_linear_probe: bool = False
    # Why `add_class` is unsupported, or None if it is supported.
    add_class_restriction: str | None = None


@dataclass(frozen=True, kw_only=True)
class NetworkArchitecture:
    """One kind of encoder or expert network."""

    create_network: Component  # (layout, dimensions, recipe) to an `EmbeddingNetwork`
    create_pretraining_task: Component  # (encoder, recipe, layout, clips) to a `PretrainingTask`
    shape_keys: tuple[str, ...]  # the recipe keys that its stored weights depend on
    is_supervised: bool = True  # if False, `init` also trains it with the pretraining task
    is_exportable: bool = True
    supports_bfloat16: bool = False


_CONTRASTIVE_TASK = Component("increhar.training.self_supervised:create_contrastive_task")
_STGCN_KEYS = ("network", "channels", "strides", "first_kernel", "kernel", "parts_from")

CLASSIFIER_METHODS = {
    "arbiter": ClassifierMethod(
        create_classifier=Component("increhar.backends.classifier:CascadeClassifier"),
        create_fitter=Component("increhar.training.classifier_fitting:CascadeFitter"),
        rejects_unknown=True,
        has_class_experts=True,
    ),
    "majority": ClassifierMethod(
        create_classifier=Component("increhar.papers.classifiers:RoutedClassifier"),
        create_fitter=Component("increhar.papers.classifier_fitting:MajorityFitter"),
        has_class_experts=True,
    ),
    "by-sample": ClassifierMethod(
        create_classifier=Component("increhar.papers.classifiers:RoutedClassifier"),
        create_fitter=Component("increhar.papers.classifier_fitting:BySampleFitter"),
        add_class_restriction="its experts are trained by sample, so a class's clips are spread over several of them",
    ),
    "single": ClassifierMethod(
        create_classifier=Component("increhar.papers.classifiers:SingleClassifier"),
        create_fitter=Component("increhar.papers.classifier_fitting:SingleFitter"),
        add_class_restriction="it has a single classifier, which must be retrained on every class",
    ),
    "linear": ClassifierMethod(
        create_classifier=Component("increhar.papers.classifiers:LinearClassifier"),
        create_fitter=Component("increhar.papers.classifier_fitting:LinearFitter"),
        is_linear_probe=True,
    ),
}

NETWORK_ARCHITECTURES = {
    "compact": NetworkArchitecture(
        create_network=Component("increhar.networks.compact_stgcn:CompactSTGCN"),
        create_pretraining_task=_CONTRASTIVE_TASK,
        shape_keys=_STGCN_KEYS,
        supports_bfloat16=True,
    ),
    "bundled": NetworkArchitecture(
        create_network=Component("increhar.networks.pretrained_encoder:create_bundled_encoder"),
        create_pretraining_task=_CONTRASTIVE_TASK,
        shape_keys=_STGCN_KEYS,  # `adapt` fine-tunes the experts beside it
    ),
    "published": NetworkArchitecture(
        create_network=Component("increhar.papers.published_stgcn:PublishedSTGCN"),
        create_pretraining_task=_CONTRASTIVE_TASK,
        shape_keys=_STGCN_KEYS,
    ),
    "gru": NetworkArchitecture(
        create_network=Component("increhar.papers.gru_encoder:GRUEncoder"),
        create_pretraining_task=Component("increhar.papers.reconstruction:create_reconstruction_task"),
        shape_keys=("gru_layers", "gru_units"),
        is_supervised=False,
        is_exportable=False,
    ),
}

# By `Recipe.normalise`: (layout, recipe) to a module with the signature of `BodyAlignment.forward`.
CLIP_ALIGNMENTS = {
    "clip": Component("increhar.networks.clip_normalisation:BodyAlignment"),
    "first-frame": Component("increhar.papers.first_frame_normalisation:FirstFrameAlignment"),
}

# By `Recipe.cluster_model`: (settings, unit-length embeddings, cluster count, seed) to a `Mixture`.
CLUSTER_FITTERS = {
    "mixture": Component("increhar.model.clusters:fit_gaussian_mixture"),
    "k-means": Component("increhar.papers.kmeans:fit_kmeans"),
}

# (recipe, layout, clips) to a list of `AugmentationStep`.
PAPER_AUGMENTATIONS = Component("increhar.papers.augmentations:build_augmentation_steps")
