"""These tests share one exported file, because an export takes seconds."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import increhar
from increhar import IncreharError, Recognizer, write_npz
from increhar.decoding.dialect import NUMPY_DIALECT
from increhar.decoding.state_packing import define_integer_codec
from increhar.errors import Parameter
from increhar.skeleton.figure import generate, join
from tests.support import PROBE_CLIPS, collect_stream_events, generate_recording, get_event_labels, make_mirrored_clip

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnx")
pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("force_float32")]
ROOT = Path(__file__).parents[2]
RECORDING, _ = generate_recording("wave", "kick", "bow", "squat")
FRAMES = RECORDING.points[0]


@pytest.fixture(scope="module")
def onnx_path(tmp_path_factory, open_set_registry_template):
    path = tmp_path_factory.mktemp("exported") / "model.onnx"
    assert Recognizer.open(open_set_registry_template).export(path, stream=True, threshold={"squat": 1}).shape == [
        "frames",
        20,
        3,
    ]
    return path


@pytest.fixture(scope="module")
def exported_model(onnx_path):
    return increhar.load(onnx_path)


def assert_results_match(actual, expected):
    assert expected
    exact = [[replace(result, confidence=0, familiarity=0) for result in results] for results in (actual, expected)]
    assert exact[0] == exact[1]
    for key in ("confidence", "familiarity"):
        assert [getattr(result, key) for result in actual] == pytest.approx(
            [getattr(result, key) for result in expected], abs=1e-3
        )


def iter_graph_outputs(session, frames, state, batch_size=1):
    """Yield the named outputs of one graph call per `batch_size` frames."""
    names = [output.name for output in session.get_outputs()]
    state = np.array(state, np.float32)
    for batch in np.split(frames, range(batch_size, len(frames), batch_size)):
        outputs = dict(zip(names, session.run(None, {"frames": batch, "state": state}), strict=True))
        state = outputs["next_state"]
        yield outputs


@pytest.mark.parametrize("fps", [None, 8, 29.97, 120])
def test_the_file_detects_the_same_events_as_the_registry(open_set_model, exported_model, fps):
    consecutive, _ = join([*generate("squat", 3, 7), make_mirrored_clip(generate("wave", 1, 8)[0])], rest=0)
    frames = np.concatenate([FRAMES, np.zeros((70, 20, 3)), consecutive.points[0], FRAMES[:110]])
    frames[60:66] = np.nan
    frames[250:290, 4:8] = -1
    frames = frames[np.arange(0, len(frames), 30 / (fps or 30)).astype(int)]
    assert_results_match(
        exported_model.segment(frames, threshold={"": 0, "squat": 0}, fps=fps),
        open_set_model.segment(frames, threshold=0, fps=fps),
    )


def test_the_file_gives_the_same_current_activity_as_the_registry(open_set_model, exported_model, onnx_path):
    def collect_labels(stream):
        labels = []
        for frame in FRAMES:
            stream.push(frame)
            labels.append(stream.current[0].label)
        return labels

    expected = collect_labels(open_set_model.stream(fps=30))
    assert collect_labels(exported_model.stream(fps=30)) == expected and {None, "wave", "bow"} <= {*expected}
    outputs = iter_graph_outputs(onnxruntime.InferenceSession(onnx_path), FRAMES, [30])
    assert [output["current"].item() or None for output in outputs] == expected


def test_two_people_get_separate_events(open_set_model, exported_model):
    other = generate_recording("bow", "clap", "wave", "kick", "clap")[0].points[0]
    frames = [
        {"ann": first_pose, "bob": second_pose + 3} for first_pose, second_pose in zip(FRAMES, other, strict=False)
    ]
    actual = collect_stream_events(exported_model.stream(fps=30, threshold={"squat": 0.5}), frames)
    assert {event.person for event in actual} == {"ann", "bob"}
    assert_results_match(actual, collect_stream_events(open_set_model.stream(fps=30), frames))


def test_the_file_supports_early_events_and_saved_clips(exported_model, tmp_path):
    events = collect_stream_events(exported_model.stream(fps=30, early=True, save_clips=tmp_path), FRAMES)
    ended = [event for event in events if event.state == "ended"]
    assert get_event_labels(ended) == ["wave", "bow"] and len(list(tmp_path.glob("*.npz"))) == 2
    started = {event.id: event.reported for event in events if event.state == "started"}
    assert all(started[event.id] < event.reported - 10 for event in ended)


def test_the_graph_applies_its_thresholds_and_bounds_its_state(onnx_path, capfd):
    session = onnxruntime.InferenceSession(onnx_path)
    assert not capfd.readouterr().err
    outputs = list(iter_graph_outputs(session, np.tile(FRAMES, (4, 1, 1)), [30]))
    assert [label for output in outputs for label in output["label"]] == ["wave", "bow"] * 4
    sizes = np.array([len(output["next_state"]) for output in outputs]).reshape(4, -1).max(1)
    assert sizes[3] <= 1.1 * sizes[1]
    assert outputs[0]["classes"].tolist() == ["bow", "clap", "squat", "wave"]
    assert "squat" in [
        label for output in iter_graph_outputs(session, FRAMES, [30, 0, 0.5]) for label in output["label"]
    ]
    early = [(*output["label"], *output["ended"]) for output in iter_graph_outputs(session, FRAMES, [30, 1])]
    assert early.index(("wave", False)) < early.index(("wave", True))


@pytest.mark.parametrize("batch_size", [2, 7, 64, 5000])
def test_the_graph_gives_the_same_events_for_any_batch_size(onnx_path, batch_size):
    def collect_events(outputs):
        keys = ("label", "start", "end", "count", "known_by")
        return [event for output in outputs for event in zip(*(output[key].tolist() for key in keys), strict=True)]

    session = onnxruntime.InferenceSession(onnx_path)
    empty_frames = np.zeros((31, 20, 3), np.float32)
    frames = np.concatenate(
        [
            empty_frames,
            FRAMES[:105],
            empty_frames[:29],
            FRAMES[:105],
            empty_frames[:30],
            FRAMES,
            empty_frames,
            FRAMES[:105],
            empty_frames,
        ]
    )
    expected = collect_events(iter_graph_outputs(session, frames, [30]))
    assert [label for label, *_ in expected] == ["wave", "wave", "wave", "bow", "wave"]
    assert collect_events(iter_graph_outputs(session, frames, [30], batch_size)) == expected


def test_encoded_frame_counts_are_exact_for_ten_years():
    encode_integers, decode_integers = define_integer_codec(NUMPY_DIALECT)
    integers = np.array([-1, 0, 2**24 + 1, 30 * 3600 * 24 * 3650])
    assert decode_integers(encode_integers(integers)).tolist() == integers.tolist()


def test_a_stream_file_also_predicts_clips(open_set_model, exported_model):
    actual = exported_model.predict(PROBE_CLIPS, top=1, threshold={"squat": 0.5})
    expected = open_set_model.predict(PROBE_CLIPS, top=1)
    assert_results_match(
        *([replace(prediction, top=()) for prediction in predictions] for predictions in (actual, expected))
    )
    assert (exported_model.classes, exported_model.version, exported_model.input_spec) == (
        open_set_model.classes,
        open_set_model.version,
        open_set_model.input_spec,
    )


def test_the_commands_need_neither_torch_nor_a_registry(onnx_path, tmp_path):
    write_npz(RECORDING, tmp_path / "day.npz")
    script = f"""
