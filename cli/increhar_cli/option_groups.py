"""Groups of options that commands share, and the decorator that adds a group to a command's signature."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from typer import BadParameter

from increhar import Recognizer, load
from increhar.base_recognizer import BaseRecognizer
from increhar.readers.options import ReadOptions
from increhar.recognizer import ChangeOptions
from increhar.sources.pose_estimation import DEFAULT_MAX_VIDEO_PEOPLE
from increhar_cli import options, terminal


class OptionGroup:
    """Base class of dataclasses whose fields are command-line options."""


@dataclass(frozen=True)
class StreamReadGroup(OptionGroup):
    """How to read a camera or an untrimmed recording."""

    layout: options.LayoutOption = None
    up: options.UpAxisOption = None
    frame_size: options.FrameSizeOption = None
    pose_model: options.PoseModelOption = None
    fps: options.FpsOption = None
    format: options.FormatOption = None

    def to_keywords(self) -> ReadOptions:
        return cast(ReadOptions, dict(vars(self)))


@dataclass(frozen=True)
class ClipReadGroup(StreamReadGroup):
    """How to read files, and how to split them into clips."""

    stills: options.StillsOption = False
    window: options.WindowOption = None


@dataclass(frozen=True)
class TrainingGroup(OptionGroup):
    """The configuration of a model that is trained from scratch."""

    clusters: options.ClustersOption = None
    recipe: options.RecipeOption = None
    encoder: options.EncoderOption = None


@dataclass(frozen=True)
class ChangeGroup(OptionGroup):
    """The registry to change, the conditions of the commit, and the format of the result."""

    max_drop: options.MaxDropOption = None
    dry_run: options.DryRunOption = False
    registry: options.RegistryOption = options.DEFAULT_REGISTRY
    device: options.DeviceOption = "auto"
    seed: options.SeedOption = 0
    wait: options.WaitOption = options.DEFAULT_WAIT_SECONDS
    as_json: options.JsonOption = False

    def create_recognizer(self) -> Recognizer:
        return options.create_recognizer(self.registry, self.device, self.wait)

    def to_keywords(self) -> ChangeOptions:
        return ChangeOptions(seed=self.seed, dry_run=self.dry_run, max_drop=self.max_drop)


@dataclass(frozen=True)
class RecognitionGroup(OptionGroup):
    """The conditions under which a movement counts as known."""

    threshold: options.ThresholdsOption = None
    mirror: options.MirrorOption = True

    def to_keywords(self) -> dict[str, Any]:
        return {"threshold": options.parse_thresholds(self.threshold), "mirror": self.mirror}


@dataclass(frozen=True)
class ModelSourceGroup(OptionGroup):
    """The model to run: an exported file, or a version in a registry."""

    model: options.ModelFileOption = None
    version: options.VersionOption = None
    registry: options.RegistryOption = options.DEFAULT_REGISTRY
    device: options.DeviceOption = "auto"

    def load_recognizer(self) -> BaseRecognizer:
        if self.model is None:
            return options.create_recognizer(self.registry, self.device, version=self.version)
        if self.version is not None or self.device.casefold() not in ("auto", "cpu"):
            raise BadParameter("A file holds one version, and runs on the CPU. Leave out --version and --device.")
        return load(self.model, progress=terminal.show_progress)


@dataclass(frozen=True)
class VideoGroup(OptionGroup):
    """The annotated output video, and the limit of pose estimation."""

    out: options.OutputVideoOption = None
    max_people: options.MaxPeopleOption = DEFAULT_MAX_VIDEO_PEOPLE

    def to_keywords(self) -> dict[str, Any]:
        return dict(vars(self))


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each `OptionGroup` parameter of `command` with the fields of that group.

    Typer reads options from a flat signature. The returned function takes all of them as keywords, and calls `command`
    with one instance per group.
    """
    group_types: dict[str, type[OptionGroup]] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and issubclass(parameter.annotation, OptionGroup):
            group_types[name] = parameter.annotation
            parameters += _get_group_parameters(parameter.annotation)
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    def run_command(**arguments: Any) -> None:
        groups = {name: _pop_group(group_type, arguments) for name, group_type in group_types.items()}
        command(**arguments, **groups)

    functools.update_wrapper(run_command, command)
    vars(run_command)["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _get_group_parameters(group_type: Any) -> list[inspect.Parameter]:
    return [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type)
        for name, field in group_type.__dataclass_fields__.items()
    ]


def _pop_group(group_type: Any, arguments: dict[str, Any]) -> OptionGroup:
    return group_type(**{name: arguments.pop(name) for name in group_type.__dataclass_fields__ if name in arguments})
