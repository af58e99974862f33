import pytest

from increhar.errors import Command, Parameter
from increhar.serve.references import build_problem, format_for_http


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        (Parameter("fps"), "?fps="),
        (Parameter("stills", True), "?stills=true"),
        (Parameter("mirror", False), "?mirror=false"),
        (Command("rollback", to=3), "`POST /api/rollback?to=3`"),
        (Command("add_background"), "`POST /api/add-background`"),
        (Command("export", stream=True), "`GET /api/export?stream=true`"),
        (Parameter("device", "cpu"), "`increhar serve --device cpu`"),
        (Command("versions", expert=2), "`increhar versions --expert 2`"),
        (Command("rebuild", accept_loss=True), "`increhar rebuild --accept-loss`"),
    ],
)
def test_references_use_http_syntax_or_fall_back_to_the_command_line(reference, expected):
    assert format_for_http(f"Use {reference}.") == f"Use {expected}."


def test_an_error_body_lists_each_reference_once_as_data():
    message = f"Pass {Parameter('stills', True)}, or run {Command('rollback', to=3)} and {Parameter('stills', True)}."
    assert build_problem(message).model_dump() == {
        "detail": "Pass ?stills=true, or run `POST /api/rollback?to=3` and ?stills=true.",
        "references": [
            {"text": "?stills=true", "command": None, "parameters": {"stills": True}},
            {"text": "`POST /api/rollback?to=3`", "command": "rollback", "parameters": {"to": 3}},
        ],
    }
