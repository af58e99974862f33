"""The library names parameters and commands as data, and the command line spells each as something that exists."""

import ast
import re
from pathlib import Path

import pytest
import typer

import increhar
import increhar_registry
from increhar import Change, shell_syntax
from increhar.errors import Command, Parameter
from increhar_cli import terminal
from increhar_cli.main import app

CLI_COMMANDS = typer.main.get_command(app).commands
OPTIONS_BY_COMMAND = {
    name: {option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)}
    for name, command in CLI_COMMANDS.items()
}
ALL_OPTIONS = set().union(*OPTIONS_BY_COMMAND.values())


@pytest.fixture(scope="module")
def library_trees():
    """The syntax tree of each library module, by path."""
    paths = [path for package in (increhar, increhar_registry) for path in Path(package.__file__).parent.rglob("*.py")]
    return {path: ast.parse(path.read_text(encoding="utf-8")) for path in paths}


def parse_reference(node):
    """Return the reference that `node` constructs from a literal name, or None. Computed values become "VALUE"."""
    match node:
        case ast.Call(ast.Name("Parameter"), [ast.Constant(str(name)), *values]):
            return Parameter(name, *map(parse_value, [*values, *(keyword.value for keyword in node.keywords)]))
        case ast.Call(ast.Name("Command"), [ast.Constant(str(name))]):
            return Command(
                name, **{keyword.arg: parse_value(keyword.value) for keyword in node.keywords if keyword.arg}
            )
    return None


def parse_value(node):
    return node.value if isinstance(node, ast.Constant) else "VALUE"


def is_valid_on_command_line(reference):
    if isinstance(reference, Parameter):
        return shell_syntax.build_option_arguments(reference)[0] in ALL_OPTIONS
    name, *arguments = shell_syntax.build_command_arguments(reference)
    options = {argument for argument in arguments if argument.startswith("--")}
    return name in OPTIONS_BY_COMMAND and options <= OPTIONS_BY_COMMAND[name]


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        (Parameter("stills", True), "--stills"),
        (Parameter("mirror", False), "--no-mirror"),
        (Parameter("max_drop"), "--max-drop"),
        (Parameter("path"), "--registry"),
        (Parameter("device", "cpu"), "--device cpu"),
        (Command("rollback", to=3), "`increhar rollback --to 3`"),
        (Command("add_background"), "`increhar add-clips --background`"),
        (Command("stored_clips"), "`increhar show --clips`"),
        (Command("show", version=2), "`increhar show 2`"),
        (Command("remove_class", name="(background)"), "`increhar remove-class --name '(background)'`"),
    ],
)
def test_messages_spell_references_in_shell_syntax(capsys, reference, expected):
    terminal.print_stderr(f"Use {reference}.")
    assert capsys.readouterr().err == f"Use {expected}.\n"


def test_json_spells_references_in_notes_but_not_in_class_names(capsys):
    change = object.__new__(Change)
    vars(change).update(classes=["`fps=`"], notes=[f"Pass {Parameter('fps')}."])
    for document in (change, vars(change)):
        terminal.print_json(document)
        assert capsys.readouterr().out == '{"classes": ["`fps=`"], "notes": ["Pass --fps."]}\n'


def test_every_reference_in_the_library_is_an_existing_option_or_command(library_trees):
    references = [
        (f"{path.name}:{node.lineno}", reference)
        for path, tree in library_trees.items()
        for node in ast.walk(tree)
        if (reference := parse_reference(node))
    ]
    assert {type(reference) for _, reference in references} == {Parameter, Command}
    assert [
        (location, reference) for location, reference in references if not is_valid_on_command_line(reference)
    ] == []


def test_no_library_string_contains_an_option_or_a_command_line(library_trees):
    # The first alternative excludes CSS variables, which appear as `--name:` and `var(--name)`.
    pattern = re.compile(
        rf"(?<![\w-])(?<!var\()--[a-z][a-z-]*+(?!:)|(?:{'|'.join(option for option in ALL_OPTIONS if '--' in option)}):"
        rf"|\bincrehar (?:{'|'.join(CLI_COMMANDS)})\b"
    )
    violations = [
        f"{path.name}:{node.lineno}: {match[0]}"
        for path, tree in library_trees.items()
        if path != Path(shell_syntax.__file__) and path.name != "__main__.py"  # these are command lines
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and (match := pattern.search(node.value))
    ]
    assert violations == []
