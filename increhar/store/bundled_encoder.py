"""The pretrained encoders in the package. A registry stores its own copy, so an upgrade never changes its answers."""

from dataclasses import replace
from pathlib import Path

from increhar.config.recipe import Recipe
from increhar.networks.weights import Weights
from increhar.skeleton.encoder_joints import select_encoder_joints
from increhar.skeleton.layout import Layout
from increhar_registry import blobs

_WEIGHTS_DIRECTORY = Path(__file__).parent / "bundled_encoders"
_SHIPPED_ENCODERS = ("body",)


def select_bundled_encoder(recipe: Recipe, layout: Layout) -> Recipe:
    """Return `recipe` with `bundled_encoder` set to the one that suits it and `layout`, if any, unless that is none."""
    if recipe.bundled_encoder == "none":
        return recipe
    joints = select_encoder_joints(layout)
    keys = ("encoder", "network", "normalise", "timing", *["hands"] * layout.is_hands_only)
    is_compatible = recipe.method.rejects_unknown and all(getattr(recipe, key) == getattr(Recipe, key) for key in keys)
    return replace(
        recipe, bundled_encoder=joints.name if joints and is_compatible and joints.name in _SHIPPED_ENCODERS else "auto"
    )


def load_bundled_weights(name: str) -> Weights:
    """Return the float16 weights of the encoder `name`, a value of `Recipe.bundled_encoder`."""
    return blobs.decode_blob((_WEIGHTS_DIRECTORY / f"{name}.safetensors").read_bytes())
