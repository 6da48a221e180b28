"""The latest raw rows, kept so that a model can be fitted again as their scale becomes known."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from upslope.online.columns import Columns
from upslope.online.scaling import GAIN, fit_scaling, scale_row, scale_rows

FEWEST_ROWS = 1024


class RecentRows:
    """Rows, a few numbers about each (its notes), and the scaling last fitted to them."""

    def __init__(
        self, most_rows: int, most_cells: int, growth: float, compress_tails: bool
    ) -> None:
        """A refit each time that the count grows by `growth` has a constant cost per row."""
        self.columns = Columns()
        self.scaling = np.empty((GAIN + 1, 0))
        self.count = 0
        self._most_rows, self._most_cells = most_rows, most_cells
        self._growth, self._compress_tails = growth, compress_tails
        self._rows: deque[np.ndarray] = deque(maxlen=most_rows)
        self._notes: deque[tuple[float, ...]] = deque(maxlen=most_rows)
        self._fitted_count = self._fitted_width = self._unread = 0
        self._scaled: tuple[object, object, np.ndarray] = None, None, np.empty(0)

    @property
    def capacity(self) -> int:
        """How many rows are kept."""
        affordable = self._most_cells // max(self.columns.width, 1)
        return min(self._most_rows, max(FEWEST_ROWS, affordable))

    @property
    def since_refit(self) -> int:
        """The rows added since the last refit."""
        return self.count - self._fitted_count

    @property
    def has_grown(self) -> bool:
        """Whether the count has grown enough for a refit."""
        return self.count > self._growth * self._fitted_count

    @property
    def has_new_columns(self) -> bool:
        """Whether a noticeable share of rows uses columns that the scaling leaves out."""
        return self._unread > self.count / 200

    @property
    def is_complete(self) -> bool:
        """Whether no row has been dropped."""
        return self.count == len(self._rows)

    def add(self, row: np.ndarray, notes: tuple[float, ...]) -> None:
        """Keep a row, in place of the oldest if there is no room."""
        self.count += 1
        self._rows.append(row)
        self._notes.append(notes)
        if len(row) > self._fitted_width:
            if self._rows.maxlen != self.capacity:
                self._hold(self._rows, self._notes)
            self._unread += bool(np.nan_to_num(row[self._fitted_width :]).any())

    def scale(self, row: np.ndarray) -> np.ndarray:
        """The row's features under the last scaling. Learning often follows a prediction."""
        last_row, last_scaling, features = self._scaled
        if row is not last_row or self.scaling is not last_scaling:
            features = np.empty(self.scaling.shape[1])
            whole = row if len(row) >= self._fitted_width else self._widened(row)
            scale_row(whole, self.scaling, features)
            self._scaled = row, self.scaling, features
        return features

    def refit(self) -> tuple[np.ndarray, np.ndarray]:
        """Fit the scaling again; return the features and notes of all rows, oldest first."""
        self._hold(self._rows, self._notes)
        rows = self._matrix()
        self.scaling = fit_scaling(rows, self._compress_tails)
        self._fitted_count, self._fitted_width, self._unread = self.count, rows.shape[1], 0
        return scale_rows(rows, self.scaling), np.array(self._notes, dtype=np.float64)

    def _hold(self, rows: Iterable[np.ndarray], notes: Iterable[tuple[float, ...]]) -> None:
        self._rows, self._notes = deque(rows, self.capacity), deque(notes, self.capacity)

    def _widened(self, row: np.ndarray) -> np.ndarray:
        return np.concatenate([row, self.columns.blank[len(row) :]])

    def _matrix(self) -> np.ndarray:
        width = self.columns.width
        rows = [row if len(row) == width else self._widened(row) for row in self._rows]
        return np.array(rows).reshape(len(rows), width)

    def to_state(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Arrays and a JSON header, for `restore`."""
        notes = np.array(self._notes, dtype=np.float64)
        counts = [self.count, self._fitted_count, self._fitted_width, self._unread]
        arrays = {"rows": self._matrix(), "notes": notes, "scaling": self.scaling}
        return arrays, {"columns": self.columns.to_header(), "counts": counts}

    def restore(self, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]) -> None:
        """Become the rows that `to_state` described."""
        self.columns.restore(header["columns"])
        self.count, self._fitted_count, self._fitted_width, self._unread = header["counts"]
        self._hold(arrays["rows"], map(tuple, arrays["notes"].tolist()))
        self.scaling = arrays["scaling"]
