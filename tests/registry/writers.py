"""Entry points of the subprocesses in test_writers.py."""

from increhar import Recognizer
from increhar.skeleton.figure import generate


def run_add_class(registry, name, training_started=None, resume_event=None, waiting_for_lock=None):
    """Set `training_started` under the lock, then block on `resume_event`. Set `waiting_for_lock` if it is held."""

    def pause_training(items, title):
        if training_started and title.startswith("Training"):
            training_started.set()
            assert resume_event.wait(120)
        return items

    model = Recognizer(registry, device="cpu", progress=pause_training, on_wait=lambda _: waiting_for_lock.set())
    model.add_class(name, generate(name, 3))


def run_gc(registry, waiting_for_lock):
    Recognizer(registry, on_wait=lambda _: waiting_for_lock.set()).gc(keep=1)
