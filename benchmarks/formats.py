"""Accuracy on noisy poses, and the time and memory to read each file format."""

import os
import pickle
import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow
from pyarrow import parquet

from benchmarks.data import BenchmarkData
from benchmarks.hands import load_bisindo
from benchmarks.markdown import format_header, format_row
from increhar import Recipe, Recognizer, inspect, read_clips, write_npz
from increhar.skeleton.figure import generate

SAMPLE_PATHS = (
    "mediapipe-npy/holistic-1662/MP_Data/hello/0",
    "mediapipe-csv/pandas-index-txt",
    "mediapipe-json/pushup",
    "movenet-json/pushup",
    "openpose-body25/soccer-kick",
    "yolo-txt/xyconf-56",
    "alphapose/upfall-coco17",
    "mmpose/video-h36m-3d",
    "kinetics-skeleton/user-made",
    "kinect-v2-csv/labanotation/Ges01_wavehand.csv",
)
BULK_CLIP_COUNT = 1000
TABLE_FRAME_COUNTS = {"csv": 90_000, "long.csv": 50_000, "lists.csv": 20_000, "parquet": 90_000, "xlsx": 5_000}


def measure_noisy_poses(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    yield format_header("Case", "Accuracy")
    signs = load_bisindo(data)
    initial_classes = dict(list(signs.train.items())[:4])
    model = Recognizer.create(data.create_directory(), initial_classes, recipe=recipe, device=device)
    for name in list(signs.train)[4:]:
        model.add_class(name, signs.train[name])
    yield format_row(
        "BISINDO signs as downloaded: `init` on four, then three added", f"{model.evaluate(signs.test).accuracy:.1%}"
    )

    (split,) = data.load_splits("penn-action")
    model = Recognizer.create(data.create_directory(), split.train, recipe=recipe, device=device)
    rng = np.random.default_rng(0)
    masked_test = {
        name: [
            replace(clip, points=clip.points * (rng.random((*clip.points.shape[:3], 1), np.float32) >= 0.2))
            for clip in clips
        ]
        for name, clips in split.test.items()
    }
    yield format_row("Penn Action, `init` on all classes", f"{model.evaluate(split.test).accuracy:.1%}")
    yield format_row(
        "The same, with a fifth of the test clips' joints dropped", f"{model.evaluate(masked_test).accuracy:.1%}"
    )


def measure_readers(temporary_directory: Path) -> Iterator[str]:
    yield format_header("Table", "100 frames", "Frames", "Size", "Time", "Peak memory of its arrays")
    for suffix, frame_count in TABLE_FRAME_COUNTS.items():
        small_path = write_table(temporary_directory / f"100.{suffix}", 100)
        large_path = write_table(temporary_directory / f"{frame_count}.{suffix}", frame_count)
        inspect(small_path)  # warm-up
        yield format_row(
            suffix,
            f"{1000 * _measure_cpu_seconds([small_path]):.0f} ms",
            f"{frame_count:,}",
            f"{large_path.stat().st_size / 1e6:.0f} MB",
            f"{_measure_cpu_seconds([large_path]):.1f} s",
            f"{_measure_peak_bytes([large_path]) / 1e6:.0f} MB",
        )
    yield ""
    if "INCREHAR_FORMATS" not in os.environ:
        yield "Set INCREHAR_FORMATS to the directory of sample files to time the readers."
        return
    yield format_header("Format", "Frames", "One clip", f"{BULK_CLIP_COUNT:,} clips", "Peak memory, 1 clip", "10 clips")
    sample_directory = Path(os.environ["INCREHAR_FORMATS"])
    real_samples = [sample_directory / path for path in SAMPLE_PATHS]
    for path in (*real_samples, *_write_generated_samples(temporary_directory)):
        (summary,) = inspect(path)
        yield format_row(
            summary.format,
            summary.frames,
            f"{1000 * _measure_cpu_seconds([path]):.1f} ms",
            f"{_measure_cpu_seconds([path] * BULK_CLIP_COUNT):.1f} s",
            *(f"{_measure_peak_bytes([path] * count) / 1e6:.1f} MB" for count in (1, 10)),
        )
    if find_spec("mediapipe"):
        video_path = sample_directory / "video/pushup"
        (summary,) = inspect(video_path)
        milliseconds = 1000 * _measure_cpu_seconds([video_path])
        yield format_row("video, not cached", summary.frames, f"{milliseconds:,.0f} ms", "", "", "")


def write_table(path: Path, frame_count: int) -> Path:
    """Write MediaPipe's 33 landmarks to six decimals. The suffix of `path` is a key of `TABLE_FRAME_COUNTS`."""
    points = np.random.default_rng(0).uniform(0.1, 0.9, (frame_count, 33, 4)).round(6)
    header = [f"{axis}{joint}" for joint in range(33) for axis in "xyzv"]
    rows = points.reshape(frame_count, -1)
    if path.suffix == ".parquet":
        parquet.write_table(pyarrow.table(list(rows.T), header), path)
    elif path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for row in (header, *rows.tolist()):
            workbook.active.append(row)
        workbook.save(path)
    elif path.name.endswith("lists.csv"):
        path.write_text("".join(",".join(f'"{joint}"' for joint in frame) + "\n" for frame in points.tolist()))
    else:
        if path.name.endswith("long.csv"):
            header = ["frame", "landmark", "x", "y", "z", "visibility"]
            rows = np.c_[np.indices((frame_count, 33)).reshape(2, -1).T, points.reshape(-1, 4)]
        np.savetxt(path, rows, "%.6g", ",", header=",".join(header), comments="")
    return path


def _write_generated_samples(directory: Path) -> list[Path]:
    """Write one clip in each format that has no real sample."""
    (clip,) = read_clips(generate("wave", 1), "kinect-v2")
    np.save(directory / "a.npy", clip.points)
    write_npz(clip, directory / "a.npz")
    (directory / "a.pkl").write_bytes(pickle.dumps([{"keypoint": clip.points}]))
    unused_fields = " 0" * 9
    ntu_frames = [
        "\n".join(["1", f"7{unused_fields}", "25", *(f"{x} {y} {z}{unused_fields}" for x, y, z in frame)])
        for frame in clip.points[0]
    ]
    (directory / "a.skeleton").write_text("\n".join([str(clip.frame_count), *ntu_frames]))
    return sorted(directory.glob("a.*"))


def _measure_cpu_seconds(paths: list[Path]) -> float:
    start = time.process_time()
    inspect(paths)
    return time.process_time() - start


def _measure_peak_bytes(paths: list[Path]) -> int:
    tracemalloc.start()
    inspect(paths)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes
