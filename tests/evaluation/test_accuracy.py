import pytest

from increhar import IncreharError
from increhar.evaluation.accuracy import Confusion
from increhar.skeleton.figure import generate
from tests.support import CLIP_ONLY_RECIPE, INITIAL_CLASSES, create_tiny_model, generate_class_clips


def test_accuracy_compares_the_top_class_with_the_label(model):
    data = {"Wave": generate("wave", 3, 5) + generate("squat", 1, 6), "bow": generate("bow", 4, 5), "new": []}
    result = model.evaluate(data)
    assert (result.clips, result.accuracy, result.per_class) == (8, 7 / 8, {"bow": 1, "wave": 0.75})
    assert (result.confusions, result.unknown_classes) == ([Confusion("wave", "squat", 1)], ["new"])
    with pytest.raises(IncreharError, match="None of these is a class"):
        model.evaluate({"new": data["bow"]})


def test_training_clips_are_excluded_and_counted_even_after_their_removal(model):
    data = {"wave": generate("wave", 15) + generate("wave", 2, 5)}
    training_record = next(record for record in model.stored_clips()["wave"] if not record.held_out)
    model.remove_clips(training_record.source)
    result = model.evaluate(data)
    assert (result.clips, result.taught_clips, result.held_out) == (2, 15, None)
    assert model.evaluate(data, include_taught=True).clips == 17


def test_validation_metrics_are_returned_if_all_clips_are_training_clips(model):
    result = model.evaluate(generate_class_clips(INITIAL_CLASSES))
    assert (result.clips, result.accuracy, result.taught_clips) == (0, None, 60)
    assert (result.held_out.clips, result.held_out.accuracy) == (12, model.show().scores.overall.accuracy)


def test_a_model_with_too_few_clips_has_no_validation_metrics(tmp_path):
    data = generate_class_clips(INITIAL_CLASSES[:2], 4)
    assert create_tiny_model(tmp_path, data, recipe=CLIP_ONLY_RECIPE).evaluate(data).held_out is None
