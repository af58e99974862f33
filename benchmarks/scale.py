"""Time and memory at the size of NTU RGB+D 120, on generated clips."""

from collections.abc import Iterator
from dataclasses import replace

import yaml

from benchmarks import generated_data
from benchmarks.data import BenchmarkData
from benchmarks.markdown import format_duration, format_header, format_row
from benchmarks.timing import INCREHAR, measure_median, measure_process
from increhar import Recipe, Recognizer
from increhar.store.snapshot import Snapshot
from increhar_registry import Registry

CLASS_COUNTS = (12, 27, 120)
CLIPS_PER_CLASS = 950
PREDICTION_CLIP_COUNT = 1000


def measure_scale(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    """`init` runs its minimum step count, and `add-class` its default one."""
    short_recipe = data.temporary_directory / "short.yaml"
    classes = data.create_directory()
    short_recipe.write_text(yaml.safe_dump(replace(recipe, encoder_epochs=0).to_dict()))
    new_class = generated_data.write_class(data.create_directory() / "new", CLASS_COUNTS[-1], CLIPS_PER_CLASS, 2)
    yield format_header(
        "Classes", "Clips", "`init`", "Its memory", "`add-class`", "Its memory", "`predict`, clips per second"
    )
    for previous_count, class_count in zip((0, *CLASS_COUNTS), CLASS_COUNTS, strict=False):
        for index in range(previous_count, class_count):
            generated_data.write_class(classes / f"class {index}", index, CLIPS_PER_CLASS, 2)
        registry = data.create_directory()
        options = ("--layout", generated_data.LAYOUT, "--registry", registry, "--device", device)
        init_cost = measure_process(*INCREHAR, "init", "--data", classes, "--recipe", short_recipe, *options)
        add_cost = measure_process(*INCREHAR, "add-class", "--name", "new", "--data", new_class, *options)
        model = Recognizer.open(registry, version=1, device=device)
        test_clips = [
            clip
            for index in range(class_count)
            for clip in generated_data.generate_clips(index, PREDICTION_CLIP_COUNT // class_count, 2, seed=1)
        ]
        clips_per_second = len(test_clips) / measure_median(lambda: model.predict(test_clips), 5)  # noqa: B023
        costs = (
            cell
            for cost in (init_cost, add_cost)
            for cell in (format_duration(cost.seconds), f"{cost.gigabytes:.1f} GB")
        )
        yield format_row(class_count, f"{class_count * CLIPS_PER_CLASS:,}", *costs, f"{clips_per_second:,.0f}")


def measure_many_classes(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    """Measure the bytes that one `add-class` writes. Training is shortened, as sizes do not depend on it."""
    short_recipe = replace(recipe, encoder_steps=1, encoder_epochs=0, expert_steps=1, detector_effort=0.001)
    yield format_header("Classes", "Clusters", "`add-class` writes", "Of that, the arbiter", "Time", "Its memory")
    for class_count, clusters in ((75, None), (300, None), (300, 32)):
        classes = {
            f"class {index}": list(generated_data.generate_clips(index, 5, 1)) for index in range(class_count - 1)
        }
        registry = data.create_directory()
        new_class = generated_data.write_class(data.create_directory() / "new", class_count, 5, 1)
        Recognizer.create(
            registry, classes, recipe=short_recipe, clusters=clusters, layout=generated_data.LAYOUT, device=device
        )
        existing_blobs = set((registry / "blobs").iterdir())
        cost = measure_process(
            *INCREHAR, "add-class", "--name", "new", "--data", new_class, "--registry", registry, "--device", device
        )
        state = Snapshot(Registry(registry)).state
        megabytes_by_blob = {
            path.stem: path.stat().st_size / 1e6 for path in set((registry / "blobs").iterdir()) - existing_blobs
        }
        size_cells = (f"{size:.1f} MB" for size in (sum(megabytes_by_blob.values()), megabytes_by_blob[state.arbiter]))
        yield format_row(
            class_count, state.cluster_count, *size_cells, format_duration(cost.seconds), f"{cost.gigabytes:.1f} GB"
        )
