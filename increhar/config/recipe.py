"""A recipe: every setting that defines a model. Each version of a registry stores the one that it was trained with."""

from contextlib import suppress
from dataclasses import Field, asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

import msgspec

from increhar.config.components import (
    CLASSIFIER_METHODS,
    NETWORK_ARCHITECTURES,
    ClassifierMethod,
    NetworkArchitecture,
)
from increhar.config.fitted_constants import FittedConstants
from increhar.config.setting_groups import (
    AugmentationSettings,
    ClusteringSettings,
    DetectorSettings,
    InputSettings,
    NetworkSettings,
    PaperSettings,
    PretrainingSettings,
    TrainingSettings,
)
from increhar.errors import IncreharError, Parameter
from increhar.settings_file import format_suggestion, read_settings

BUILTIN_RECIPE_NAMES = ("default", "paper", "paper-small", "paper-adapt")
_BUILTIN_RECIPE_DIRECTORY = Path(__file__).parent / "recipes"
# Many classes need a wide network and more steps, even if they have few clips.
_MIN_EFFECTIVE_CLIPS_PER_CLASS = 100
_CLASSES_PER_ENCODER_STEPS = 27  # the class count up to which `encoder_steps` suffice
_MAX_DISTORTIONS = {"tilt": 180, "stretch": 0.9, "shear": 2, "joint_offset": 10, "joint_jitter": 10}


