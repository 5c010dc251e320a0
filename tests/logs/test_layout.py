import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import bayes_ilite as bi


@given(st.lists(st.sampled_from([0, 1, 2, None]), max_size=30), st.sampled_from([None, bool, int, float]), st.data())
def test_sums_between_marks_are_those_of_a_loop_over_the_rows(later, kind, data):
    actions = [0, *later]
    marks = sorted(data.draw(st.lists(st.integers(0, len(actions)), min_size=2, max_size=6)))
    sizes = data.draw(st.lists(st.integers(0, 3), min_size=len(actions), max_size=len(actions)))
    weights = kind and np.array(sizes, dtype=kind)
    expected = np.zeros((len(marks) - 1, 3))
    for segment in range(len(marks) - 1):
        for row in range(marks[segment], marks[segment + 1]):
            if actions[row] is not None:
                expected[segment, actions[row]] += 1 if weights is None else weights[row]
    layout = bi.ActionLog.from_actions(actions, arms=[0, 1, 2]).layout
    np.testing.assert_array_equal(layout.sum_rows(np.array(marks), weights), expected)
