import threading

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from increhar import IncreharError, Recognizer
from increhar.networks.cpu_threads import halve_thread_count, open_worker_pool
from increhar.skeleton.figure import generate
from tests.support import (
    INITIAL_CLASSES,
    create_tiny_model,
    generate_class_clips,
    make_interrupting_progress,
    predict_probe_clips,
    read_directory_contents,
)


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    with threadpool_limits(2, "blas"):
        yield
    torch.set_num_threads(1)


def get_thread_settings():
    return torch.get_num_threads(), {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


@pytest.mark.integration
def test_parallel_training_equals_sequential_training(tmp_path, initial_registry_template, two_threads):
    observations = []
    expected = Recognizer.open(initial_registry_template, device="cpu")

    def track_progress(items, description):
        if description.startswith("Training"):
            observations.append((threading.current_thread(), torch.get_num_threads()))
        return items

    model = create_tiny_model(tmp_path, generate_class_clips(INITIAL_CLASSES), progress=track_progress)
    assert (model.show().experts, predict_probe_clips(model)) == (
        expected.show().experts,
        predict_probe_clips(expected),
    )
    assert len(observations) > 2 and set(observations) == {(threading.current_thread(), 1)}
    assert get_thread_settings() == (2, {2})


def test_an_interruption_stops_every_thread_and_restores_the_settings(registry, two_threads):
    before = read_directory_contents(registry)
    thread_count = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        Recognizer(registry, device="cpu", progress=make_interrupting_progress(5)).add_class(
            "yawn", generate("yawn", 3)
        )
    assert (read_directory_contents(registry), threading.active_count(), get_thread_settings()) == (
        before,
        thread_count,
        (2, {2}),
    )


def test_a_jobs_exception_reaches_the_caller(two_threads):
    def run_failing_job():
        for step in pool.track_progress(range(9), "Failing"):
            if step == 3:
                raise IncreharError("diverged")

    with (
        open_worker_pool(lambda items, description: items, True) as pool,
        pytest.raises(IncreharError, match="diverged"),
    ):
        pool.submit_job(run_failing_job)()


def test_overlapping_trainings_restore_the_hosts_settings(two_threads):
    first = halve_thread_count()
    second = halve_thread_count()
    assert (first.__enter__(), second.__enter__(), get_thread_settings()) == (2, 2, (1, {1}))
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert get_thread_settings() == (2, {2})
