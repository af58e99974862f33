"""The groups of settings that make up a `Recipe`. Field names are keys on disk; `docs/recipes.md` explains each."""

from dataclasses import dataclass, fields
from typing import Annotated, Literal, dataclass_transform

from msgspec import Meta

MAX_CLUSTERS = 32

UnitFloat = Annotated[float, Meta(ge=0, le=1)]
_ChannelCount = Annotated[int, Meta(ge=1, le=1024)]


@dataclass_transform(frozen_default=True, kw_only_default=True)
def define_setting_group[Group](group: type[Group]) -> type[Group]:
    """Declare fields for `Recipe` to inherit. Generating methods for each group would slow every command's start."""
    return dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)(group)


@define_setting_group
class InputSettings:
    """How a clip becomes a network input."""

    normalise: Literal["clip", "first-frame"] = "clip"
    timing: Literal["resample", "pad"] = "resample"
    frames: Annotated[int, Meta(ge=4, le=512)] = 32
    long_gap: UnitFloat = 0.1
    arc_length: Annotated[float, Meta(ge=0, le=0.99)] = 0.8
    hands: Literal["own-scale", "as-body"] = "own-scale"


@define_setting_group
class NetworkSettings:
    """The choice of encoder, and the shape of the ST-GCNs."""

    # Training replaces "auto" by the bundled encoder that it uses. If none suits the layout, "auto" stays.
    bundled_encoder: Literal["auto", "none", "body", "hands"] = "auto"
    channels: Annotated[tuple[_ChannelCount, ...], Meta(min_length=1, max_length=32)] = (32, 64, 96)
    strides: Annotated[tuple[Annotated[int, Meta(ge=1, le=8)], ...], Meta(min_length=1, max_length=32)] = (2, 2, 2)
    first_kernel: Annotated[int, Meta(ge=1, le=31)] = 5
    kernel: Annotated[int, Meta(ge=1, le=31)] = 3
    parts_from: Annotated[int, Meta(ge=5, le=1000)] = 40
    width: Annotated[float, Meta(ge=0.1, le=8)] = 1.0
    widen_from: Annotated[int, Meta(ge=0, le=100_000_000)] = 5000
    dropout: Annotated[float, Meta(ge=0, le=0.9)] = 0.0

    @property
    def block_widths(self) -> tuple[int, ...]:
        """The channel count of each block, after scaling by `width`."""
        return tuple(max(1, round(self.width * channels)) for channels in self.channels)


@define_setting_group
class ClusteringSettings:
    """The model that assigns classes to experts."""

    cluster_model: Literal["mixture", "k-means"] = "mixture"
    clusters: Annotated[int, Meta(ge=0, le=MAX_CLUSTERS)] = 0
    variance_floor: Annotated[float, Meta(ge=1e-12, le=1)] = 1e-3


@define_setting_group
class TrainingSettings:
    """The optimiser, the training length, and the sampling of clips."""

    optimiser: Literal["adamw", "adam"] = "adamw"
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    batch: Annotated[int, Meta(ge=2, le=4096)] = 32
    learning_rate: Annotated[float, Meta(ge=0)] = 0.01
    expert_learning_rate: Annotated[float, Meta(ge=0)] = 0.006
    weight_decay: Annotated[float, Meta(ge=0, le=10)] = 0.1
    label_smoothing: UnitFloat = 0.2
    sketch: Annotated[float, Meta(ge=0, le=100)] = 1.0
    ridge: Annotated[float, Meta(ge=1e-6, le=1000)] = 2.0

    encoder_steps: Annotated[int, Meta(ge=1, le=10_000_000)] = 600
    encoder_epochs: Annotated[float, Meta(ge=0, le=10_000)] = 30.0
    expert_steps: Annotated[int, Meta(ge=1, le=1_000_000)] = 250
    expert_epochs: Annotated[float, Meta(ge=0, le=10_000)] = 0.0
    expert_start: Literal["latest", "scratch"] = "latest"

    balance: Literal["classes", "clips"] = "classes"
    other_share: Annotated[float, Meta(ge=0, le=0.99)] = 0.3
    new_place_share: UnitFloat = 0.2
    clips_per_class: Annotated[int, Meta(ge=2, le=1_000_000)] = 100
    held_out_share: Annotated[float, Meta(ge=0, le=0.5)] = 0.2

    def compute_step_count(self, min_steps: int, epochs: float, clip_count: float) -> int:
        """Return the steps in `epochs` passes over `clip_count` clips, or `min_steps` if that is larger."""
        return max(min_steps, round(epochs * max(clip_count / self.batch, 1)))


@define_setting_group
class AugmentationSettings:
    """Augmentations that preserve a clip's class. Angles are in degrees, and lengths in torso lengths."""

    crop: Annotated[float, Meta(ge=0, le=0.45)] = 0.15
    warp: Annotated[float, Meta(ge=0, le=0.19)] = 0.1
    amplitude: UnitFloat = 0.3
    turn: Annotated[float, Meta(ge=0, le=180)] = 35.0
    tilt: Annotated[float, Meta(ge=0, le=180)] = 9.0
    shear: Annotated[float, Meta(ge=0, le=2)] = 0.2
    shear_chance: UnitFloat = 1.0
    stretch: Annotated[float, Meta(ge=0, le=0.9)] = 0.25
    shift: Annotated[float, Meta(ge=0, le=10)] = 0.2
    bone_length: UnitFloat = 0.1
    joint_offset: Annotated[float, Meta(ge=0, le=10)] = 0.06
    joint_jitter: Annotated[float, Meta(ge=0, le=10)] = 0.06
    flat_distortion: Annotated[float, Meta(ge=0, le=10)] = 1.5


@define_setting_group
class DetectorSettings:
    """The size and the training of the event detector."""

    detector_width: Annotated[int, Meta(ge=1, le=1024)] = 96
    detector_effort: Annotated[float, Meta(ge=0, le=1000)] = 1.5
    detector_mirror_share: UnitFloat = 0.5


@define_setting_group
class PretrainingSettings:
    """Contrastive pretraining (MoCo)."""

    pretrain_epochs: Annotated[float, Meta(ge=0, le=10_000)] = 100.0
    queue: Annotated[int, Meta(ge=1, le=1_000_000)] = 32_768
    momentum: UnitFloat = 0.99
    temperature: Annotated[float, Meta(ge=0.001, le=100)] = 0.07


@define_setting_group
class PaperSettings:
    """The published variants in `increhar.papers`. The defaults select none of them."""

    classifier: Literal["majority", "by-sample", "single", "linear"] = "majority"
    routing: Literal["arbiter", "cluster"] = "arbiter"
    network: Literal["compact", "published"] = "compact"

    encoder: Literal["st-gcn", "gru"] = "st-gcn"
    gru_layers: Annotated[int, Meta(ge=1, le=8)] = 1
    gru_units: Annotated[int, Meta(ge=1, le=2048)] = 64
    gru_learning_rate: Annotated[float, Meta(ge=0)] = 0.003
    decoder: Literal["fixed-states", "fixed-weights"] = "fixed-states"

    flip_chance: UnitFloat = 0.0
    mirror_chance: UnitFloat = 0.0
    joint_mask_chance: UnitFloat = 0.0
    axis_mask_chance: UnitFloat = 0.0
    noise_chance: UnitFloat = 0.0
    noise: Annotated[float, Meta(ge=0, le=1000)] = 0.05
    blur_chance: UnitFloat = 0.0

    @property
    def has_paper_augmentations(self) -> bool:
        return any(getattr(self, field.name) for field in fields(PaperSettings) if field.name.endswith("_chance"))
