import numpy as np
import pytest
from scipy import stats

from upslope.core.files import atomic_path
from upslope.core.intervals import mean_interval


def test_the_interval_is_students():
    samples = np.random.default_rng(0).normal(size=7)
    assert mean_interval(samples) == pytest.approx(
        stats.ttest_1samp(samples, 0).confidence_interval()
    )
    assert mean_interval([3.0]) == (-np.inf, np.inf)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic_path(path) as scratch:
        scratch.write_text("ne")
        raise OSError("full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
