import base64
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from increhar import Clip, IncreharError, load, write_npz
from increhar.errors import Command, Parameter
from increhar.skeleton.figure import ACTIVITIES, generate
from tests.support import (
    CLIP_ONLY_RECIPE,
    INITIAL_CLASSES,
    PROBE_CLIPS,
    TINY_RECIPE,
    create_tiny_model,
    generate_class_clips,
    generate_recording,
    get_event_labels,
    make_mirrored_clip,
)

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnx")
pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("force_float32")]
ROOT = Path(__file__).parents[2]


def run_clip_graph(path, clips):
    """Run one batch of (..., frames, joints, coordinates) arrays, padded with zeros to the same length."""
    max_frames = max(clip.shape[-3] for clip in clips)
    padded = [
        np.pad(clip, [(0, 0)] * (clip.ndim - 3) + [(0, max_frames - clip.shape[-3]), (0, 0), (0, 0)]) for clip in clips
    ]
    session = onnxruntime.InferenceSession(path)
    inputs = {"clips": np.array(padded, np.float32), "fps": np.zeros(len(clips), np.float32)}
    outputs = session.run(None, {graph_input.name: inputs[graph_input.name] for graph_input in session.get_inputs()})
    return dict(zip((output.name for output in session.get_outputs()), outputs, strict=True))


def assert_outputs_match(outputs, predictions):
    assert outputs["label"].tolist() == [prediction.label for prediction in predictions]
    assert outputs["known"].tolist() == [prediction.known for prediction in predictions]
    assert outputs["mirrored"].tolist() == [prediction.mirrored for prediction in predictions]
    for key in ("confidence", "familiarity"):
        assert outputs[key] == pytest.approx([getattr(prediction, key) for prediction in predictions], abs=1e-3)


