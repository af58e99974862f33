"""The commands cross-validate and compare."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import increhar
from increhar.evaluation.validation_metrics import ValidationMetrics
from increhar_cli import options
from increhar_cli.option_groups import ClipReadGroup, expand_option_groups
from increhar_cli.result_output import print_classification_metrics
from increhar_cli.terminal import format_count, format_percent, print_json, print_stdout, print_table, show_progress


@expand_option_groups
def run_cross_validation(
    *,
    data: options.DataSetOption,
    group: Annotated[
        str | None,
        Option(metavar="REGEX", description="Its match in a clip's path is the person. By default, class/person/clip."),
    ] = None,
    folds: Annotated[int, Option(ge=2, description="At most so many. With fewer people, each is a fold.")] = 5,
    read_group: ClipReadGroup,
    clusters: options.ClustersOption = None,
    recipe: options.RecipeOption = None,
    device: options.DeviceOption = "auto",
    seed: options.SeedOption = 0,
    as_json: options.JsonOption = False,
) -> None:
    """Measure accuracy on people whom the model has not seen, by person and by class.

    It trains a model for each fold, and needs no registry.

    Example: increhar cross-validate --data clips/ --group '_s\\d+'
    """
    result = increhar.cross_validate(
        data,
        group=group,
        folds=folds,
        clusters=clusters,
        recipe=recipe or "default",
        seed=seed,
        device=device,
        progress=show_progress,
        **read_group.to_keywords(),
    )
    if as_json:
        print_json(result)
        return
    rows = [
        (name, clip_count, format_percent(result.per_person[name]), format_percent(result.refused_per_person[name]))
        for name, clip_count in result.clips_per_person.items()
    ]
    numeric_columns = ["Clips", "Accuracy", "Refused"]
    print_table(["Person", *numeric_columns], rows, numeric_columns)
    print_stdout()
    print_classification_metrics(result, f"On unseen people, in {len(result.folds)} folds", "clip", result.refused)
    for name, clip_count in result.untested.items():
        print_stdout(
            f"Left out {format_count(clip_count, 'clip')} of {name}, which the other folds had too few of to teach."
        )


@expand_option_groups
def compare_versions(
    *,
    first: Annotated[int, Argument(metavar="V1", description="A version.")],
    second: Annotated[int, Argument(metavar="V2", description="Another.")],
    data: Annotated[
        Path | None, Option(description="Labelled clips or recordings to score. By default, the held-out clips.")
    ] = None,
    read_group: ClipReadGroup,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Put two versions side by side, by class.

    Example: increhar compare 1 3 --data test/
    """
    result = options.create_recognizer(registry, device).compare(first, second, data, **read_group.to_keywords())
    if as_json:
        print_json(result)
        return
    numeric_columns = [
        "Clips",
        *(f"{title} in {version}" for title in ("Accuracy", "Right and known") for version in result.versions),
    ]
    rows = [(name, *_format_metric_cells(metrics)) for name, metrics in result.per_class.items()]
    rows.append(("(classes of both)", *_format_metric_cells([*result.overall])))
    print_table(["Class", *numeric_columns], rows, numeric_columns)
    if result.events:
        numeric_columns = [f"F1 in {version}" for version in result.versions]
        scores_by_class = {name: [events.per_class.get(name) for events in result.events] for name in result.per_class}
        scores_by_class["(all)"] = [*result.events]
        event_rows = [
            (name, *("-" if not score or score.f1 is None else f"{score.f1:.2f}" for score in scores))
            for name, scores in scores_by_class.items()
        ]
        print_stdout()
        print_table(["Events", *numeric_columns], event_rows, numeric_columns)
    if result.taught_clips:
        print_stdout(f"Left out {format_count(result.taught_clips, 'clip')} that either version was taught with.")
    if data is None:
        print_stdout("These are the held-out clips. A figure needs three; for more, pass --data.")


def _format_metric_cells(version_metrics: list[ValidationMetrics | None]) -> list[object]:
    """Return one row's cells. An item of `version_metrics` is None if that version lacks the class."""
    percentages = [
        format_percent(getattr(metrics, key)) if metrics else "no class"
        for key in ("accuracy", "known")
        for metrics in version_metrics
    ]
    return [max(metrics.clips for metrics in version_metrics if metrics), *percentages]
