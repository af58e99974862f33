import weakref

import pytest

from increhar import BadClipsError
from increhar.readers import clip_loader
from increhar.readers.file_formats import FILE_FORMATS
from increhar.readers.format_registry import FORMAT_READERS
from increhar.skeleton.figure import generate
from tests.support import INITIAL_CLASSES, save_npy_clips


@pytest.fixture
def data_directory(tmp_path):
    for name in (*INITIAL_CLASSES, "kick"):
        save_npy_clips(tmp_path / "data" / name, generate(name, 8, seed=3))
    return tmp_path / "data"


def test_batching_bounds_live_clips_and_does_not_change_results(model, data_directory, monkeypatch, force_float32):
    def predict_and_evaluate():
        predictions = [
            (prediction.clip, prediction.label, prediction.known) for prediction in model.predict(data_directory)
        ]
        return predictions, model.evaluate(data_directory, untaught=True)

    def convert_and_count(*arguments):
        live_clips.add(clip := convert_clip(*arguments))
        live_clip_counts.append(len(live_clips))
        return clip

    unbatched_results = predict_and_evaluate()
    live_clips = weakref.WeakSet()
    live_clip_counts = []
    convert_clip = clip_loader.ClipLoader.convert_clip
    monkeypatch.setattr(clip_loader, "MAX_BATCH_BYTES", 15_000)
    monkeypatch.setattr(clip_loader.ClipLoader, "convert_clip", convert_and_count)
    assert predict_and_evaluate() == unbatched_results
    assert len(live_clip_counts) == 80 and max(live_clip_counts) <= 6


def test_problems_in_several_batches_are_raised_together(model, data_directory, monkeypatch):
    monkeypatch.setattr(clip_loader, "MAX_BATCH_BYTES", 15_000)
    for name in ("clap/3.npy", "wave/7.npy"):
        (data_directory / name).write_bytes(b"broken")
    for method in (model.predict, model.evaluate):
        with pytest.raises(BadClipsError) as error:
            method(data_directory)
        assert len(error.value.problems) == 2


def test_every_file_format_has_a_reader():
    assert FORMAT_READERS.keys() == FILE_FORMATS.keys()
