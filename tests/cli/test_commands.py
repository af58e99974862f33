import io
import shutil
import subprocess
import sys

import numpy as np
import pytest

from increhar.skeleton.figure import generate
from increhar_cli import terminal
from increhar_cli.main import COMMANDS_BY_PANEL, app
from tests.support import INITIAL_CLASSES, generate_class_clips, save_npy_clips

COMMANDS = [command.name for command in app.registered_commands]


@pytest.mark.integration
def test_the_main_workflow_prints_the_documented_json(cli, tmp_path, tiny_recipe_path):
    for name, clips in generate_class_clips(INITIAL_CLASSES).items():
        save_npy_clips(tmp_path / "known" / name, clips)
    created = cli("init", "--data", "known", "--layout", "kinect-v1", "--recipe", tiny_recipe_path, "--json").json
    assert (created["version"], created["classes"]) == (1, list(INITIAL_CLASSES))
    shutil.rmtree(tmp_path / "known")

    added = cli(
        "add-class", "--name", "yawn", "--data", save_npy_clips(tmp_path / "a", generate("yawn", 15)), "--json"
    ).json
    assert (added["version"], added["class"], sum(added["votes"].values())) == (2, "yawn", 15)
    assert added["votes"][str(added["cluster"])] == max(added["votes"].values())
    assert added["seconds"] > 0

    save_npy_clips(tmp_path / "test" / "yawn", generate("yawn", 2, seed=1))
    prediction, _ = cli("predict", "test", "--top", 2, "--json").json_lines
    assert (prediction["clip"], prediction["label"], prediction["known"]) == ("test/yawn/0.npy", "yawn", True)
    assert (prediction["cluster"], prediction["version"], len(prediction["top"])) == (added["cluster"], 2, 2)
    assert prediction["top"][0] == {"label": "yawn", "confidence": prediction["confidence"]}
    assert cli("predict", "test", "--version", 1, "--json").json_lines[0]["label"] in INITIAL_CLASSES

    evaluation = cli("evaluate", "--data", "test", "--json").json
    assert (evaluation["clips"], evaluation["accuracy"], evaluation["per_class"]) == (2, 1, {"yawn": 1})

    old, new = cli("versions", "--json").json
    assert (old["action"], new["action"], new["encoder"]) == ("init", "add-class", old["encoder"])
    assert new["experts"][str(added["cluster"])].keys() == {"version", "hash", "classes"}
    assert len(cli("show", 2, "--clips", "--json").json["stored_clips"]) == 75

    rollback = cli("rollback", "--expert", added["cluster"], "--json").json
    assert (rollback["version"], rollback["removed"]) == (3, ["yawn"])


def test_add_class_prints_the_vote_the_expert_the_scores_and_the_undo_command(cli, registry, tmp_path):
    moved_registry = registry.rename(tmp_path / "my model")
    result = cli(
        "add-class",
        "--name",
        "yawn",
        "--data",
        save_npy_clips(tmp_path / "a", generate("yawn", 5)),
        "--registry",
        moved_registry,
    )
    for expected_text in (
        "The vote",
        "Trained expert",
        "yawn: no figure",
        "on 12 held-out clips",
        f"rollback --registry '{moved_registry}'",
    ):
        assert expected_text in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


def test_add_class_without_a_name_adds_every_new_class_in_a_directory(cli, registry, tmp_path):
    for name in ("wave", "kick", "yawn"):
        save_npy_clips(tmp_path / "data" / name, generate(name, 3))
    result = cli("add-class", "--data", "data", "--json")
    assert (result.json["version"], result.json["classes"]) == (2, ["kick", "yawn"])
    assert "left as they are: wave" in result.stderr


def test_the_registry_comes_from_the_option_then_the_environment(
    cli, registry, extended_registry_template, monkeypatch
):
    assert cli("show", "--json").json["version"] == 1
    monkeypatch.setenv("INCREHAR_REGISTRY", str(extended_registry_template))
    assert cli("show", "--json").json["version"] == 6
    assert cli("show", "--json", "--registry", registry).json["version"] == 1


