"""The cost of every command and its Python call, on a small and a large data set that were not used for tuning."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import yaml

import increhar
from benchmarks.data import BenchmarkData
from benchmarks.generated_data import LAYOUT, write_class
from benchmarks.markdown import format_duration, format_header, format_row
from benchmarks.timing import INCREHAR, ProcessCost, measure_call, measure_process
from increhar import Recipe, Recognizer, read_clips, write_npz

LARGE_CLASS_COUNT = 30
LARGE_CLIPS_PER_CLASS = 150


@dataclass(frozen=True)
class InputPaths:
    """`new_class` holds a class that `train` lacks, and `extra_clips` more clips of that class."""

    train: Path
    test: Path
    new_class: Path
    extra_clips: Path
    recipe: Path


def measure_commands(data: BenchmarkData, recipe: Recipe, device: str) -> Iterator[str]:
    small_costs = dict(_measure_costs(_write_small_inputs(data, recipe), data, device))
    large_costs = dict(_measure_costs(_write_large_inputs(data, recipe), data, device))
    yield format_header("Command", "Small", "Memory", "In Python", "Large", "Memory", "In Python")
    for name in small_costs:
        yield format_row(f"`{name}`", *small_costs[name], *large_costs[name])
    source = data.download_directory / "sbu-kinect"
    prepare_cost = measure_process(*INCREHAR, "prepare", "sbu-kinect", source, data.create_directory())
    call_seconds = measure_call(lambda: increhar.prepare("sbu-kinect", source, data.create_directory()))
    yield format_row("`prepare`", *_format_cost(prepare_cost), format_duration(call_seconds), "", "", "")
    demo_cost = measure_process(*INCREHAR, "demo", "--device", device)
    yield format_row("`demo`", *_format_cost(demo_cost), "", "", "", "")


def _format_cost(cost: ProcessCost) -> list[str]:
    return [format_duration(cost.seconds), f"{cost.gigabytes:.2f} GB"]


def _write_small_inputs(data: BenchmarkData, recipe: Recipe) -> InputPaths:
    directory = shutil.copytree(data.prepare_data_set("sbu-kinect"), data.create_directory() / "small")
    name = min(path.name for path in (directory / "train").iterdir())
    (directory / "recipe.yaml").write_text(yaml.safe_dump(recipe.to_dict()))
    new_class = (directory / "train" / name).rename(directory / "new")
    extra_clips = (directory / "test" / name).rename(directory / "more")
    return InputPaths(directory / "train", directory / "test", new_class, extra_clips, directory / "recipe.yaml")


def _write_large_inputs(data: BenchmarkData, recipe: Recipe) -> InputPaths:
    """The recipe trains from scratch for its minimum step count, so that training does not hide the other costs."""
    directory = data.create_directory()
    for index in range(LARGE_CLASS_COUNT):
        write_class(directory / "train" / f"class {index}", index, LARGE_CLIPS_PER_CLASS, 1)
        write_class(directory / "test" / f"class {index}", index, LARGE_CLIPS_PER_CLASS // 2, 1, seed=1)
    short_recipe = replace(recipe, encoder_epochs=0, pretrain_epochs=0)
    (directory / "recipe.yaml").write_text(yaml.safe_dump(short_recipe.to_dict()))
    new_class = write_class(directory / "new", LARGE_CLASS_COUNT, LARGE_CLIPS_PER_CLASS, 1)
    extra_clips = write_class(directory / "more", LARGE_CLASS_COUNT, LARGE_CLIPS_PER_CLASS, 1, seed=1)
    return InputPaths(directory / "train", directory / "test", new_class, extra_clips, directory / "recipe.yaml")


def _measure_costs(inputs: InputPaths, data: BenchmarkData, device: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each command's name and table cells. The commands run in sequence on one registry, the calls on another."""
    train = inputs.train
    test = inputs.test
    recipe = inputs.recipe
    cli_directory = data.create_directory()
    api_directory = data.create_directory()
    layout = (read_clips(inputs.new_class)[0].layout or increhar.get_layout(LAYOUT)).name
    clips = read_clips(test, layout)[::10]
    points = np.concatenate([clip.points for clip in clips], 1)
    recording = api_directory / "recording.npz"
    write_npz(replace(clips[0], points=points, confidence=None), recording)
    model = Recognizer(api_directory / "registry", device=device)
    removed_clip = sorted(inputs.new_class.iterdir())[0]
    registry_options = ("--registry", cli_directory / "registry")
    model_options = ("--device", device, *registry_options)
    training_options = ("--data", train, "--recipe", recipe, "--layout", layout)
    steps: dict[str, tuple[tuple[object, ...], Callable[[], object]]] = {
        "inspect": ((train,), lambda: increhar.inspect(train)),
        "pretrain": (
            (*training_options, "--out", cli_directory / "encoder", "--device", device),
            lambda: increhar.pretrain(train, api_directory / "encoder", recipe=recipe, layout=layout, device=device),
        ),
        "init": ((*training_options, *model_options), lambda: model.init(train, recipe=recipe, layout=layout)),
        "add-class": (
            ("--name", "new", "--data", inputs.new_class, *model_options),
            lambda: model.add_class("new", inputs.new_class),
        ),
        "add-clips": (
            ("--name", "new", "--data", inputs.extra_clips, *model_options),
            lambda: model.add_clips("new", inputs.extra_clips),
        ),
        "predict": ((test, "--json", *model_options), lambda: model.predict(test)),
        "evaluate": (("--data", test, *model_options), lambda: model.evaluate(test)),
        "segment": ((recording, *model_options), lambda: model.segment(recording)),
        "watch": ((recording, *model_options), lambda: list(model.watch(recording))),
        "record": (
            ("--name", "take", "--out", cli_directory, "--countdown", "0", "--seconds", "1", "--takes", "3", recording),
            lambda: increhar.record("take", api_directory, recording, countdown=0, seconds=1, takes=3),
        ),
        "report": (
            ("--out", cli_directory / "page.html", *model_options),
            lambda: model.report(api_directory / "page.html"),
        ),
        "export": (
            ("--out", cli_directory / "model.onnx", *registry_options),
            lambda: model.export(api_directory / "model.onnx"),
        ),
        "add-clips --background": (("--data", recording, *model_options), lambda: model.add_background(recording)),
        "rollback": (registry_options, model.rollback),
        "set-threshold": (("0.4", *registry_options), lambda: model.set_threshold(0.4)),
        "remove-clips": ((removed_clip, *model_options), lambda: model.remove_clips(str(removed_clip))),
        "remove-class": (("--name", "new", *model_options), lambda: model.remove_class("new")),
        "rebuild": (model_options, model.rebuild),
        "adapt": (("--data", test, *model_options), lambda: model.adapt(test)),
        "versions": (registry_options, model.versions),
        "show": (registry_options, model.show),
        "verify": (registry_options, model.verify),
        "gc --keep 1": (("--yes", *registry_options), lambda: model.gc(1)),
    }
    for name, (arguments, call) in steps.items():
        if name != "export" or find_spec("onnx"):
            cost = measure_process(*INCREHAR, *name.split(), *arguments)
            yield name, [*_format_cost(cost), format_duration(measure_call(call))]
