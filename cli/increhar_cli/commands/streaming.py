"""The commands segment, watch and record."""

import os
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import increhar
from increhar.streaming.take_recorder import RecordedTake
from increhar_cli import options
from increhar_cli.event_output import (
    describe_event,
    format_event_label,
    format_event_people,
    format_event_times,
    open_live_view,
)
from increhar_cli.option_groups import (
    ModelSourceGroup,
    RecognitionGroup,
    StreamReadGroup,
    VideoGroup,
    expand_option_groups,
)
from increhar_cli.terminal import format_count, format_percent, print_json, print_stderr, print_stdout, print_table

SourceArgument = Annotated[
    str | None,
    Argument(
        metavar="SOURCE",
        envvar="INCREHAR_SOURCE",
        description="A camera's number, its rtsp:// or http:// address, a video, a recording, or - for a JSON frame "
        "per line on standard input. By default that, or camera 0 if nothing is piped in.",
    ),
]
AsCameraOption = Annotated[
    bool, Option("--as-camera", description="Play a video at its own pace, dropping frames if need be.")
]


@expand_option_groups
def segment_recordings(
    *,
    paths: options.RecordingsArgument,
    recognition_group: RecognitionGroup,
    video_group: VideoGroup,
    labels: Annotated[
        Path | None, Option(metavar="DIR", description="Write each recording's events there, as a label file to teach.")
    ] = None,
    read_group: StreamReadGroup,
    model_group: ModelSourceGroup,
    as_json: options.JsonOption = False,
) -> None:
    """Find the activities in an untrimmed recording.

    Example: increhar segment morning.mp4
    """
    events = model_group.load_recognizer().segment(
        paths,
        labels=labels,
        notify=print_stderr,
        **recognition_group.to_keywords(),
        **video_group.to_keywords(),
        **read_group.to_keywords(),
    )
    if as_json:
        for event in events:
            print_json(event)
    elif events:
        rows = [
            (
                event.source,
                format_event_label(event),
                *format_event_times(event),
                len(event.repeats),
                format_percent(event.confidence),
                format_event_people(event),
            )
            for event in events
        ]
        numeric_columns = ["Start", "End", "Repeats", "Confidence", "Person"]
        print_table(["Recording", "Label", *numeric_columns], rows, numeric_columns)
    else:
        print_stdout(
            "No taught activity was found. A lower --threshold finds more, and another frame rate needs --fps."
        )


@expand_option_groups
def watch_source(
    *,
    source: SourceArgument = None,
    recognition_group: RecognitionGroup,
    video_group: VideoGroup,
    early: Annotated[
        bool, Option("--early", description="Also say when an activity starts, repeats or is withdrawn.")
    ] = False,
    current: Annotated[
        bool, Option("--current", description="Also say whenever a person's current activity changes.")
    ] = False,
    count: Annotated[
        str | None, Option(metavar="CLASS", description="Also count the repeats of this exercise, and rate each.")
    ] = None,
    save_clips: Annotated[
        Path | None,
        Option(metavar="DIR", description="Save each event there, as a labelled recording to correct and teach."),
    ] = None,
    save_unknown: Annotated[
        Path | None, Option(metavar="DIR", description="Save the movements that give no event there, for `discover`.")
    ] = None,
    read_group: StreamReadGroup,
    as_camera: AsCameraOption = False,
    model_group: ModelSourceGroup,
    as_json: options.JsonOption = False,
) -> None:
    """Report activities as they happen, until the source ends or Ctrl-C.

    It takes up each new version of the model without a restart, unless --version names one.

    Example: increhar watch 0 --threshold fall=0.2
    """
    # More threads are no faster on single frames, and the camera and training need the other cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    model = model_group.load_recognizer()
    with _stop_on_signal(), open_live_view(enabled=not as_json) as update_view:
        events = model.watch(
            _resolve_source(source),
            early=early,
            current=current,
            count=count,
            save_clips=save_clips,
            save_unknown=save_unknown,
            as_camera=as_camera,
            notify=print_stderr,
            on_frame=update_view,
            **recognition_group.to_keywords(),
            **video_group.to_keywords(),
            **read_group.to_keywords(),
        )
        with closing(events):  # finishes the video also if printing fails, as it does after a hangup
            for event in events:
                if as_json:
                    print_json(event)
                else:
                    print_stdout(describe_event(event))
                sys.stdout.flush()


@expand_option_groups
def record_takes(
    *,
    name: options.ClassNameOption,
    out: Annotated[Path, Option(description="The data set's directory. Takes are added to its subdirectory NAME.")],
    source: SourceArgument = None,
    takes: Annotated[int, Option(ge=1, description="How many clips to save.")] = 10,
    seconds: Annotated[float, Option(description="How long each lasts.")] = 3,
    countdown: Annotated[float, Option(ge=0, description="The seconds before each.")] = 3,
    read_group: StreamReadGroup,
    as_camera: AsCameraOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Count down, and save takes from a camera as clips.

    Example: increhar record --name wave --out clips/
    """

    def print_take(take: RecordedTake) -> None:
        if as_json:
            print_json(take)
        else:
            frames = format_count(take.frames, "frame")
            print_stdout(f"Saved {take.clip}: {frames}, {take.missing:.0%} of the joints missing.")
        sys.stdout.flush()

    with _stop_on_signal():
        increhar.record(
            name,
            out,
            _resolve_source(source),
            takes=takes,
            seconds=seconds,
            countdown=countdown,
            as_camera=as_camera,
            notify=print_stderr,
            on_take=print_take,
            **read_group.to_keywords(),
        )


@contextmanager
def _stop_on_signal() -> Iterator[None]:
    """End the block on SIGINT, SIGTERM or SIGHUP, in a way that flushes pending events and finishes the video."""
    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

    def interrupt_once(*_: object) -> None:
        for number in previous_handlers:  # a closing terminal sends SIGHUP twice
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    previous_handlers = {  # nohup ignores SIGHUP
        number: handler for number in signals if (handler := signal.getsignal(number)) != signal.SIG_IGN
    }
    for number in previous_handlers:
        signal.signal(number, interrupt_once)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _resolve_source(source: str | None) -> str:
    """Default to standard input, or to camera 0 if that is a terminal or the null device of a service."""
    return source or ("0" if stat.S_ISCHR(os.fstat(0).st_mode) else "-")
