"""The commands pretrain and adapt."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

import increhar
from increhar.training.distributed import read_torchrun_ranks
from increhar_cli import options
from increhar_cli.option_groups import ChangeGroup, ClipReadGroup, expand_option_groups
from increhar_cli.result_output import print_change
from increhar_cli.terminal import format_count, print_json, print_stdout, show_progress


@expand_option_groups
def pretrain_encoder(
    *,
    data: Annotated[Path, Option(description="A directory of clips, at any depth. Directory names are not used.")],
    out: Annotated[Path, Option(description="The encoder's file. The same command resumes an interrupted run.")],
    read_group: ClipReadGroup,
    recipe: options.RecipeOption = None,
    device: options.DeviceOption = "auto",
    seed: options.SeedOption = 0,
    as_json: options.JsonOption = False,
) -> None:
    """Train an encoder on unlabelled clips.

    Example: increhar pretrain --data clips/ --out encoder.safetensors
    """
    result = increhar.pretrain(
        data,
        out,
        recipe=recipe or "default",
        device=device,
        seed=seed,
        progress=show_progress,
        distributed=True,
        **read_group.to_keywords(),
    )
    if not read_torchrun_ranks().is_leader:
        return
    if as_json:
        print_json(result)
        return
    resumed = f", going on from step {result.resumed_at:,}" if result.resumed_at else ""
    print_stdout(
        f"Trained an encoder on {format_count(result.clips, 'clip')} in {result.seconds:.1f} s{resumed}.", style="bold"
    )
    print_stdout(f"Next: increhar init --encoder {shlex.quote(result.out)} --data DIR")


@expand_option_groups
def adapt_model(
    *,
    data: options.DataSetOption,
    read_group: ClipReadGroup,
    recipe: options.RecipeOption = None,
    change_group: ChangeGroup,
) -> None:
    """Fit the model to a new camera or location.

    It takes a few labelled clips from there, of known classes, new ones or both.

    Example: increhar adapt --data new-room/
    """
    model = change_group.create_recognizer()
    change = model.adapt(data, recipe=recipe, **read_group.to_keywords(), **change_group.to_keywords())
    print_change(change, change_group.registry, change_group.as_json)
