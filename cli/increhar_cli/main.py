"""The table of commands, and the exit status of each error."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import typer
from typer.core import TyperGroup

from increhar import BusyError, DamagedError, IncreharError, RegistryError
from increhar.sources.ip_camera import redact_credentials
from increhar_cli import terminal
from increhar_cli.commands import (
    changes,
    counting,
    data_preparation,
    demo,
    deployment,
    discovery,
    history,
    maintenance,
    recognition,
    streaming,
    transfer_learning,
    validation,
)

COMMANDS_BY_PANEL: dict[str, dict[str, Callable[..., None]]] = {
    "Get started": {
        "demo": demo.run_demo,
        "prepare": data_preparation.prepare_data_set,
        "record": streaming.record_takes,
        "inspect": data_preparation.inspect_files,
    },
    "Teach": {
        "init": changes.initialize_registry,
        "add-class": changes.add_class,
        "add-clips": changes.add_clips,
        "set-threshold": changes.set_threshold,
        "remove-class": changes.remove_class,
        "remove-clips": changes.remove_clips,
        "rebuild": changes.rebuild_model,
        "adapt": transfer_learning.adapt_model,
        "pretrain": transfer_learning.pretrain_encoder,
    },
    "Recognise": {
        "predict": recognition.predict_clips,
        "segment": streaming.segment_recordings,
        "watch": streaming.watch_source,
        "count": counting.count_repeats,
    },
    "Find the next class": {
        "discover": discovery.discover_movements,
        "search": discovery.search_recordings,
        "audit": discovery.audit_clips,
    },
    "Measure": {
        "evaluate": recognition.evaluate_model,
        "cross-validate": validation.run_cross_validation,
        "compare": validation.compare_versions,
        "report": recognition.write_report,
    },
    "Deploy": {
        "export": deployment.export_model,
        "serve": deployment.run_server,
    },
    "Manage versions": {
        "versions": history.list_versions,
        "show": history.show_version,
        "rollback": history.roll_back_change,
        "verify": maintenance.verify_registry,
        "gc": maintenance.collect_garbage,
    },
}


class _CommandGroup(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Redact usage errors: they quote unparsed arguments, which may include a camera URL with a password."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                vars(error)["message"] = redact_credentials(message, ctx.obj)
            raise

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Write one section per `rich_help_panel`. Typer does that only with Rich, which is slow to import."""
        name_width = max(map(len, self.commands))
        max_help_length = formatter.width - 6 - name_width
        for panel, commands in groupby(self.commands.items(), lambda item: vars(item[1])["rich_help_panel"]):
            with formatter.section(panel):
                formatter.write_dl(
                    [
                        (name.ljust(name_width), command.get_short_help_str(max_help_length))
                        for name, command in commands
                    ]
                )


def _create_app() -> typer.Typer:
    app = typer.Typer(
        cls=_CommandGroup,
        name="increhar",
        help="Recognise human activities from skeleton clips, and learn a new one in seconds.\n\n"
        "Example: increhar demo",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
    )
    for panel, commands in COMMANDS_BY_PANEL.items():
        for name, command in commands.items():
            app.command(name, rich_help_panel=panel)(command)
    return app


app = _create_app()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in `arguments`, by default `sys.argv[1:]`, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class name may be outside the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing torch allocates many long-lived objects. Repeated garbage collection passes over them, and a final pass
    # at exit, would take a fifth of a short command's run time.
    gc.set_threshold(200_000)
    # Triton, which an export imports, reports leaks without that final pass.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    warning_handler = terminal.UniqueWarningHandler()
    logging.getLogger("increhar").addHandler(warning_handler)
    raw_arguments = sys.argv[1:] if arguments is None else arguments
    try:
        app(arguments, prog_name="increhar", obj=raw_arguments)
    except (IncreharError, RegistryError, OSError) as error:
        terminal.print_stderr(redact_credentials(f"Error: {error}", raw_arguments), style="red")
        sys.exit(4 if isinstance(error, DamagedError) else 3 if isinstance(error, BusyError) else 1)
    except RuntimeError as error:
        if "out of memory" not in str(error):  # CUDA has an exception class for this, but MPS has only the message
            raise
        terminal.print_stderr(
            "Error: The GPU's memory is full, and nothing was changed. Pass --device cpu.", style="red"
        )
        sys.exit(1)
    finally:
        logging.getLogger("increhar").removeHandler(warning_handler)
