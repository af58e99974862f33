"""Wrote `format_2/`. Run it only with the released commit ec300a4 installed: it uses that commit's module names."""

import json
import shutil
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from increhar.skeleton.figure import generate, join

import increhar
from increhar import Clip, Recipe, Recognizer, write_npz

FIXTURE_DIRECTORY = Path(__file__).parent / "format_2"
FPS = 15  # half of the generator's rate, which keeps the fixture small
RECIPE = Recipe(
    channels=(16, 32),
    strides=(2, 2),
    encoder_steps=400,
    encoder_epochs=0,
    expert_steps=120,
    clusters=2,
    detector_width=32,
    detector_effort=3,
)
ACTIVITIES = ("bow", "clap", "kick", "march", "punch", "squat", "stretch", "wave", "yawn")


def generate_clips(activity, count, seed=0, seconds=None):
    """Return `count` clips at FPS, each resampled to last `seconds` if that is given."""
    clips = []
    for clip in generate(activity, count, seed):
        frame_count = clip.frames // 2 if seconds is None else round(FPS * seconds)
        indices = np.linspace(0, clip.frames - 1, frame_count).round().astype(int)
        clips.append(replace(clip, points=clip.points[:, indices], fps=FPS))
    return clips


def generate_stills(activity, count, seed=0):
    """Return the middle frame of `count` clips as stills."""
    poses = np.stack([clip.points[0, clip.frames // 2] for clip in generate(activity, count, seed)])
    return increhar.read_clips(poses, "kinect-v1", stills=True)


def write_labelled_recording(directory, seed):
    labels = np.random.default_rng(seed).permutation(["bow", "clap", "wave"] * 2).tolist()
    clips = [generate_clips(label, 1, 10 * seed + index)[0] for index, label in enumerate(labels)]
    recording, spans = join(clips, rest=20)
    write_npz(recording, directory / f"recording-{seed}.npz")
    rows = [f"{start},{end},{label}" for label, (start, end) in zip(labels, spans, strict=True)]
    (directory / f"recording-{seed}.csv").write_text("\n".join(["start_frame,end_frame,label", *rows]))


def write_registry(path):
    with tempfile.TemporaryDirectory() as temporary_directory:
        data_directory = Path(temporary_directory) / "recordings"
        data_directory.mkdir()
        for seed in range(1, 6):
            write_labelled_recording(data_directory, seed)
        model = Recognizer.create(path, data_directory, recipe=RECIPE, device="cpu")
    model.add_class("yawn", generate_clips("yawn", 10))
    model.add_background(join(generate_clips("punch", 2), rest=10)[0])
    model.add_class("stretch", generate_stills("stretch", 20))
    model.add_classes({"drop": generate_clips("squat", 10, 0, 0.7), "sink": generate_clips("squat", 10, 1, 4)})
    model.set_threshold(0.3, "wave")
    model.add_class("kick", generate_clips("kick", 3))
    model.rollback()
    (path / "lock").unlink()
    shutil.rmtree(path / "cache", ignore_errors=True)


def write_probes(directory):
    probes: dict[str, Clip] = {}
    for activity in ACTIVITIES:
        for index, clip in enumerate(generate_clips(activity, 2, seed=99)):
            probes[f"{activity}-{index}"] = clip
    probes["drop"] = generate_clips("squat", 1, 98, 0.7)[0]
    probes["sink"] = generate_clips("squat", 1, 98, 4)[0]
    wave = probes["wave-0"]
    probes["wave-mirrored"] = replace(wave, points=wave.points[:, :, wave.layout.opposites] * np.float32([-1, 1, 1]))
    directory.mkdir()
    for name, clip in probes.items():
        write_npz(clip, directory / f"{name}.npz")


def serialize_events(events):
    return [asdict(event) | {"source": Path(event.source).name} for event in events]


def main():
    registry = FIXTURE_DIRECTORY / "registry"
    write_registry(registry)
    write_probes(FIXTURE_DIRECTORY / "probes")
    write_npz(generate_stills("stretch", 2, 98)[0], FIXTURE_DIRECTORY / "still.npz")
    recording = FIXTURE_DIRECTORY / "recording.npz"
    clips = [generate_clips(activity, 1, seed=97)[0] for activity in ("wave", "punch", "yawn", "bow", "clap")]
    write_npz(join(clips, rest=25)[0], recording)
    expected = {"predictions": {}, "events": {}}
    for version in range(1, 9):
        model = Recognizer.open(registry, version, device="cpu")
        predictions = model.predict(FIXTURE_DIRECTORY / "probes", top=1)
        predictions += model.predict(FIXTURE_DIRECTORY / "still.npz", top=1, stills=True)
        expected["predictions"][version] = [asdict(row) | {"clip": Path(row.clip).name} for row in predictions]
        expected["events"][version] = serialize_events(model.segment(recording))
    model.export(FIXTURE_DIRECTORY / "stream.onnx", stream=True)
    expected["exported_events"] = serialize_events(increhar.load(FIXTURE_DIRECTORY / "stream.onnx").segment(recording))
    (FIXTURE_DIRECTORY / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
