import numpy as np
import pytest
from scipy import stats

from upslope.core.cores import cores, kernel_threads
from upslope.core.files import atomic_path
from upslope.core.intervals import mean_interval
from upslope.core.result import text_table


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


def test_columns_line_up_under_wide_characters():
    assert text_table(["state", "value"], [["仓库", 1]]).splitlines() == [
        "state  value",
        "仓库       1",
    ]


def test_numba_num_threads_limits_kernels_only(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    usable = cores()
    assert kernel_threads() == usable
    monkeypatch.setenv("NUMBA_NUM_THREADS", "123")
    assert (kernel_threads(), cores()) == (123, usable)


def test_the_cores_can_be_lowered_and_not_raised(monkeypatch):
    monkeypatch.delenv("UPSLOPE_CORES", raising=False)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    for asked, counted in [("", 8), ("3", 3), ("64", 8), ("0", 1)]:
        monkeypatch.setenv("UPSLOPE_CORES", asked)
        assert cores() == kernel_threads() == counted