def test_the_file_matches_the_model(open_set_model, cli, tmp_path):
    open_set_model.add_class("grüßen", generate("yawn", 10))
    open_set_model.add_background(generate_recording("punch", "march")[0])
    open_set_model.set_threshold(1, "clap")
    assert cli("export", "--out", "model.onnx", "--json").json["classes"] == open_set_model.classes
    wave = PROBE_CLIPS[0].points[0]
    clip_with_gaps = np.concatenate([np.zeros((9, 20, 3)), wave])
    clip_with_gaps[20:26] = np.nan
    clip_with_gaps[30:40, 4:9] = 0
    clips = [
        *(clip.points[0] for clip in PROBE_CLIPS),
        clip_with_gaps,
        make_mirrored_clip(PROBE_CLIPS[0]).points[0],
        wave[:2],
        np.repeat(wave, 10, 0),
    ]
    assert_outputs_match(run_clip_graph("model.onnx", clips), open_set_model.predict(clips))
    assert_outputs_match(run_clip_graph("model.onnx", clips[:1]), open_set_model.predict(clips[:1]))
    empty_outputs = run_clip_graph("model.onnx", [np.zeros((5, 20, 3))])
    assert (empty_outputs["known"][0], empty_outputs["confidence"][0]) == (False, 0)

    metadata = onnxruntime.InferenceSession("model.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == open_set_model.classes
    assert str(ROOT).encode() not in Path("model.onnx").read_bytes()
    with pytest.raises(IncreharError, match=re.escape(str(Command("export", stream=True)))):
        load("model.onnx").segment(wave)
    np.save("wave.npy", wave)
    example = ROOT / "examples" / "without_pytorch.py"
    assert "import torch" not in example.read_text()
    write_npz(Clip.from_array(wave), "wave.npz")
    stdout = subprocess.check_output([sys.executable, example, "model.onnx", "wave.npy", "wave.npz"], text=True)
    assert [line.partition("(")[:2] for line in stdout.splitlines()] == [
        ("wave.npy wave ", "("),
        ("wave.npz wave ", "("),
    ]


def test_a_2d_two_person_model_accepts_one_or_two_people(tmp_path):
    def generate_scenes(seed):
        clips_2d = {
            name: [clip.points[0, ..., :2] * (1, -1) for clip in class_clips]
            for name, class_clips in generate_class_clips(INITIAL_CLASSES[2:], 5, seed).items()
        }
        single_person = [np.stack([pose, 0 * pose]) for pose in clips_2d["squat"]]
        return {"alone": single_person, "pair": [np.stack([pose, pose + 1]) for pose in clips_2d["wave"]]}

    model = create_tiny_model(
        tmp_path / "registry", generate_scenes(0), layout="kinect-v1", up="-y", clusters=1, recipe=CLIP_ONLY_RECIPE
    )
    assert model.export(tmp_path / "model.onnx").shape == ["clips", 2, "frames", 20, 2]
    clips = [clip for class_clips in generate_scenes(1).values() for clip in class_clips]
    assert_outputs_match(run_clip_graph(tmp_path / "model.onnx", clips), model.predict(clips))
    assert get_event_labels(load(tmp_path / "model.onnx").predict(clips)) == get_event_labels(model.predict(clips))
    with pytest.raises(IncreharError, match="pair was taught with two"):
        model.export(tmp_path / "model.onnx", stream=True)


def test_a_hand_model_exports_wrist_relative_stills_and_speed_groups(tmp_path):
    rng = np.random.default_rng(0)
    shapes = rng.uniform(0.1, 1, (3, 21, 2))

    def generate_hand_clips(shape, frames, count):
        clips = shapes[shape] * np.linspace(1, (1, 2), frames)[:, None] + rng.normal(0, 0.03, (count, 1, 21, 2))
        return list((clips - clips[:, :, :1]).astype(np.float32))

    classes = {"quick": generate_hand_clips(0, 8, 12), "slow": generate_hand_clips(0, 60, 12)}
    model = create_tiny_model(
        tmp_path / "registry",
        classes,
        layout="hand21",
        clusters=1,
        fps=30,
        recipe=replace(TINY_RECIPE, detector_width=96),
    )
    model.add_classes({"fist": generate_hand_clips(1, 1, 8), "palm": generate_hand_clips(2, 1, 8)}, stills=True)
    model.export(tmp_path / "stream.onnx", mirror=False, stream=True)
    loaded = load(tmp_path / "stream.onnx")
    metadata = onnxruntime.InferenceSession(tmp_path / "stream.onnx").get_modelmeta().custom_metadata_map
    (tmp_path / "model.onnx").write_bytes(base64.b64decode(metadata["clip_graph"]))
    stills = [*generate_hand_clips(1, 1, 1), *generate_hand_clips(2, 1, 1)]
    movements = [*generate_hand_clips(0, 8, 1), *generate_hand_clips(0, 60, 1)]
    expected = model.predict(stills, stills=True, mirror=False) + model.predict(movements, mirror=False)
    assert [prediction.label for prediction in expected] == ["fist", "palm", "quick", "slow"]
    assert_outputs_match(run_clip_graph(tmp_path / "model.onnx", stills + movements), expected)
    assert_outputs_match(run_clip_graph(tmp_path / "model.onnx", stills), expected[:2])
    assert get_event_labels(loaded.predict(movements[1], fps=240)) == ["quick"]
    frames = np.concatenate([np.repeat(stills[0], 60, 0), movements[1], np.repeat(stills[1], 60, 0)])
    actual, expected = (recognizer.segment(frames, threshold=0, mirror=False) for recognizer in (loaded, model))
    assert (
        [(event.label, event.repeats) for event in actual] == [(event.label, event.repeats) for event in expected] != []
    )


def test_the_file_matches_a_model_with_many_experts_and_speed_groups(tmp_path, monkeypatch):
    for module in ("arbiter", "open_set"):
        monkeypatch.setattr(f"increhar.model.{module}.MAX_DENSE_EXPERTS", 2)
    slow = [replace(clip, points=np.repeat(clip.points, 6, 1)) for clip in generate("bow", 11, seed=3)]
    classes = generate_class_clips(ACTIVITIES, 10) | {"slow bow": slow[1:]}
    model = create_tiny_model(tmp_path / "registry", classes, recipe=replace(CLIP_ONLY_RECIPE, sure_lead=2), clusters=5)
    parameters = model._get_model().parameters
    assert (
        parameters.has_speed_groups
        and len(parameters.arbiter.readouts) == 2
        and len(parameters.open_set.gaussians) <= 2
    )
    model.export(tmp_path / "model.onnx")
    clips = [clip.points[0] for clip in (*PROBE_CLIPS, slow[0])]
    expected = model.predict(clips)
    assert np.mean(np.array(get_event_labels(expected[:-1])) == np.repeat(list(ACTIVITIES), 2)) > 0.8
    assert expected[-1].label == "slow bow"
    assert_outputs_match(run_clip_graph(tmp_path / "model.onnx", clips), expected)


@pytest.mark.parametrize("out", ["model.txt", "absent/model.onnx"])
def test_an_invalid_output_path_is_rejected(model, out):
    with pytest.raises(IncreharError, match=str(Parameter("out"))):
        model.export(out)
