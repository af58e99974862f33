"""The options, bodies and messages of the API. Predictions, changes, versions and events use library types."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from increhar import CurrentActivity, Event, LiveRepeat, Repeat
from increhar.settings_file import format_suggestion
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS

SCHEMA_REF_TEMPLATE = "#/components/schemas/{model}"


def _validate_layout_name(layout: object) -> object:
    """Accept only built-in names. The library also accepts a path, which would let clients read server files."""
    if str(layout) not in BUILTIN_LAYOUTS and layout is not None:
        raise ValueError(
            f"no layout has this name. {format_suggestion(str(layout)[:100], BUILTIN_LAYOUTS).rstrip('.')}"
        )
    return layout


LayoutName = Annotated[
    str | None, BeforeValidator(_validate_layout_name), WithJsonSchema({"enum": [*BUILTIN_LAYOUTS, None]})
]
UnitInterval = Annotated[float, Field(ge=0, le=1)]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def to_keyword_arguments(self, *excluded_fields: str) -> dict[str, Any]:
        """Return the fields that the client set, except `excluded_fields`, as keywords for the Python call."""
        return self.model_dump(exclude_unset=True, exclude=set(excluded_fields))


class _PoseQuery(_StrictModel):
    layout: LayoutName = None
    up: str | None = None
    frame_size: str | None = Field(None, examples=["1280x720"])


class ReadQuery(_PoseQuery):
    fps: float | None = None
    format: str | None = None
    stills: bool = False
    window: float | None = None


class PredictQuery(ReadQuery):
    top: int = 3
    threshold: UnitInterval | None = None
    mirror: bool = True


class SearchQuery(_PoseQuery):
    top: int = 10


class ChangeQuery(ReadQuery):
    seed: int = 0
    dry_run: bool = False
    max_drop: float | None = None


class TeachQuery(ChangeQuery):
    name: str | None = Field(None, description="The class of all the clips. Without it, each has a label.")


class RollbackQuery(_StrictModel):
    to: int | None = Field(None, description="By default, the version before the last change.")
    expert: int | None = None


class ExportQuery(_StrictModel):
    stream: bool = Field(False, description="A graph that finds events in frames, not one for trimmed clips.")
    version: int | None = None
    threshold: UnitInterval | None = None
    mirror: bool = True


class WatchOptions(_PoseQuery):
    fps: float | None = Field(None, ge=5, le=240)
    threshold: UnitInterval | None = None
    mirror: bool = True
    early: bool = True
    count: str | None = Field(None, description="A class whose repeats are counted.")
    unknown: bool = Field(False, description="Also report the movements that give no event.")
    token: str | None = None


class ClipBody(_StrictModel):
    points: list[Any] = Field(
        description="(frames, joints, columns) or (people, frames, joints, columns). Zeros or nulls are missing."
    )
    name: str | None = Field(None, max_length=200)
    label: str | None = Field(None, description="Its class, when it is taught.")
    layout: LayoutName = None
    up: str | None = None
    fps: float | None = None
    spans: list[Repeat] | None = Field(
        None,
        fail_fast=True,
        description="Makes it a labelled recording: these frames are takes, and all others are gaps.",
    )


class Clips(_StrictModel):
    clips: list[ClipBody] = Field(min_length=1, fail_fast=True)


class Picture(_StrictModel):
    picture: str = Field(description="A JPEG, PNG or WebP image, in base64 or as a data URL.")
    frame: int | None = Field(None, ge=0, lt=2**31)
    timestamp: float | None = Field(None, gt=-1e20, lt=1e20, description="In seconds or milliseconds.")


class Reference(BaseModel):
    """A parameter or command that an error message names, so that a client can substitute its own label."""

    text: str = Field(description="The reference as it appears in the message.")
    command: str | None = Field(description="The name of the command in the Python API, or null for a parameter.")
    parameters: dict[str, str | bool | int | float | None] = Field(
        description="The parameters by name, each with its recommended value or null."
    )


class UnknownMovement(BaseModel):
    """The frames `start` to `end`, exclusive. Similar movements of one stream have the same `group`."""

    start: int
    end: int
    group: int


class Reply(BaseModel):
    """The reply to one frame. A picture's `pose` is (joints, coordinates) in `layout`, with zeros where missing."""

    frame: int | None = None
    version: int | None = None
    events: list[Event] = Field(default_factory=list)
    ongoing: list[Event] = Field(default_factory=list)
    current: list[CurrentActivity] = Field(default_factory=list)
    repeats: list[LiveRepeat] = Field(default_factory=list)
    unknown: list[UnknownMovement] = Field(default_factory=list)
    pose: list[list[float]] | None = None
    layout: str | None = None
    error: str | None = None
    references: list[Reference] = Field(default_factory=list)


class Step(BaseModel):
    """The progress of a change: `done` of `total` items in the current `step`."""

    step: str = "Starting"
    done: int = 0
    total: int = 0


class Status(BaseModel):
    """`version` is null while there is no model. `problem` says why the newest version is not in use."""

    version: int | None = None
    version_count: int = 0
    classes: list[str] = Field(default_factory=list)
    layout: str | None = None
    dimensions: int | None = None
    problem: str | None = None
    progress: Step | None = None


class Skeleton(BaseModel):
    joints: tuple[str, ...]
    edges: list[tuple[int, int]]


class Problem(BaseModel):
    """The body of an error response."""

    detail: str
    references: list[Reference] = Field(default_factory=list)


class Take(BaseModel):
    """`digest` is equal for takes with the same poses."""

    clip: ClipBody
    digest: str


class Takes(BaseModel):
    """`problems` names the files and clips that were skipped."""

    takes: list[Take]
    problems: list[Problem]
