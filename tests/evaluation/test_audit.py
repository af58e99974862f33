from dataclasses import replace

import numpy as np
import pytest

from increhar.skeleton.figure import generate
from tests.support import CLIP_ONLY_RECIPE, INITIAL_CLASSES, create_tiny_model, generate_class_clips


@pytest.mark.parametrize("encoder", ["auto", "none"])
def test_a_mislabelled_and_a_badly_tracked_clip_are_listed(tmp_path, cli, encoder):
    classes = generate_class_clips(INITIAL_CLASSES, 10)
    classes["bow"].append(replace(generate("wave", 1, seed=7)[0], source="misfiled"))
    (clap,) = generate("clap", 1, seed=7)
    noise = np.random.default_rng(0).normal(0, 0.2, clap.points.shape).astype(np.float32)
    classes["clap"].append(replace(clap, points=clap.points + noise, source="noisy"))
    model = create_tiny_model(
        tmp_path / ".increhar", classes, recipe=replace(CLIP_ONLY_RECIPE, bundled_encoder=encoder)
    )
    expected = {("misfiled", "bow", "wave"), ("noisy", "clap", None)}
    assert {(suspect.clip, suspect.label, suspect.suggested_label) for suspect in model.audit()} == expected
    lines = cli("audit", "--json").json_lines
    assert {(line["clip"], line["label"], line["suggested_label"]) for line in lines} == expected


def test_a_clean_registry_has_no_suspects(model):
    assert model.audit() == []


def test_a_change_mentions_its_suspects(model):
    clips = [*generate("yawn", 8), replace(generate("bow", 1, seed=7)[0], source="misfiled")]
    assert any("misfiled in yawn (looks like bow)" in note for note in model.add_class("yawn", clips).notes)


def test_a_change_names_the_class_that_loses_clips(model):
    notes = model.add_class("greet", generate("wave", 15, seed=7)).notes
    assert [note.partition(":")[0] for note in notes if "takes clips" in note] == ["greet takes clips from wave"]
