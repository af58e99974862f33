"""The individual options that several commands share. `option_groups` combines them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from increhar import Recognizer
from increhar.changes.draft import ChangeConfig
from increhar.config.recipe import BUILTIN_RECIPE_NAMES
from increhar.readers.file_formats import FILE_FORMATS
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS
from increhar_cli import terminal

DEFAULT_REGISTRY = Path(".increhar")
DEFAULT_WAIT_SECONDS = ChangeConfig.wait

RegistryOption = Annotated[
    Path, Option("--registry", envvar="INCREHAR_REGISTRY", description="The registry's directory.")
]
DeviceOption = Annotated[
    str, Option("--device", description="auto, cpu, cuda, cuda:N or mps. auto takes a CUDA GPU if there is one.")
]
SeedOption = Annotated[int, Option("--seed", description="Fixes the randomness of training.")]
JsonOption = Annotated[bool, Option("--json", description="Print JSON alone on standard output.")]
WaitOption = Annotated[
    float, Option("--wait", ge=0, metavar="SECONDS", description="How long to wait for another writer.")
]
DryRunOption = Annotated[bool, Option("--dry-run", description="Report what would happen, and change nothing.")]
MaxDropOption = Annotated[
    float | None,
    Option(
        "--max-drop",
        ge=0,
        metavar="POINTS",
        description="Refuse if the earlier classes lose more points (of 100) of accuracy, known clips or events.",
    ),
]
LayoutOption = Annotated[
    str | None,
    Option(
        "--layout",
        description=f"The joint order of files that name none: {', '.join(BUILTIN_LAYOUTS)}, or a YAML file.",
    ),
]
UpAxisOption = Annotated[
    str | None,
    Option("--up", description="The axis that points up, y, -y, z or -z, if it is not the layout's usual one."),
]
FrameSizeOption = Annotated[
    str | None,
    Option("--frame-size", metavar="WxH", description="The image that coordinates are fractions of, as 1280x720."),
]
PoseModelOption = Annotated[
    Path | None, Option("--pose-model", envvar="INCREHAR_POSE_MODEL", description="MediaPipe's .task file, for video.")
]
FpsOption = Annotated[
    float | None, Option("--fps", description="Frames in a second, for a source that does not say, or is wrong.")
]
FormatOption = Annotated[
    str | None,
    Option(
        "--format", metavar="NAME", description=f"Read the files as this, with no guessing: {', '.join(FILE_FORMATS)}."
    ),
]
StillsOption = Annotated[bool, Option("--stills", description="Every row, frame or picture is a sample of its own.")]
WindowOption = Annotated[
    float | None,
    Option("--window", metavar="SECONDS", description="Cut each long run of one class into takes this long."),
]
TimesOption = Annotated[
    Path | None,
    Option("--times", metavar="CSV", description="--data is one long recording: its takes' start and end times."),
]
ThresholdsOption = Annotated[
    list[str] | None,
    Option(
        "--threshold",
        metavar="[CLASS=]T",
        description="The familiarity, 0 to 1, below which a movement is unknown; 0.5 unless set. "
        "Repeat it for classes.",
    ),
]
MirrorOption = Annotated[
    bool, Option("--mirror/--no-mirror", description="Also recognise the mirror image of what was taught.")
]
VersionOption = Annotated[
    int | None, Option("--version", metavar="V", description="Use this version, not the current one.")
]
ModelFileOption = Annotated[
    Path | None,
    Option("--model", metavar="FILE.onnx", description="Use this exported file, with no registry or PyTorch."),
]
RecordingsArgument = Annotated[
    list[Path], Argument(metavar="PATH", description="Untrimmed recordings, or directories of them.")
]
ClassNameOption = Annotated[str, Option("--name", description="The class.")]
DataSetOption = Annotated[
    Path, Option("--data", description="A directory of clips per class, labelled recordings, or a table with labels.")
]
ClustersOption = Annotated[
    int | None,
    Option("--clusters", ge=1, description="By default the square root of the class count, and at least 3."),
]
OutputVideoOption = Annotated[
    Path | None,
    Option("--out", metavar="FILE.mp4", description="Write the video, with skeletons, labels and counts on it."),
]
MaxPeopleOption = Annotated[
    int,
    Option("--max-people", metavar="N", description="The most people to look for in a video. Each takes as much time."),
]
RecipeOption = Annotated[
    str | None,
    Option("--recipe", description=f"{', '.join(BUILTIN_RECIPE_NAMES)}, or a YAML file. A registry keeps its recipe."),
]
EncoderOption = Annotated[
    Path | None,
    Option("--encoder", description="A file from `pretrain`, or none to train one. Default: the bundled encoder."),
]


def parse_thresholds(arguments: list[str] | None) -> dict[str, float]:
    """Parse `[CLASS=]T` arguments into thresholds by class name. The key "" holds the one for all classes."""
    try:
        return {name: float(value) for name, _, value in (argument.rpartition("=") for argument in arguments or ())}
    except ValueError:
        raise BadParameter(
            "Give a number, or a class and a number, as in fall=0.2.", param_hint="--threshold"
        ) from None


def create_recognizer(
    registry: Path, device: str = "auto", wait: float = DEFAULT_WAIT_SECONDS, version: int | None = None
) -> Recognizer:
    """Return a recognizer for `registry` that prints its progress and lock waits to the terminal."""
    return Recognizer(
        registry,
        version,
        device=device,
        wait=wait,
        progress=terminal.show_progress,
        on_wait=terminal.print_stderr,
        distributed=True,
    )
