"""The commands init, add-class, add-clips, set-threshold, remove-class, remove-clips and rebuild."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from increhar.recognizer import TeachingOptions
from increhar.training.distributed import read_torchrun_ranks
from increhar_cli import options
from increhar_cli.option_groups import ChangeGroup, ClipReadGroup, TrainingGroup, expand_option_groups
from increhar_cli.result_output import print_change


@expand_option_groups
def initialize_registry(
    *,
    data: options.DataSetOption,
    times: options.TimesOption = None,
    read_group: ClipReadGroup,
    training_group: TrainingGroup,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    device: options.DeviceOption = "auto",
    seed: options.SeedOption = 0,
    as_json: options.JsonOption = False,
) -> None:
    """Make a registry, and train its first version.

    Example: increhar init --data clips/ --layout coco17
    """
    read_options = read_group.to_keywords()
    model = options.create_recognizer(registry, device)
    data_set = model.takes(data, times, **read_options) if times else data
    change = model.init(data_set, seed=seed, **vars(training_group), **read_options)
    if read_torchrun_ranks().is_leader:
        print_change(change, registry, as_json)


@expand_option_groups
def add_class(
    *,
    data: Annotated[
        Path, Option(description="Clips or labelled recordings; without --name, also a directory per class.")
    ],
    name: Annotated[str | None, Option(description="The new class.")] = None,
    times: options.TimesOption = None,
    either_side: Annotated[
        bool, Option("--either-side", description="Recognise its mirror image even with --no-mirror.")
    ] = False,
    read_group: ClipReadGroup,
    change_group: ChangeGroup,
) -> None:
    """Teach a new class, retraining one expert.

    Example: increhar add-class --name yawn --data clips/
    """
    model = change_group.create_recognizer()
    takes = model.takes(data, times, name, **read_group.to_keywords()) if times else None
    teaching_options: TeachingOptions = {**read_group.to_keywords(), **change_group.to_keywords()}
    if name is None:
        change = model.add_classes(data if takes is None else takes, either_side=either_side, **teaching_options)
    else:
        clips = data if takes is None else takes.get(name, [])
        change = model.add_class(name, clips, either_side=either_side, **teaching_options)
    print_change(change, change_group.registry, change_group.as_json, name)


@expand_option_groups
def add_clips(
    *,
    data: Annotated[Path, Option(description="A clip, a directory of clips, or labelled recordings.")],
    name: Annotated[str | None, Option(description="The class. Without it, the labels in --data say.")] = None,
    background: Annotated[
        bool,
        Option("--background", description="These are untrimmed recordings of ordinary life, outside any --times."),
    ] = False,
    times: options.TimesOption = None,
    read_group: ClipReadGroup,
    change_group: ChangeGroup,
) -> None:
    """Teach a known class more clips, or teach what is no activity at all.

    Example: increhar add-clips --name yawn --data more-yawns/
    """
    model = change_group.create_recognizer()
    if background and name is not None:
        raise BadParameter("Pass either --name or --background.")
    if times and not background and name is None:
        raise BadParameter("--times needs --name or --background.")
    teaching_options: TeachingOptions = {**read_group.to_keywords(), **change_group.to_keywords()}
    if background:
        change = model.add_background(data, times=times, **teaching_options)
    else:
        clips = model.takes(data, times, name, **read_group.to_keywords()).get(name, []) if times and name else data
        change = model.add_clips(name, clips, **teaching_options)
    print_change(change, change_group.registry, change_group.as_json, name)


def set_threshold(
    threshold: Annotated[
        float | None, Argument(metavar="T", description="From 0, which refuses nothing, to 1.")
    ] = None,
    name: Annotated[
        str | None, Option(description="The class. By default, all that have no threshold of their own.")
    ] = None,
    reset: Annotated[bool, Option("--reset", description="Take the threshold away again.")] = False,
    dry_run: options.DryRunOption = False,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    wait: options.WaitOption = options.DEFAULT_WAIT_SECONDS,
    as_json: options.JsonOption = False,
) -> None:
    """Keep the familiarity below which a movement is unknown.

    Example: increhar set-threshold 0.2 --name fall
    """
    if reset == (threshold is not None):
        raise BadParameter("Give either a threshold or --reset.")
    change = options.create_recognizer(registry, wait=wait).set_threshold(threshold, name, dry_run=dry_run)
    print_change(change, registry, as_json)


@expand_option_groups
def remove_class(*, name: options.ClassNameOption, change_group: ChangeGroup) -> None:
    """Remove a class. Older versions keep its clips until `gc --keep 1`.

    Example: increhar remove-class --name yawn
    """
    change = change_group.create_recognizer().remove_class(name, **change_group.to_keywords())
    print_change(change, change_group.registry, change_group.as_json)


@expand_option_groups
def remove_clips(
    *,
    patterns: Annotated[
        list[str] | None,
        Argument(metavar="PATTERN", description="Names or ids from `show --clips`, directories, or shell patterns."),
    ] = None,
    name: Annotated[str | None, Option(description="Look only in this class.")] = None,
    subject: Annotated[
        str | None, Option(description="Search only this person's clips and gaps. Without a PATTERN, remove them all.")
    ] = None,
    change_group: ChangeGroup,
) -> None:
    """Remove stored clips. Older versions keep them until `gc --keep 1`.

    Example: increhar remove-clips wave/3.npy 'room12_*'
    """
    change = change_group.create_recognizer().remove_clips(
        patterns or (), name=name, subject=subject, **change_group.to_keywords()
    )
    print_change(change, change_group.registry, change_group.as_json)


@expand_option_groups
def rebuild_model(
    *,
    training_group: TrainingGroup,
    accept_loss: Annotated[
        bool, Option("--accept-loss", description="Go on without classes whose clips are damaged.")
    ] = False,
    change_group: ChangeGroup,
) -> None:
    """Train everything anew from the stored clips.

    Example: increhar rebuild --max-drop 1
    """
    model = change_group.create_recognizer()
    change = model.rebuild(accept_loss=accept_loss, **vars(training_group), **change_group.to_keywords())
    if read_torchrun_ranks().is_leader:
        print_change(change, change_group.registry, change_group.as_json)