@dataclass(frozen=True, kw_only=True)
class Recipe(
    # Dataclass fields are ordered from the last base to the first.
    FittedConstants,
    PaperSettings,
    PretrainingSettings,
    DetectorSettings,
    AugmentationSettings,
    TrainingSettings,
    ClusteringSettings,
    NetworkSettings,
    InputSettings,
):
    """All groups of settings as one flat, validated record. `docs/recipes.md` explains each key.

    The defaults are the same for every data set.
    """

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(self, setting.name, _convert_setting(setting, getattr(self, setting.name)))
        if len(self.channels) != len(self.strides):
            raise IncreharError(
                "channels and strides need one number each for every block, "
                f"got {len(self.channels)} and {len(self.strides)} numbers."
            )
        for key in ("first_kernel", "kernel"):
            if getattr(self, key) % 2 == 0:
                raise IncreharError(f"{key} must be an odd number of frames, got {getattr(self, key)}.")

    @property
    def method(self) -> ClassifierMethod:
        """The classifier and its capabilities. `routing` applies only to `classifier: majority`."""
        uses_arbiter = self.classifier == "majority" and self.routing == "arbiter"
        return CLASSIFIER_METHODS["arbiter" if uses_arbiter else self.classifier]

    @property
    def encoder_kind(self) -> str:
        """The encoder's key in `NETWORK_ARCHITECTURES`. The experts' key is `network`."""
        if self.has_bundled_encoder:
            return "bundled"
        return self.network if self.encoder == "st-gcn" else self.encoder

    @property
    def has_bundled_encoder(self) -> bool:
        return self.bundled_encoder not in ("auto", "none")

    @property
    def encoder_architecture(self) -> NetworkArchitecture:
        return NETWORK_ARCHITECTURES[self.encoder_kind]

    @property
    def initialises_experts_from_encoder(self) -> bool:
        """Whether the first experts are fine-tuned from one ST-GCN: the encoder, or one beside a bundled encoder."""
        return self.encoder == "st-gcn" and self.expert_start == "latest" and not self.method.is_linear_probe

    @property
    def has_detector(self) -> bool:
        return self.method.rejects_unknown and self.detector_effort > 0

    def scale_width(self, clip_count: int, class_count: int = 0) -> Self:
        """Return a copy whose `width` is 1, or 1.5 from `widen_from` clips, or 2 from twice as many."""
        size = max(clip_count, _MIN_EFFECTIVE_CLIPS_PER_CLASS * class_count)
        return replace(self, width=1 + min(size // self.widen_from, 2) / 2) if self.widen_from else self

    def scale_augmentation(self, dimensions: int, activity_count: int) -> Self:
        """Return a copy with stronger distortions for 2D poses, which cannot be rotated to simulate other cameras.

        The gain falls with `activity_count`. It is quantised, so that adding one class seldom changes it.
        """
        gain = 1 + (dimensions == 2) * int(4 * self.flat_distortion / activity_count) / 4
        scaled: dict[str, Any] = {key: min(gain * getattr(self, key), limit) for key, limit in _MAX_DISTORTIONS.items()}
        return replace(self, **scaled)

    def compute_encoder_steps(self, clip_count: float, class_count: int) -> int:
        """Return the number of supervised training steps for the encoder."""
        min_steps = round(self.encoder_steps * max(class_count / _CLASSES_PER_ENCODER_STEPS, 1))
        return self.compute_step_count(min_steps, self.encoder_epochs, clip_count)

    def with_encoder_settings(self, encoder_recipe: "Recipe", source: object) -> Self:
        """Return a copy with the input and shape settings of an encoder that was trained with `encoder_recipe`.

        A conflicting value other than the default is an error, in which `source` names the encoder.
        """
        input_keys = (setting.name for setting in fields(InputSettings))
        keys = ("encoder", *input_keys, *encoder_recipe.encoder_architecture.shape_keys)
        required_values = {key: getattr(encoder_recipe, key) for key in keys}
        for key, required in required_values.items():
            if (requested := getattr(self, key)) not in (required, getattr(Recipe, key)):
                raise IncreharError(
                    f"The recipe sets {key} to {requested}, but the encoder of {source} was trained with {required}. "
                    "Use one recipe for both."
                )
        return replace(
            self, width=encoder_recipe.width, bundled_encoder=encoder_recipe.bundled_encoder, **required_values
        )

    def to_dict(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}


RecipeLike = Recipe | str | Path


def get_recipe(recipe: RecipeLike) -> Recipe:
    """Resolve a built-in name or a YAML file, which overrides the built-in recipe named by its key `base`."""
    if isinstance(recipe, Recipe):
        return recipe
    name = str(recipe).casefold()
    if name == "default":
        return Recipe()
    path = _BUILTIN_RECIPE_DIRECTORY / f"{name}.yaml" if name in BUILTIN_RECIPE_NAMES else Path(recipe)
    if not path.is_file():
        raise IncreharError(
            f"There is no recipe called {recipe}, and no such file. {format_suggestion(name, BUILTIN_RECIPE_NAMES)}"
        )
    settings = read_settings(path, ["base", *(setting.name for setting in fields(Recipe))])
    try:
        if (base := str(settings.pop("base", "default")).casefold()) not in BUILTIN_RECIPE_NAMES:
            raise IncreharError(f"base cannot be {base}. {format_suggestion(base, BUILTIN_RECIPE_NAMES)}")
        return replace(get_recipe(base), **settings)
    except IncreharError as error:
        raise IncreharError(f"{path}: {error}") from error


def validate_seed(seed: int) -> int:
    """Return `seed` if it fits in 32 unsigned bits."""
    if not 0 <= seed < 2**32:
        raise IncreharError(f"{Parameter('seed')} must be between 0 and {2**32 - 1}, got {seed}.")
    return seed


def _convert_setting(setting: Field[Any], value: Any) -> Any:
    """Convert `value`, which is text if it comes from a YAML file, to the type of `setting`."""
    needs_list = isinstance(setting.default, tuple) and not isinstance(value, list | tuple)
    try:
        return msgspec.convert(_parse_value([value] if needs_list else value), setting.type, strict=False)
    except msgspec.ValidationError as error:
        if get_origin(setting.type) is Literal:
            suggestion = format_suggestion(str(value), get_args(setting.type))
        else:
            suggestion = f"Use a value such as {setting.default}. {error}."
        raise IncreharError(f"{setting.name} cannot be {value}. {suggestion}") from None


def _parse_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_parse_value, value))
    with suppress(TypeError, ValueError):
        return float(value)  # unlike msgspec, this accepts ".5" and NumPy scalars
    return value.casefold() if isinstance(value, str) else value
