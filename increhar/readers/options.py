"""Options for reading clips: the public keyword arguments, and the validated form that the readers receive."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypedDict

from increhar.errors import IncreharError, Parameter
from increhar.readers.file_formats import CLIP_SUFFIXES, FILE_FORMATS, IMAGE_SUFFIXES
from increhar.settings_file import format_suggestion
from increhar.skeleton.clip import MAX_PEOPLE
from increhar.skeleton.input_spec import InputSpec
from increhar.skeleton.layout import Layout, validate_up_axis
from increhar.skeleton.layout_catalog import LayoutLike, get_layout
from increhar.sources.pose_estimation import DEFAULT_MAX_VIDEO_PEOPLE, PoseEstimationOptions

MAX_FPS = 10_000

PathLike = str | os.PathLike[str]


class ReadOptions(TypedDict, total=False):
    """Keyword arguments that describe input files. A model supplies the layout, up axis and frame size by default.

    Attributes:
        layout: The joint order of files that do not name their joints.
        up: The axis that points up, such as "-y".
        frame_size: The size of the image that coordinates are fractions of: (width, height) or "640x360".
        pose_model: MediaPipe's model file, for video.
        fps: Frames per second. Overrides the rate in the files.
        format: The name of the files' format. Disables format detection.
        stills: Treat every row, frame or picture as a separate sample.
        window: Split longer clips into windows of this many seconds.
        max_people: The maximum number of people that `segment` and `watch` track in a video.
    """

    layout: LayoutLike | None
    up: str | None
    frame_size: tuple[int, int] | str | None
    pose_model: PathLike | None
    fps: float | None
    format: str | None
    stills: bool
    window: float | None
    max_people: int | None


@dataclass(frozen=True, kw_only=True)
class ReadConfig:
    """Validated `ReadOptions`, which file discovery, the parsers and track assignment all receive.

    With `stills`, frames are independent: no frame counts as missing, and each keeps only its largest person.

    Attributes:
        all_people: Keep everyone in a recording, instead of a clip's one or two actors. Without person IDs, an index
            on the people axis may then hold a different person in each frame.
        pose_options: The settings for video and pictures, including `pose_model` and the pose cache.
    """

    layout: Layout | None = None
    up: str | None = None
    frame_size: tuple[int, int] | None = None
    fps: float | None = None
    format: str | None = None
    stills: bool = False
    window: float | None = None
    max_people: int = DEFAULT_MAX_VIDEO_PEOPLE
    all_people: bool = False
    pose_options: PoseEstimationOptions = field(default_factory=PoseEstimationOptions)

    def __post_init__(self) -> None:
        if self.up is not None:
            validate_up_axis(self.up)
        if self.fps is not None and not 0 < self.fps <= MAX_FPS:
            raise IncreharError(f"{Parameter('fps')} must be above 0 and at most {MAX_FPS:,}, got {self.fps}.")
        if self.window is not None and not self.window > 0:
            raise IncreharError(f"{Parameter('window')} must be above 0 seconds, got {self.window}.")
        if self.window is not None and self.stills:
            raise IncreharError(f"{Parameter('window')} cannot be combined with {Parameter('stills', True)}. Omit one.")
        if not 1 <= self.max_people <= MAX_PEOPLE:
            raise IncreharError(f"{Parameter('max_people')} must be 1 to {MAX_PEOPLE}, got {self.max_people}.")
        if self.format is not None and self.format not in FILE_FORMATS:
            raise IncreharError(
                f"There is no format called {self.format}. {format_suggestion(self.format, FILE_FORMATS)}"
            )

    @classmethod
    def from_options(cls, options: ReadOptions, cache_directory: Path | None = None, write_cache: bool = False) -> Self:
        """Validate the user's `options`.

        Args:
            options: The keyword arguments of a public function. An unknown key raises `TypeError`.
            cache_directory: The directory of cached poses from video.
            write_cache: Add new poses to `cache_directory`.
        """
        if unknown_keys := options.keys() - ReadOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown_keys)!r}")
        layout = options.get("layout")
        format = options.get("format")
        max_people = options.get("max_people")
        pose_model = options.get("pose_model")
        return cls(
            layout=get_layout(layout) if layout else None,
            up=options.get("up"),
            frame_size=_parse_frame_size(options.get("frame_size")),
            fps=options.get("fps"),
            format=format and format.casefold(),
            stills=bool(options.get("stills")),
            window=options.get("window"),
            max_people=DEFAULT_MAX_VIDEO_PEOPLE if max_people is None else max_people,
            pose_options=PoseEstimationOptions(
                model_path=Path(pose_model) if pose_model else None,
                cache_directory=cache_directory,
                write_cache=write_cache,
            ),
        )

    @property
    def suffixes(self) -> tuple[str, ...]:
        """The suffixes of the files to read from a directory."""
        if self.format is not None:
            return FILE_FORMATS[self.format].suffixes
        return (*CLIP_SUFFIXES, *IMAGE_SUFFIXES) if self.stills else CLIP_SUFFIXES

    def with_input_spec(self, spec: InputSpec | None) -> Self:
        """Return a copy with the defaults of a model's `spec`, which estimates the joints that the model needs.

        Without a `spec`, `layout` determines those joints.
        """
        target_layout = spec.layout if spec else self.layout
        is_hands_only = bool(target_layout and target_layout.is_hands_only)
        has_hands = bool(target_layout and target_layout.find_joint_indices("left_hand_base", "right_hand_base"))
        return replace(
            self,
            layout=self.layout or target_layout,
            frame_size=self.frame_size or (spec.frame_size if spec else None),
            pose_options=replace(
                self.pose_options,
                include_body=not is_hands_only,
                include_hands=is_hands_only or has_hands,
                world_coordinates=bool(spec and spec.dimensions == 3),
            ),
        )


def _parse_frame_size(size: tuple[int, int] | str | None) -> tuple[int, int] | None:
    if size is None:
        return None
    match = re.fullmatch(r"\(?\s*([1-9]\d{0,5})\s*[xX,:]\s*([1-9]\d{0,5})\s*\)?", str(size))
    if not match:
        raise IncreharError(f"{Parameter('frame_size')} must be a width and a height, such as 1280x720, got {size}.")
    return int(match[1]), int(match[2])
