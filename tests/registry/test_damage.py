import shutil

import pytest

from increhar import DamagedError, Recognizer
from increhar.skeleton.figure import generate
from increhar.store.snapshot import Snapshot
from increhar_registry import Registry
from tests.support import (
    INITIAL_CLASSES,
    PROBE_CLIPS,
    flip_bit,
    get_blob_file,
    predict_probe_clips,
    read_directory_contents,
    save_npy_clips,
)

CORRUPTIONS = {
    "flipped": flip_bit,
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:100]),
    "missing": lambda path: path.unlink(),
}


@pytest.fixture
def state(build_cached_registry, initial_registry_template, registry):
    """Advance `registry` to version 2, which adds the class yawn, and return its state."""

    def build_registry(path):
        shutil.copytree(initial_registry_template, path)
        Recognizer(path, device="cpu").add_class("yawn", generate("yawn", 15))

    shutil.copytree(build_cached_registry("with-yawn", build_registry), registry, dirs_exist_ok=True)
    return Snapshot(Registry(registry)).state


def assert_damage_reported(cli, path, commands, advice):
    for command in commands:
        result = cli(*command)
        assert (result.exit_code, command) == (4, command)
        assert path.name in result.stderr and advice in result.stderr
        assert result.stdout == "" or command == ["versions"]


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("component", ["expert", "arbiter"])
def test_damaged_weights_are_rejected_and_a_rollback_recovers(cli, registry, state, tmp_path, corruption, component):
    path = get_blob_file(
        registry, state.arbiter if component == "arbiter" else state.experts[state.classes["yawn"].cluster].weights
    )
    CORRUPTIONS[corruption](path)
    clips = save_npy_clips(tmp_path / "data" / "wave", PROBE_CLIPS[:2])
    commands = [["predict", clips], ["evaluate", "--data", clips.parent], ["verify"], ["gc", "--keep", 1, "--yes"]]
    assert_damage_reported(cli, path, [*commands, ["rollback", "--to", 2]], "rollback --to 1")
    assert cli("rollback", "--to", 1).exit_code == 0
    assert predict_probe_clips(Recognizer.open(registry)) == predict_probe_clips(Recognizer.open(registry, 1))
    assert_damage_reported(cli, path, [["verify"]], "gc --damaged")
    assert cli("gc", "--damaged", "--yes", "--json").json["versions"] == [2]
    assert (cli("verify").exit_code, [version_info["version"] for version_info in cli("versions", "--json").json]) == (
        0,
        [1, 3],
    )


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("yawn", "gape"),
        lambda text: text[: len(text) // 2],
        lambda text: "",
        lambda text: text.replace("format: 3", "format: 7"),  # one flipped bit
    ],
)
def test_an_edited_version_stops_every_command_until_a_rollback(cli, registry, state, tmp_path, edit):
    path = registry / "log" / "00000002.yaml"
    path.write_text(edit(path.read_text()))
    clips = save_npy_clips(tmp_path / "kick", generate("kick", 2))
    commands = [["predict", clips], ["versions"], ["show"], ["verify"], ["gc"], ["rollback"], ["rebuild"]]
    assert_damage_reported(cli, path, [*commands, ["add-class", "--name", "kick", "--data", clips]], "rollback --to 1")
    result = cli("rollback", "--to", 1)
    assert "Version 3" in result.stdout and "before, now" not in result.stdout and "cannot be compared" in result.stderr
    assert cli("show", "--json").json["classes"] == list(INITIAL_CLASSES)


@pytest.mark.integration
def test_any_flipped_bit_in_a_version_file_is_damage(registry):
    path = registry / "log" / "00000001.yaml"
    content = path.read_bytes()
    for offset in [*range(120), *range(120, len(content), 53)]:
        for bit in range(8):
            path.write_bytes(content[:offset] + bytes([content[offset] ^ 1 << bit]) + content[offset + 1 :])
            with pytest.raises(DamagedError):
                Recognizer.open(registry)


def test_a_renumbered_or_missing_version_file_is_damage(extended_model, tmp_path):
    (log_directory,) = tmp_path.glob("*/log")
    (log_directory / "00000003.yaml").rename(log_directory / "00000004.yaml")
    with pytest.raises(
        DamagedError, match=r"(?s)00000003.yaml is missing.*00000004.yaml .* holds version 3.*gc\(damaged=True\)"
    ):
        extended_model.verify()
    assert extended_model.gc(damaged=True).versions == (3, 4)
    assert [info.version for info in extended_model.versions()] == [1, 2, 5, 6]
    assert extended_model.verify().versions == 4
    extended_model.gc(keep=2)
    assert sorted(path.name for path in log_directory.iterdir()) == ["00000005.yaml", "00000006.yaml"]


