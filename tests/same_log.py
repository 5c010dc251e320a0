import pandas as pd


def assert_same(found, expected):
    assert found.arms == expected.arms
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), check_dtype=False)
