from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name

import pytest

from increhar import IncreharError, Recipe
from increhar.config import components
from increhar.config.recipe import get_recipe


def test_a_recipe_file_overrides_only_its_keys(tmp_path):
    path = tmp_path / "custom.yaml"
    path.write_text("learning_rate: 1e-3\ncrop: .25\nChannels: [8, 16]\nstrides: [1, 2]\n")
    assert get_recipe(path) == Recipe(learning_rate=0.001, crop=0.25, channels=[8, 16], strides=(1, 2))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("expert_step: 5", "Did you mean expert_steps"),
        ("classifier: by_sample", "Did you mean by-sample"),
        ("base: papers", "Did you mean paper"),
        ("batch: many", "such as 32"),
        ("frames: 1000000", "<= 512"),
        ("crop: nan", "crop cannot be nan"),
        ("frames: 32.5", "Expected `int`"),
        ("channels: [8]", "one number each"),
    ],
)
def test_an_invalid_recipe_error_names_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(IncreharError, match=rf"bad\.yaml.*{cause}"):
        get_recipe(tmp_path / "bad.yaml")


@pytest.mark.parametrize("setting", [{"frames": 32.5}, {"channels": (8, 8.5, 8)}, {"crop": None}, {"network": 1}])
def test_a_value_of_the_wrong_type_is_refused_in_python_too(setting):
    with pytest.raises(IncreharError, match=f"{next(iter(setting))} cannot be"):
        Recipe(**setting)


def test_each_setting_is_in_one_group_and_in_the_manual():
    keys = [field.name for group in Recipe.__bases__ for field in fields(group)]
    assert sorted(keys) == sorted(Recipe().to_dict())
    manual = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
    assert [key for key in keys if f"`{key}`" not in manual] == []


def test_every_component_path_resolves():
    entries = [*components.CLASSIFIER_METHODS.values(), *components.NETWORK_ARCHITECTURES.values()]
    paths = [value for entry in entries for value in vars(entry).values() if isinstance(value, components.Component)]
    paths += [
        *components.CLIP_ALIGNMENTS.values(),
        *components.CLUSTER_FITTERS.values(),
        components.PAPER_AUGMENTATIONS,
    ]
    assert all(callable(resolve_name(path)) for path in paths)