def test_the_current_version_is_never_dropped_for_its_damage(cli, registry, state):
    flip_bit(path := get_blob_file(registry, state.arbiter))
    before = read_directory_contents(registry)
    assert_damage_reported(cli, path, [["gc", "--damaged", "--yes"]], "rollback --to 1")
    assert read_directory_contents(registry) == before


def test_damaged_clips_stop_teaching_but_not_predicting(cli, registry, state, tmp_path):
    path = get_blob_file(registry, state.classes["yawn"].shards[0])
    flip_bit(path)
    clips = save_npy_clips(tmp_path / "kick", generate("kick", 2))
    before = read_directory_contents(registry)
    assert_damage_reported(
        cli, path, [["add-class", "--name", "kick", "--data", clips], ["rebuild"]], "rollback --to 1"
    )
    assert read_directory_contents(registry) == before
    assert cli("predict", clips).exit_code == 0


@pytest.mark.parametrize(
    "component", ["encoder", "clusters", "spec", "index", "every version file", "all but the clips"]
)
@pytest.mark.integration
def test_a_rebuild_recovers_every_clip_when_no_version_is_intact(
    cli, registry, state, tmp_path, tiny_recipe_path, component
):
    if component == "every version file":
        paths = list((registry / "log").iterdir())
    elif component == "all but the clips":
        clips = {shard for stored in state.classes.values() for shard in stored.shards}
        paths = [path for path in read_directory_contents(registry) if path.stem not in clips]
    else:
        paths = [
            get_blob_file(registry, state.classes["bow"].index if component == "index" else getattr(state, component))
        ]
    for path in paths:
        flip_bit(path)
    assert "No version is intact. `increhar rebuild`" in cli("verify").stderr
    assert cli("rebuild", "--recipe", tiny_recipe_path, "--json").json["version"] == 3
    model = Recognizer.open(registry)
    assert model.show().clips == dict.fromkeys([*INITIAL_CLASSES, "yawn"], 15)
    assert model.predict(generate("yawn", 1, seed=1))[0].label == "yawn"
    assert cli("gc", "--keep", 1, "--yes").exit_code == cli("verify").exit_code == 0


@pytest.mark.integration
def test_a_rebuild_loses_and_reports_only_the_clip_with_a_flipped_bit(cli, registry, state):
    flip_bit(get_blob_file(registry, state.classes["bow"].shards[0]))
    result = cli("rebuild")
    assert "1 of the 15 clips of bow are lost" in result.stderr and "To undo" not in result.stdout
    assert Recognizer.open(registry).show().clips["bow"] == 14


@pytest.mark.parametrize("name", ["bow", "yawn"])
@pytest.mark.integration
def test_a_rebuild_drops_a_class_only_with_accept_loss(cli, registry, state, name):
    path = get_blob_file(registry, state.classes[name].shards[0])
    path.unlink()
    assert_damage_reported(cli, path, [["rebuild"]], "--accept-loss")
    assert cli("rebuild", "--accept-loss", "--json").json["removed"] == [name]


@pytest.mark.integration
def test_a_rebuild_recovers_from_a_lost_log(cli, registry, state, tiny_recipe_path):
    shutil.rmtree(registry / "log")
    assert "increhar rebuild" in cli("show").stderr
    assert cli("rebuild", "--recipe", tiny_recipe_path, "--json").json["clips"] == dict.fromkeys(
        [*INITIAL_CLASSES, "yawn"], 15
    )


def test_a_damaged_cluster_model_blocks_commits(cli, registry, state):
    path = get_blob_file(registry, state.clusters)
    flip_bit(path)
    before = read_directory_contents(registry)
    assert_damage_reported(cli, path, [["remove-class", "--name", "bow"]], "increhar rebuild")
    assert read_directory_contents(registry) == before


def test_a_newer_format_is_rejected_and_not_modified(cli, registry):
    path = registry / "log" / "00000002.yaml"
    shutil.copy(registry / "log" / "00000001.yaml", path)
    path.write_text("format: 4\nanything: else\n")
    before = read_directory_contents(registry)
    for command in (["show"], ["verify"], ["gc"], ["rebuild"], ["rollback", "--to", 1], ["predict", "x.npy"]):
        result = cli(*command)
        assert result.exit_code == 1 and "format 4" in result.stderr and "Upgrade" in result.stderr
    assert read_directory_contents(registry) == before
