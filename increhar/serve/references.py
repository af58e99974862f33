"""Spell the library's references to parameters and commands as query parameters and routes."""

from typing import Any
from urllib.parse import urlencode

from increhar.serve import schema
from increhar.shell_syntax import format_shell_reference
from increhar_registry.references import Command, Parameter, Reference, find_references, format_references

# The route of each command that the API offers, with the parameters that a reference to that route may have.
_ROUTES: dict[str, tuple[str, set[str]]] = {
    "init": ("POST /api/add-class", set()),
    "add_class": ("POST /api/add-class", set(schema.TeachQuery.model_fields)),
    "add_classes": ("POST /api/add-class", set(schema.TeachQuery.model_fields)),
    "add_clips": ("POST /api/add-clips", set(schema.TeachQuery.model_fields)),
    "add_background": ("POST /api/add-background", set(schema.ChangeQuery.model_fields)),
    "rollback": ("POST /api/rollback", set(schema.RollbackQuery.model_fields)),
    "predict": ("POST /api/predict", set(schema.PredictQuery.model_fields)),
    "export": ("GET /api/export", set(schema.ExportQuery.model_fields)),
    "versions": ("GET /api/versions", {"last"}),
}
_QUERY_PARAMETERS = set(schema.WatchOptions.model_fields).union(*(names for _, names in _ROUTES.values()))
_STARTUP_PARAMETERS = {"path", "device", "pose_model", "recipe"}  # keywords of `serve`, which no request can set


def format_for_http(message: str) -> str:
    """Return `message` with every reference in the syntax of the HTTP API."""
    return format_references(message, format_http_reference)


def format_http_reference(reference: Reference) -> str:
    """Return a query parameter or a route, or command-line syntax if the API has no equivalent."""
    if isinstance(reference, Parameter):
        if reference.name in _QUERY_PARAMETERS:
            return _format_query([reference])
        if reference.name in _STARTUP_PARAMETERS:
            return format_shell_reference(Command("serve", **{reference.name: reference.value}))
    elif reference.name in _ROUTES:
        route, parameter_names = _ROUTES[reference.name]
        if all(parameter.name in parameter_names for parameter in reference.parameters):
            return f"`{route}{_format_query(list(reference.parameters))}`"
    return format_shell_reference(reference)


def build_problem(message: str) -> schema.Problem:
    """Return the body of an error reply: `message` in the API's syntax, and its references as data."""
    references = [_to_reference_body(reference) for reference in dict.fromkeys(find_references(message))]
    return schema.Problem(detail=format_for_http(message), references=references)


def _to_reference_body(reference: Reference) -> schema.Reference:
    is_command = isinstance(reference, Command)
    parameters = reference.parameters if isinstance(reference, Command) else (reference,)
    return schema.Reference(
        text=format_http_reference(reference),
        command=reference.name if is_command else None,
        parameters={parameter.name: parameter.value for parameter in parameters},
    )


def _format_query(parameters: list[Parameter]) -> str:
    query = urlencode({parameter.name: _format_value(parameter.value) for parameter in parameters})
    return f"?{query}" if query else ""


def _format_value(value: Any) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
