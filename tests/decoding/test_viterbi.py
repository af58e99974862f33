from collections import namedtuple
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from increhar.decoding.dialect import NUMPY_DIALECT
from increhar.decoding.viterbi import create_trellis, define_viterbi

Pass = namedtuple("Pass", "label start end")


def make_log_odds(states, probability=0.97):
    """Return log odds for two classes: state 0 is idle, 1 to 3 are the stages of class 0, and 4 to 6 of class 1."""
    log_probabilities = np.log(np.where(np.eye(7)[states], probability, (1 - probability) / 6), dtype=np.float32)
    return log_probabilities[:, [1, 4, 2, 5, 3, 6]] - log_probabilities[:, :1]


def decode_passes(log_odds, entry_cost=6.0):
    decoder = define_viterbi(NUMPY_DIALECT, 2, entry_cost)
    pass_tables = []
    trellis = create_trellis(2)
    for step in log_odds:
        *trellis, passes = decoder.decode_step(*trellis, step)
        pass_tables.append(passes)
    return np.concatenate([*pass_tables, decoder.flush_open_runs(*trellis)])


def decode_runs(log_odds, entry_cost=6.0):
    passes = decode_passes(log_odds, entry_cost)
    runs = pairwise(define_viterbi(NUMPY_DIALECT, 2, entry_cost).find_run_boundaries(passes).tolist())
    return [[Pass(*row) for row in passes[first:end, 1:].tolist()] for first, end in runs]


IDLE = [0] * 12
CLASS_0_PASS = [1, 1, 2, 2, 3, 3]
CLASS_1_PASS = [4, 4, 5, 5, 6, 6]


@pytest.mark.parametrize(
    ("states", "runs"),
    [
        (CLASS_0_PASS, [[Pass(0, 12, 18)]]),
        (CLASS_0_PASS + CLASS_0_PASS, [[Pass(0, 12, 18), Pass(0, 18, 24)]]),
        (CLASS_0_PASS + IDLE + CLASS_0_PASS, [[Pass(0, 12, 18)], [Pass(0, 30, 36)]]),
        (CLASS_0_PASS + CLASS_1_PASS, [[Pass(0, 12, 18)], [Pass(1, 18, 24)]]),
        ([1, 1], []),
        ([3, 2, 1], []),
    ],
)
def test_a_pass_requires_all_stages_in_order(states, runs):
    assert decode_runs(make_log_odds(IDLE + states + IDLE)) == runs


def test_a_truncated_pass_counts_unless_it_extends_a_run():
    assert decode_runs(make_log_odds([*IDLE, 1, 1, 2, 2])) == [[Pass(0, 12, 16)]]
    assert decode_runs(make_log_odds(IDLE + CLASS_0_PASS + [1, 1, 2, 2])) == [[Pass(0, 12, 18)]]


def test_a_run_is_finalised_three_steps_after_its_end():
    assert decode_passes(make_log_odds(IDLE + CLASS_0_PASS + IDLE))[:, 0].tolist() == [18 + 3]


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(1, 6)), max_size=60), st.sampled_from([0.4, 0.97]))
def test_passes_are_ordered_and_disjoint_for_any_input(segments, probability):
    states = [state for state, length in segments for _ in range(length)]
    edges = [
        edge
        for run in decode_runs(make_log_odds(states, probability), entry_cost=1.0)
        for decoded_pass in run
        for edge in decoded_pass[1:]
    ]
    assert edges == sorted(edges) and all(0 <= edge <= len(states) for edge in edges)
