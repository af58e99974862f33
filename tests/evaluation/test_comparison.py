import pytest

from increhar.skeleton.figure import generate
from tests.support import generate_class_clips, write_labelled_recording


@pytest.mark.integration
def test_compare_excludes_the_training_clips_of_both_versions(model, cli, tmp_path):
    added_clips = generate("bow", 2, seed=1)
    model.add_clips("bow", added_clips)
    model.add_class("kick", generate("kick", 15))
    result = model.compare(1, 3, generate_class_clips(["bow", "kick"], 6, seed=1))
    assert (result.versions, result.taught_clips, result.per_class["kick"][0]) == ([1, 3], 2, None)
    assert [(metrics.clips, metrics.accuracy) for metrics in result.per_class["bow"]] == [(4, 1), (4, 1)]
    assert (result.per_class["kick"][1].clips, [metrics.clips for metrics in result.overall]) == (6, [4, 4])
    validation_result = cli("compare", 1, 3, "--json").json
    assert [metrics["clips"] for metrics in validation_result["overall"]] == [12, 12]
    write_labelled_recording(tmp_path / "days", "monday", "bow", "kick")
    assert all(
        text in cli("compare", 1, 3, "--data", "days").stdout for text in ("no class", "Accuracy in 3", "F1 in 1")
    )
    assert "no version 9" in cli("compare", 1, 9).stderr


def test_evaluate_takes_one_version(registry, cli):
    result = cli("evaluate", "--data", "clips", "--version", 1, "--version", 3)
    assert (result.exit_code, "increhar compare 1 3" in result.stderr) == (2, True)