import sys
from contextlib import suppress
sys.modules["torch"] = None
from increhar_cli.main import main
for command in ("segment", "watch", "predict"):
    with suppress(SystemExit):
        main([command, "day.npz", "--json", "--model", {str(onnx_path)!r}])
"""
    stdout = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    *events, prediction = map(json.loads, stdout.splitlines())
    assert [event["label"] for event in events] == ["wave", "bow"] * 2 and prediction["clip"] == "day.npz"
    assert [path.name for path in tmp_path.iterdir()] == ["day.npz"]


@pytest.mark.parametrize(("program", "example"), [(sys.executable, "onnx_stream.py"), ("node", "onnx_stream.mjs")])
def test_the_examples_print_the_events(onnx_path, exported_model, program, example):
    if program == "node" and not (shutil.which("node") and (ROOT / "examples/node_modules/onnxruntime-web").exists()):
        pytest.skip("needs Node.js and `npm install` in examples/")
    lines = "".join(f"{json.dumps(frame)}\n" for frame in FRAMES.tolist())
    stdout = subprocess.check_output([program, ROOT / "examples" / example, onnx_path, "30"], input=lines, text=True)
    events = exported_model.segment(FRAMES, fps=30)
    assert (
        stdout.splitlines()
        == [f"{event.label} x{len(event.repeats)}: frames {event.start} to {event.end}" for event in events]
        != []
    )


def test_the_file_contains_no_clip_names_or_paths(onnx_path, open_set_model):
    content = onnx_path.read_bytes()
    assert str(ROOT).encode() not in content and str(onnx_path.parent).encode() not in content
    assert not any(
        record.source.encode() in content for records in open_set_model.stored_clips().values() for record in records
    )


@pytest.mark.parametrize("corrupt", [lambda content: b"", lambda content: content[:5000], lambda content: b"text"])
def test_a_damaged_file_is_rejected(onnx_path, tmp_path, corrupt):
    (tmp_path / "bad.onnx").write_bytes(corrupt(onnx_path.read_bytes()))
    with pytest.raises(IncreharError, match="Export the model again"):
        increhar.load(tmp_path / "bad.onnx")


def test_options_that_a_file_does_not_support_are_rejected(onnx_path, exported_model, cli):
    with pytest.raises(IncreharError, match=str(Parameter("mirror", False))):
        exported_model.segment(FRAMES, mirror=False)
    assert "one version" in cli("predict", "clip.npy", "--model", onnx_path, "--version", 1).stderr
    assert "is not a file" in cli("predict", "clip.npy", "--model", "absent.onnx").stderr


def test_a_zeroed_block_at_any_offset_fails_the_checksum(onnx_path, tmp_path):
    content = onnx_path.read_bytes()
    nonzero_offsets = np.flatnonzero(np.frombuffer(content[:-511], np.uint8))  # some constants are all zeros
    for offset in nonzero_offsets[np.linspace(0, len(nonzero_offsets) - 1, 12).astype(int)]:
        (tmp_path / "bad.onnx").write_bytes(content[:offset] + bytes(512) + content[offset + 512 :])
        with pytest.raises(IncreharError, match="checksum does not match"):
            increhar.load(tmp_path / "bad.onnx")


def test_the_checksum_is_an_ordinary_metadata_property(onnx_path):
    import onnx

    assert onnx.load(onnx_path).metadata_props[-1].key == "sha256"
    assert onnx.load(onnx_path).SerializeToString() == onnx_path.read_bytes()


def test_an_exported_stream_measures_its_frame_rate(exported_model):
    stream = exported_model.stream()
    frames = [{"time": index / 10, "points": frame} for index, frame in enumerate(FRAMES[::3])]
    assert_results_match(
        collect_stream_events(stream, frames), collect_stream_events(exported_model.stream(fps=10), frames)
    )
