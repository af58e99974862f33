"""Installation, examples and `./run`. Installs reuse this environment's libraries, so they need no network."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.integration

ROOT = Path(__file__).parent.parent
PIP = (sys.executable, "-m", "pip", "--quiet")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")


def run_command(*arguments, **options):
    result = subprocess.run([str(word) for word in arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def build_wheel(source, tmp_path):
    run_command(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source)
    return next(tmp_path.glob("increhar-*.whl"))


def create_git_url(source, tmp_path):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        run_command("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


def install_project(tmp_path, build_package):
    """Install the project, and return its command and the `subprocess` options to run it in an empty directory."""
    source = tmp_path / "source"
    site = tmp_path / "site"
    working_directory = tmp_path / "work"
    for name in ("increhar", "registry", "cli"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run_command(*PIP, "install", *OFFLINE, "--target", site, build_package(source, tmp_path))
    shutil.rmtree(source)
    working_directory.mkdir()
    run_options = {
        "cwd": working_directory,
        "env": os.environ | {"PYTHONPATH": str(site), "INCREHAR_REGISTRY": str(working_directory / "mine")},
    }
    import_script = "import increhar, increhar_cli as c, increhar_registry as r; print(increhar, c, r)"
    assert run_command(sys.executable, "-c", import_script, **run_options).count(str(site)) == 3
    return (sys.executable, site / "bin" / "increhar"), run_options


def read_installed_files(site):
    return {
        path.relative_to(site): path.read_bytes()
        for path in site.rglob("*")
        if path.is_file() and path.suffix != ".pyc" and path.parent.suffix != ".dist-info"
    }


def test_the_demo_runs_when_installed_outside_the_checkout_from_a_wheel_or_from_git(tmp_path):
    command, run_options = install_project(tmp_path, build_wheel)
    install_project(tmp_path / "git", create_git_url)
    assert read_installed_files(tmp_path / "git" / "site") == read_installed_files(tmp_path / "site")
    assert (tmp_path / "site" / "increhar" / "config" / "recipes" / "paper.yaml").is_file()
    assert (tmp_path / "site" / "increhar" / "serve" / "page" / "index.html").is_file()
    output = run_command(*command, "demo", **run_options)
    before, after = [line.split()[1] for line in output.splitlines() if line.startswith("new/yawn.npy")]
    assert (before != "yawn", after) == (True, "yawn")
    assert "generated" in output and "rollback to 1" in output
    assert list(run_options["cwd"].iterdir()) == []


@pytest.mark.parametrize(
    "example", ["teach_and_roll_back.py", "predict_while_taught.py", "push_frames.py", "discover_and_teach.py"]
)
def test_example_runs_and_recognises_a_taught_class(tmp_path, example):
    assert "yawn" in run_command(sys.executable, ROOT / "examples" / example, cwd=tmp_path)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_run_script_rejects_an_old_python_and_recreates_its_environment(tmp_path):
    def write_script(path, body):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return str(path)

    for name in ("run", "pyproject.toml", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    old_python = write_script(tmp_path / "old", "exit 1")
    write_script(tmp_path / ".venv" / "bin" / "python", "exit 1")  # left by an earlier attempt with the old Python
    # This stub creates a virtual environment of no-op programs, so that nothing is downloaded.
    recent_python = write_script(
        tmp_path / "recent", '[ "$2 $3" != "venv --clear" ] || for p in python pip; do cp "$0" "$4/bin/$p"; done'
    )
    result = subprocess.run(
        [tmp_path / "run", "true"], env=os.environ | {"PYTHON": old_python}, capture_output=True, text=True
    )
    assert result.returncode == 1 and "Python 3.14 or later" in result.stderr
    assert run_command(tmp_path / "run", "echo", "ready", env=os.environ | {"PYTHON": recent_python}) == "ready\n"
