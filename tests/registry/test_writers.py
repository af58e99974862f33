import pytest

from increhar import Recognizer
from increhar.skeleton.figure import generate
from increhar_registry import Registry
from tests.registry import writers
from tests.support import get_forkserver_context, predict_probe_clips, save_npy_clips, start_process

pytestmark = pytest.mark.integration


@pytest.fixture
def paused_writer(registry):
    """A process that is blocked while training `yawn`, and the event that resumes it."""
    training_started = get_forkserver_context().Event()
    resume_event = get_forkserver_context().Event()
    process = start_process(writers.run_add_class, registry, "yawn", training_started, resume_event)
    assert training_started.wait(120)
    yield process, resume_event
    process.kill()


def resume_and_join(paused_writer, other_writer, waiting_for_lock):
    assert waiting_for_lock.wait(120)
    paused_writer[1].set()
    for process in (paused_writer[0], other_writer):
        process.join(120)
        assert process.exitcode == 0


def test_a_second_writer_waits_for_the_lock_and_both_commit(registry, paused_writer):
    waiting_for_lock = get_forkserver_context().Event()
    second_writer = start_process(writers.run_add_class, registry, "kick", None, None, waiting_for_lock)
    assert Recognizer.open(registry).version == 1  # a reader does not wait
    resume_and_join(paused_writer, second_writer, waiting_for_lock)
    model = Recognizer.open(registry)
    assert [info.taught for info in model.versions()[1:]] == [["yawn"], ["kick"]]
    assert {"yawn", "kick"} <= set(model.classes)


def test_a_lock_timeout_exits_with_3(cli, paused_writer, tmp_path):
    result = cli(
        "add-class", "--name", "kick", "--data", save_npy_clips(tmp_path / "kick", generate("kick", 3)), "--wait", 0.1
    )
    assert result.exit_code == 3
    assert "Waiting for another writer" in result.stderr


def test_a_killed_writer_leaves_no_lock(registry, paused_writer):
    paused_writer[0].kill()
    paused_writer[0].join()
    assert Recognizer(registry, wait=0).add_class("kick", generate("kick", 3)).version == 2


def test_gc_waits_for_a_writer(registry, paused_writer):
    waiting_for_lock = get_forkserver_context().Event()
    resume_and_join(paused_writer, start_process(writers.run_gc, registry, waiting_for_lock), waiting_for_lock)
    model = Recognizer.open(registry)
    assert (model.version, model.verify().versions) == (2, 1)


def test_an_open_model_keeps_its_collected_version_until_refreshed(model, registry):
    expected = predict_probe_clips(Recognizer.open(registry, device="cpu"))
    other_writer = Recognizer(registry)
    other_writer.rebuild(seed=1)
    other_writer.gc(keep=1)
    assert predict_probe_clips(model) == expected
    assert (model.refresh(), model.version, model.refresh()) == (True, 2, False)


@pytest.mark.parametrize("read_index", range(5))
def test_a_reader_whose_version_is_collected_while_it_opens_gets_the_new_one(registry, monkeypatch, read_index):
    original = Registry.read_verified_bytes
    calls = []

    def read_after_concurrent_gc(self, blob):
        calls.append(blob)
        if len(calls) == read_index + 1:
            other_writer = Recognizer(registry)
            other_writer.rebuild(seed=1)
            other_writer.gc(keep=1)
        return original(self, blob)

    monkeypatch.setattr(Registry, "read_verified_bytes", read_after_concurrent_gc)
    assert Recognizer.open(registry).version == 2


def test_gc_drops_only_the_confirmed_versions(extended_model):
    def confirm_after_rollback(garbage):
        assert garbage.versions == (1, 2, 3, 4, 5)
        return extended_model.rollback()

    extended_model.gc(keep=1, confirm=confirm_after_rollback)
    assert [info.version for info in extended_model.versions()] == [6, 7]
