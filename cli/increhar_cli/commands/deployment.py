"""The commands export and serve."""

from pathlib import Path
from typing import Annotated

from typer import Option

from increhar import IncreharError
from increhar_cli import options
from increhar_cli.option_groups import RecognitionGroup, expand_option_groups
from increhar_cli.terminal import format_count, print_json, print_stderr, print_stdout


@expand_option_groups
def export_model(
    *,
    out: Annotated[Path, Option(description="The .onnx file to write.")],
    stream: Annotated[
        bool, Option("--stream", description="Find events frame by frame, not only in trimmed clips.")
    ] = False,
    recognition_group: RecognitionGroup,
    version: options.VersionOption = None,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    device: Annotated[str, Option(description="Has no effect: the file runs on any device.")] = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Write the model as one ONNX file, which runs without PyTorch.

    Example: increhar export --stream --out model.onnx
    """
    model = options.create_recognizer(registry, version=version)
    result = model.export(out, stream=stream, **recognition_group.to_keywords())
    if as_json:
        print_json(result)
        return
    print_stdout(f"Wrote version {result.version}, with {format_count(len(result.classes), 'class')}, to {out}.")
    input_name = "frames" if stream else "clips"
    print_stdout(f"Its input, {input_name}, is float32 shaped ({', '.join(map(str, result.shape))}).")


def run_server(
    host: Annotated[str, Option(description="The address to listen on. Any but loopback needs --token.")] = "127.0.0.1",
    port: Annotated[int, Option(ge=0, le=65535, description="0 takes a free one.")] = 8000,
    token: Annotated[
        str | None, Option(envvar="INCREHAR_TOKEN", description="A secret that every client must send.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", description="Another site whose pages may use the API. Repeat it for more."),
    ] = None,
    cert: Annotated[Path | None, Option(description="A PEM certificate, for HTTPS.")] = None,
    key: Annotated[Path | None, Option(description="Its private key, unless that is in the same file.")] = None,
    recipe: options.RecipeOption = None,
    pose_model: options.PoseModelOption = None,
    registry: options.RegistryOption = options.DEFAULT_REGISTRY,
    device: options.DeviceOption = "auto",
) -> None:
    """Serve the HTTP and WebSocket API, and a page to teach from a webcam, until Ctrl-C.

    With no registry yet, the first teaching makes one.

    Example: increhar serve
    """
    try:
        from increhar.serve import serve
    except ModuleNotFoundError as error:
        raise IncreharError(
            f"The server needs FastAPI and uvicorn ({error}). "
            'In the increhar directory, run: pip install ".[serve,video]"'
        ) from error
    serve(
        registry, host=host, port=port, token=token, origins=allow_origin or (), cert=cert, key=key, recipe=recipe,
        pose_model=pose_model, device=device, notify=print_stderr,
    )  # fmt: skip
