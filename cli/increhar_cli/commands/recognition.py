"""The commands predict, evaluate and report."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from increhar import Prediction
from increhar_cli import options
from increhar_cli.option_groups import ClipReadGroup, ModelSourceGroup, RecognitionGroup, expand_option_groups
from increhar_cli.result_output import print_classification_metrics, print_event_scores
from increhar_cli.terminal import format_count, format_percent, print_json, print_stdout, print_table


@expand_option_groups
def predict_clips(
    *,
    paths: Annotated[list[Path], Argument(metavar="PATH", description="Clips, or directories of clips.")],
    top: Annotated[int, Option(ge=1, metavar="K", description="How many classes to list for each clip.")] = 3,
    recognition_group: RecognitionGroup,
    model_group: ModelSourceGroup,
    read_group: ClipReadGroup,
    as_json: options.JsonOption = False,
) -> None:
    """Name the activity in each clip.

    Example: increhar predict clip.npy more-clips/ --top 5
    """
    predictions = model_group.load_recognizer().predict(
        paths, top=top, **recognition_group.to_keywords(), **read_group.to_keywords()
    )
    if as_json:
        for prediction in predictions:
            print_json(asdict(prediction) | {"top": [score._asdict() for score in prediction.top]})
        return
    rows = [
        (
            prediction.clip,
            _format_predicted_label(prediction),
            format_percent(prediction.confidence),
            f"{prediction.familiarity:.2f}",
            prediction.cluster,
            ", ".join(f"{label} {format_percent(confidence)}" for label, confidence in prediction.top[1:]),
        )
        for prediction in predictions
    ]
    numeric_columns = ["Confidence", "Familiarity", "Cluster"]
    print_table(["Clip", "Label", *numeric_columns, "Next best"], rows, numeric_columns)


@expand_option_groups
def evaluate_model(
    *,
    data: options.DataSetOption,
    versions: Annotated[
        list[int] | None, Option("--version", metavar="V", description="Use this version, not the current one.")
    ] = None,
    recognition_group: RecognitionGroup,
    false_per_hour: Annotated[
        float,
        Option(ge=0, metavar="N", description="For labelled recordings: suggest thresholds for so many false events."),
    ] = 1,
    untaught: Annotated[
        bool, Option("--untaught", description="Also count the rejected clips in directories of untaught classes.")
    ] = False,
    include_taught: Annotated[
        bool,
        Option("--include-taught", description="Also score clips that the model was taught with, which flatters it."),
    ] = False,
    diagnose: Annotated[
        bool, Option("--diagnose", description="Add figures on the encoder and on routing. They use the labels.")
    ] = False,
    read_group: ClipReadGroup,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Measure accuracy on labelled clips, and events on labelled recordings.

    Clips that the model was taught with are left out.

    Example: increhar evaluate --data test/
    """
    if versions and len(versions) > 1:
        raise BadParameter(
            f"It scores one version. For two, run `increhar compare {versions[0]} {versions[-1]} --data DIR`."
        )
    model = options.create_recognizer(registry, device, version=versions[0] if versions else None)
    result = model.evaluate(
        data,
        false_per_hour=false_per_hour,
        untaught=untaught,
        include_taught=include_taught,
        diagnose=diagnose,
        **recognition_group.to_keywords(),
        **read_group.to_keywords(),
    )
    if as_json:
        print_json(result)
        return
    if result.clips:
        print_classification_metrics(result, f"Version {result.version}", "clip", result.refused)
    if result.untaught_refused:
        print_stdout()
        print_table(
            ["Not taught", "Refused"],
            [(name, format_percent(fraction)) for name, fraction in result.untaught_refused.items()],
            ["Refused"],
        )
    if diagnosis := result.diagnosis:
        print_stdout("\nDiagnosis, not a result")
        rows = [
            ("The encoder's nearest neighbour has the right class", format_percent(diagnosis.nearest_neighbour)),
            ("Routed to the class's own cluster", format_percent(diagnosis.routing)),
            ("Accuracy if routed by the true label", format_percent(diagnosis.true_routing)),
        ]
        print_table(["Check", "Share"], rows, numeric_columns=["Share"])
    if result.taught_clips:
        suffix = "" if result.clips else " None remain to measure on."
        print_stdout(f"Left out {format_count(result.taught_clips, 'clip')} that the model was taught with.{suffix}")
    if result.unknown_classes and not untaught:
        print_stdout(f"Left out the directories that are no class of the model: {', '.join(result.unknown_classes)}.")
    if result.held_out:
        print_classification_metrics(result.held_out, f"Version {result.version}'s own figures", "held-out clip")
    elif not result.clips and not untaught and not result.events:
        print_stdout(f"Version {result.version} holds out too few clips for a figure of its own. Record some new ones.")
    if result.events:
        print_event_scores(result.events)


@expand_option_groups
def write_report(
    *,
    out: Annotated[Path, Option(description="The HTML file to write.")],
    data: Annotated[
        Path | None, Option(description="Labelled clips or recordings to score. By default, the held-out clips.")
    ] = None,
    version: options.VersionOption = None,
    read_group: ClipReadGroup,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    device: options.DeviceOption = "auto",
    seed: Annotated[int, Option(description="Fixes the arrangement of the maps.")] = 0,
    as_json: options.JsonOption = False,
) -> None:
    """Write one HTML page of pictures of the model.

    Example: increhar report --out model.html --data test/
    """
    model = options.create_recognizer(registry, device, version=version)
    model.report(out, data, seed=seed, **read_group.to_keywords())
    if as_json:
        print_json({"out": str(out), "version": model.version})
    else:
        print_stdout(f"Wrote the report on version {model.version} to {out}. Open it in a browser.")


def _format_predicted_label(prediction: Prediction) -> str:
    if not prediction.known:
        return f"unknown (closest: {prediction.label})"
    return prediction.label + " (mirrored)" * prediction.mirrored
