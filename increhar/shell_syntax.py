"""Spell references to the Python API as options and commands of `increhar`.

This is in the library because the server also needs it, for operations that only the command line offers.
"""

import shlex

from increhar_registry.references import Command, Parameter, Reference, format_references

# Python names that differ from their command-line names by more than "_" for "-".
_OPTION_NAMES = {"path": "registry", "origins": "allow-origin", "clips_by_class": "data"}
_COMMAND_ARGUMENTS = {
    "add_background": ("add-clips", "--background"),
    "add_classes": ("add-class",),
    "create": ("init",),
    "stored_clips": ("show", "--clips"),
    "stored_gaps": ("show", "--clips"),
    "stream": ("watch",),
}
_POSITIONAL_PARAMETERS = {("show", "version"), ("set-threshold", "threshold"), ("remove-clips", "patterns")}


def format_for_shell(message: str) -> str:
    """Return `message` with every reference in command-line syntax."""
    return format_references(message, format_shell_reference)


def format_shell_reference(reference: Reference) -> str:
    """Return a parameter as an option with its value, or a command as a command line in backticks."""
    if isinstance(reference, Parameter):
        return shlex.join(build_option_arguments(reference))
    return f"`{format_command_line(reference)}`"


def format_command_line(command: Command) -> str:
    return shlex.join(["increhar", *build_command_arguments(command)])


def build_option_arguments(parameter: Parameter) -> list[str]:
    """Return the option for `parameter`, followed by its value unless that is None or a boolean."""
    name = _OPTION_NAMES.get(parameter.name, parameter.name.replace("_", "-"))
    if parameter.value is False:
        return [f"--no-{name}"]
    if parameter.value is None or parameter.value is True:
        return [f"--{name}"]
    return [f"--{name}", str(parameter.value)]


def build_command_arguments(command: Command) -> list[str]:
    """Return the arguments of `increhar` that run `command`, starting with the subcommand."""
    arguments = list(_COMMAND_ARGUMENTS.get(command.name, (command.name.replace("_", "-"),)))
    for parameter in command.parameters:
        option_arguments = build_option_arguments(parameter)
        is_positional = (arguments[0], parameter.name) in _POSITIONAL_PARAMETERS
        arguments += option_arguments[1:] if is_positional else option_arguments
    return arguments