@pytest.mark.parametrize("name", ["no", "1e3", "[bold]", "[/x]", "../x", "=A1", "răsucire", ":smile:", "a: #b", "null"])
@pytest.mark.integration
def test_every_command_treats_a_class_name_as_plain_text(cli, registry, tmp_path, name):
    clips = save_npy_clips(tmp_path / "a", generate("yawn", 3))
    np.save(tmp_path / "b.npy", generate("yawn", 1, seed=1)[0].points)
    for command in (
        ["add-class", "--name", name, "--data", clips],
        ["add-clips", "--name", name, "--data", "b.npy"],
        ["predict", clips],
        ["show", "--clips"],
        ["rebuild"],
        ["remove-class", "--name", name],
        ["rollback"],
        ["versions"],
    ):
        result = cli(*command)
        assert result.exit_code == 0 and f" {name}" in result.stdout, command
    assert name in cli("show", "--json").json["classes"]
    assert cli("predict", "b.npy", "--json").json["label"] == name
    if "/" not in name:
        save_npy_clips(tmp_path / "test" / name, generate("yawn", 1, seed=2))
        assert list(cli("evaluate", "--data", "test", "--json").json["per_class"]) == [name]
    assert {path.name for path in registry.iterdir()} <= {"blobs", "log", "lock"}


def test_control_characters_in_a_file_name_are_escaped(cli, registry, tmp_path):
    np.save(tmp_path / "a\x1b[2J.npy", generate("wave", 1)[0].points)
    (tmp_path / "b\x1b[2J.npy").write_text("")
    for result in (cli("predict", "a\x1b[2J.npy"), cli("predict", "b\x1b[2J.npy")):
        assert "\x1b" not in result.stdout + result.stderr
        assert "\\x1b[2J.npy" in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("response", "expected_exit_code", "expected_version_count"), [("y\n", 0, 2), ("n\n", 1, 6), ("", 1, 6)]
)
def test_gc_lists_the_versions_and_asks_for_confirmation(
    cli, extended_model, monkeypatch, response, expected_exit_code, expected_version_count
):
    monkeypatch.setattr(sys, "stdin", io.StringIO(response))
    result = cli("gc", "--keep", 2, "--registry", "grown")
    assert "versions 1 to 4" in result.stderr
    assert (result.exit_code, len(extended_model.versions())) == (expected_exit_code, expected_version_count)


def test_a_terminal_shows_a_progress_bar_with_the_remaining_time(monkeypatch):
    terminal_stderr = io.StringIO()
    terminal_stderr.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal_stderr)
    monkeypatch.setenv("TERM", "xterm")
    assert list(terminal.show_progress(range(60), "Training")) == list(range(60))
    assert "Training" in terminal_stderr.getvalue() and "0:00:00" in terminal_stderr.getvalue()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(cli, command):
    assert f"Example: increhar {command}" in cli(command, "--help").stdout


@pytest.mark.parametrize("command", ["--help", "versions", "show", "verify", "gc"])
@pytest.mark.integration
def test_commands_that_run_no_model_do_not_import_torch(registry, command):
    arguments = [sys.executable, "-X", "importtime", "-m", "increhar_cli", command, "--registry", registry]
    imports = subprocess.run(
        arguments[:6] if command == "--help" else arguments, capture_output=True, text=True, check=True
    )
    imported_modules = {line.split("|")[-1].strip() for line in imports.stderr.splitlines()}
    assert "increhar" in imported_modules
    assert not imported_modules & {"torch", "sklearn", "scipy"}


def test_help_lists_each_command_under_its_panel(cli):
    sections = dict(section.split(":\n", 1) for section in cli("--help").stdout.split("\n\n") if ":\n" in section)
    for panel, commands in COMMANDS_BY_PANEL.items():
        assert [line.split()[0] for line in sections[panel].splitlines()] == list(commands)


@pytest.mark.parametrize("command", ["predict", "evaluate", "segment", "watch", "export"])
def test_deterministic_commands_reject_a_seed(cli, command):
    result = cli(command, "--seed", 1)
    assert result.exit_code == 2 and "--seed" in result.stderr
