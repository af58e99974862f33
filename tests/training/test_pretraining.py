from dataclasses import replace

import numpy as np
import pytest

from increhar import IncreharError, Recognizer, pretrain
from increhar.store.encoder_file import read_encoder_file
from increhar.store.snapshot import Snapshot
from increhar_registry import Registry
from tests.support import (
    CLIP_ONLY_RECIPE,
    INITIAL_CLASSES,
    PROBE_CLIPS,
    TINY_PAPER_RECIPE,
    TINY_RECIPE,
    create_tiny_model,
    flip_bit,
    generate_class_clips,
    make_interrupting_progress,
    save_npy_clips,
)

OPTIONS = {"recipe": CLIP_ONLY_RECIPE, "device": "cpu"}


@pytest.fixture(scope="module")
def encoder_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("pretrained") / "encoder.safetensors"
    pretrain(PROBE_CLIPS, path, **OPTIONS)
    return path


@pytest.mark.integration
def test_init_uses_a_pretrained_encoder_unchanged_with_its_recipe(cli, tmp_path, tiny_recipe_path):
    save_npy_clips(tmp_path / "any" / "depth", PROBE_CLIPS)
    for name, clips in generate_class_clips(INITIAL_CLASSES).items():
        save_npy_clips(tmp_path / "known" / name, clips)
    result = cli(
        "pretrain", "--data", "any", "--out", "e", "--layout", "kinect-v1", "--recipe", tiny_recipe_path, "--json"
    )
    assert result.json["clips"] == len(PROBE_CLIPS)
    assert cli("init", "--data", "known", "--encoder", "e", "--json").json["version"] == 1
    stored = Snapshot(Registry(tmp_path / ".increhar")).load_model().encoder
    np.testing.assert_equal(dict(stored), dict(read_encoder_file(tmp_path / "e").weights))
    assert Recognizer.open().evaluate(generate_class_clips(INITIAL_CLASSES, 5, seed=1)).accuracy >= 0.9


@pytest.mark.parametrize("recipe", [TINY_RECIPE, TINY_PAPER_RECIPE])
@pytest.mark.integration
def test_a_resumed_run_equals_an_uninterrupted_run(tmp_path, recipe):
    options = {"recipe": recipe, "device": "cpu", "save_every": 0}
    pretrain(PROBE_CLIPS, tmp_path / "uninterrupted", **options)
    with pytest.raises(KeyboardInterrupt):
        pretrain(PROBE_CLIPS, tmp_path / "interrupted", progress=make_interrupting_progress(7), **options)
    with pytest.raises(IncreharError, match="other clips"):
        pretrain(PROBE_CLIPS[1:], tmp_path / "interrupted", **options)
    with pytest.raises(IncreharError, match="unfinished"):
        create_tiny_model(
            tmp_path / "model", generate_class_clips(INITIAL_CLASSES, 2), encoder=tmp_path / "interrupted.resume"
        )
    assert pretrain(PROBE_CLIPS[::-1], tmp_path / "interrupted", **options).resumed_at == 7
    assert (tmp_path / "interrupted").read_bytes() == (tmp_path / "uninterrupted").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["interrupted", "uninterrupted"]


@pytest.mark.integration
def test_a_pretraining_clip_is_not_held_out(tmp_path):
    data = generate_class_clips(INITIAL_CLASSES)
    pretrain(data["bow"] + PROBE_CLIPS, tmp_path / "encoder", **OPTIONS)
    model = create_tiny_model(tmp_path / "model", data, encoder=tmp_path / "encoder", recipe=CLIP_ONLY_RECIPE)
    assert (model.show().scores.overall.clips, model.show().held_out["bow"]) == (9, 0)
    assert model.evaluate({"wave": PROBE_CLIPS[:2]}).taught_clips == 2


@pytest.mark.integration
def test_a_mismatched_or_damaged_encoder_is_rejected(encoder_path, tmp_path):
    data = generate_class_clips(INITIAL_CLASSES, 2)
    with pytest.raises(IncreharError, match="sets frames to 24"):
        create_tiny_model(tmp_path / "model", data, encoder=encoder_path, recipe=replace(TINY_RECIPE, frames=24))
    with pytest.raises(IncreharError, match="is 2D"):
        create_tiny_model(
            tmp_path / "model",
            {name: [clip.points[..., :2] for clip in clips] for name, clips in data.items()},
            encoder=encoder_path,
        )
    (tmp_path / "copy").write_bytes(encoder_path.read_bytes())
    flip_bit(tmp_path / "copy")
    with pytest.raises(IncreharError, match="damaged"):
        create_tiny_model(tmp_path / "model", data, encoder=tmp_path / "copy")


@pytest.mark.integration
def test_a_model_inherits_the_encoders_frame_size(tmp_path):
    def to_image_fractions(clips):
        return [clip.points[..., :2] / 10 + 0.5 for clip in clips]

    pretrain(to_image_fractions(PROBE_CLIPS), tmp_path / "e", layout="kinect-v1", frame_size="1280x720", **OPTIONS)
    classes = {name: to_image_fractions(clips) for name, clips in generate_class_clips(INITIAL_CLASSES, 2).items()}
    assert create_tiny_model(tmp_path / "model", classes, encoder=tmp_path / "e").input_spec.frame_size == (1280, 720)
