"""Tiny real models and generated clips, shared by the tests and by the processes that they start."""

import multiprocessing
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

from increhar import Recipe, Recognizer, write_npz
from increhar.config.recipe import get_recipe
from increhar.skeleton.figure import ACTIVITIES, generate, join
from increhar.sources.pose_models import HAND_LANDMARKER, HOLISTIC_LANDMARKER, POSE_LANDMARKER
from increhar.sources.video_writer import AtomicVideoWriter

TINY_RECIPE = Recipe(
    frames=16,
    channels=(16, 32),
    strides=(2, 2),
    encoder_steps=60,
    encoder_epochs=0,
    expert_steps=15,
    pretrain_epochs=0,
    detector_width=8,
    bundled_encoder="none",  # most tests of storage and commands need no 1.5 MB encoder
)
# Trains long enough to reject untaught movements, and has a detector that finds events.
OPEN_SET_RECIPE = replace(
    TINY_RECIPE, frames=32, encoder_steps=300, expert_steps=40, detector_width=96, bundled_encoder="auto"
)
CLIP_ONLY_RECIPE = replace(TINY_RECIPE, detector_effort=0)
TINY_PAPER_RECIPE = replace(
    get_recipe("paper-small"), frames=20, channels=(8, 16), strides=(2, 2), gru_units=16, clusters=3, batch=16,
    encoder_steps=40, encoder_epochs=0, expert_steps=60, expert_epochs=0, expert_learning_rate=0.02,
)  # fmt: skip
INITIAL_CLASSES = ("bow", "clap", "squat", "wave")
ADDED_CLASSES = tuple(name for name in ACTIVITIES if name not in INITIAL_CLASSES)
PROBE_CLIPS = [clip for name in ACTIVITIES for clip in generate(name, 2, seed=99)]


def generate_class_clips(names, clip_count=15, seed=0):
    return {name: generate(name, clip_count, seed) for name in names}


def make_mirrored_clip(clip):
    return replace(clip, points=clip.points[:, :, clip.layout.mirror_indices] * np.array([-1, 1, 1], np.float32))


def generate_recording(*names, gap_frames=40, seed=5):
    """Return an untrimmed recording of the activities `names`, and the (start, end) frames of each."""
    return join([generate(name, 1, seed + index)[0] for index, name in enumerate(names)], gap_frames)


def write_labelled_recording(directory, name, *activities, gap_frames=50, seed=5, unlabelled=()):
    """Write a recording of `activities` and its label file, which omits the `unlabelled` ones."""
    recording, spans = generate_recording(*activities, gap_frames=gap_frames, seed=seed)
    directory.mkdir(parents=True, exist_ok=True)
    write_npz(recording, directory / f"{name}.npz")
    rows = [
        f"{start},{end},{label}"
        for label, (start, end) in zip(activities, spans, strict=True)
        if label not in unlabelled
    ]
    (directory / f"{name}.csv").write_text("\n".join(["start_frame,end_frame,label", *rows]))
    return recording, spans


def collect_stream_events(stream, frames):
    return [event for frame in frames for event in stream.push(frame)] + stream.finish()


def get_event_labels(events):
    return [event.label for event in events]


def create_tiny_model(path, classes, **options):
    return Recognizer.create(path, classes, **{"recipe": TINY_RECIPE, "device": "cpu"} | options)


def predict_probe_clips(model):
    """Return the predictions for PROBE_CLIPS without the version number, for comparing models."""
    return [(result.label, result.confidence, result.cluster, result.top) for result in model.predict(PROBE_CLIPS)]


def save_npy_clips(directory, clips):
    directory.mkdir(parents=True, exist_ok=True)
    for index, clip in enumerate(clips):
        np.save(directory / f"{index}.npy", clip.points[0])
    return directory


def read_directory_contents(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file() and path.name != "lock"}


def flip_bit(path, relative_offset=0.5):
    content = bytearray(path.read_bytes())
    content[int(relative_offset * len(content))] ^= 1
    path.write_bytes(content)


def build_corruption_strategy(original):
    """Return a Hypothesis strategy that changes up to five of the input bytes, and may truncate them."""

    def corrupt_bytes(changes, length):
        content = bytearray(original)
        for offset, value in changes:
            content[offset] = value
        return bytes(content[:length])

    offsets = st.integers(0, len(original) - 1)
    byte_values = st.sampled_from(list(b'0123456789,;.e-"\n []{}')) | st.integers(0, 255)
    return st.builds(corrupt_bytes, st.lists(st.tuples(offsets, byte_values), max_size=5), st.none() | offsets)


def make_os_error_stub(code):
    def raise_os_error(*arguments, **options):
        raise OSError(code, os.strerror(code))

    return raise_os_error


def get_blob_file(registry, name):
    return registry / "blobs" / f"{name}.safetensors"


def make_interrupting_progress(step):
    """Return a progress callback that raises KeyboardInterrupt at training step `step`."""

    def iter_until_interrupt(items, title):
        for index, item in enumerate(items):
            if title.startswith("Training") and index == step:
                raise KeyboardInterrupt
            yield item

    return iter_until_interrupt


def require_real_data_set(name):
    if "INCREHAR_DATA" not in os.environ:
        pytest.skip("INCREHAR_DATA is not set")
    return Path(os.environ["INCREHAR_DATA"]) / name


def require_format_sample(name):
    if "INCREHAR_FORMATS" not in os.environ:
        pytest.skip("INCREHAR_FORMATS is not set")
    return Path(os.environ["INCREHAR_FORMATS"]) / name


def require_pose_models():
    """Skip the test unless MediaPipe's models are cached, because tests must not download them."""
    pytest.importorskip("mediapipe")
    if not all(model.cache_path.is_file() for model in (POSE_LANDMARKER, HAND_LANDMARKER, HOLISTIC_LANDMARKER)):
        pytest.skip(f"needs MediaPipe's three models in {POSE_LANDMARKER.cache_path.parent}")


def write_video(path, images, fps=30):
    video = AtomicVideoWriter(path, fps)
    for image in images:
        video.write_image(image)
    video.commit_file()
    return path


def start_process(function, *arguments):
    """Run `function` in a real process. The fork server preloads torch, so it starts quickly."""
    context = get_forkserver_context()
    process = context.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def get_forkserver_context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["increhar.changes.fitting", "pytest"])
    return context
