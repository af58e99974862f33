from dataclasses import replace

import numpy as np
import pytest

from increhar import Clip, IncreharError, search, write_npz
from increhar.skeleton.figure import generate, join
from increhar.skeleton.layout import Layout
from tests.support import generate_recording, make_mirrored_clip

NAMES = ("bow", "wave", "squat", "clap", "wave", "yawn", "squat", "wave")
RECORDING, SPANS = generate_recording(*NAMES)
(QUERY,) = generate("wave", 1, seed=50)


def find_span_index(match, spans):
    return next((index for index, (start, end) in enumerate(spans) if start < (match.start + match.end) / 2 < end), -1)


def test_the_best_matches_are_the_other_performances_in_descending_similarity():
    matches = search(RECORDING, QUERY, top=5)
    assert {find_span_index(match, SPANS) for match in matches[:3]} == {1, 4, 7}
    assert [match.similarity for match in matches] == sorted((match.similarity for match in matches), reverse=True)
    assert matches[0].start_seconds == pytest.approx(matches[0].start / RECORDING.fps, abs=0.001)


@pytest.mark.parametrize("speed", [0.6, 1.6])
def test_a_match_may_have_another_speed_and_side(speed):
    frames = np.arange(0, QUERY.frame_count, speed).astype(int)
    variant = make_mirrored_clip(Clip.from_array(QUERY.points[:, frames], QUERY.layout, up="y", fps=QUERY.fps))
    recording, spans = join([*generate("clap", 1), variant, *generate("bow", 1)])
    (match,) = search(recording, QUERY, top=1)
    assert (find_span_index(match, spans), match.mirrored) == (1, True)


def test_the_command_needs_no_registry(cli, tmp_path):
    write_npz(RECORDING, tmp_path / "day.npz")
    write_npz(QUERY, tmp_path / "wave.npz")
    lines = cli("search", "day.npz", "--like", "wave.npz", "--top", 2, "--json").json_lines
    assert [line["source"] for line in lines] == ["day.npz"] * 2
    assert lines[0].keys() >= {"start", "end", "similarity"}
    assert "--top must be between" in cli("search", "day.npz", "--like", "wave.npz", "--top", 100_000).stderr


def test_a_layout_without_an_encoder_is_refused_by_name():
    layout = Layout("tail", ("base", "middle", "tip"), (("base", "middle"), ("middle", "tip")), "base")
    recording, query = (
        replace(clip, points=clip.points[:, :, :3], layout=layout, confidence=None) for clip in (RECORDING, QUERY)
    )
    with pytest.raises(IncreharError, match="No bundled encoder suits the layout tail"):
        search(recording, query)
