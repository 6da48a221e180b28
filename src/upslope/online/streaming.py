"""Predict, then learn, each row of a table."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from upslope.core.errors import InputError, check_number
from upslope.core.files import PathLike, check_writable
from upslope.core.result import Progress, Result, no_progress
from upslope.online.classifier import TEXT_FIELD, Label, OnlineClassifier
from upslope.online.cleaning import Fields

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from upslope.core.tables import TableSource
    from upslope.online.hindsight import Hindsight

CURVE_POINTS = 1024


@dataclass(frozen=True, repr=False)
class StreamResult(Result):
    """How a classifier did on a table; the result of `stream`.

    Attributes:
        model: The classifier, having learned every row.
        rows: The number of rows.
        mistakes: The rows whose class it did not predict.
        loss: The total log loss, in nats.
        curve: Rows and mistakes so far, at up to about a thousand points.
        hindsight: The best fixed linear model, if `regret` was asked for.
    """

    model: OnlineClassifier
    rows: int
    mistakes: int
    loss: float
    curve: list[tuple[int, int]]
    hindsight: "Hindsight | None"

    @property
    def regret(self) -> float | None:
        """`loss` less that of the best fixed regularised linear model, if that was asked for."""
        return None if self.hindsight is None else self.loss - self.hindsight.loss

    def summary(self) -> str:
        """Give the mistakes, the loss and any regret."""
        lines = [
            f"{self.mistakes:,} mistakes in {self.rows:,} rows ({self.mistakes / self.rows:.2%}), "
            f"{len(self.model.classes):,} classes",
            f"Log loss {self.loss:,.1f} ({self.loss / self.rows:.4f} a row)",
        ]
        if self.hindsight is not None:
            lines.append(
                f"Regret {self.regret:,.1f} against the best linear model in hindsight, "
                f"whose loss is {self.hindsight.loss:,.1f}"
            )
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Give what `--json` prints."""
        found = {"rows": self.rows, "mistakes": self.mistakes, "loss": self.loss}
        best = self.hindsight and {"regret": self.regret, "hindsight": self.hindsight._asdict()}
        return found | {"classes": self.model.classes} | (best or {})

    def plot(self) -> "Figure":
        """Draw the mistakes so far against the rows."""
        from upslope.plots.streams import plot_stream

        return plot_stream(self)


def stream(
    table: "TableSource",
    label: str,
    *,
    ignore: Sequence[str] = (),
    regret: bool = False,
    l2: float = 1.0,
    model: OnlineClassifier | PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> StreamResult:
    """Predict each row's class from its other columns, then learn it, and count the mistakes.

    Args:
        table: A path, a data frame or a mapping of columns. A file is read in batches.
        label: The column of classes.
        ignore: Columns to leave out.
        regret: Also find the linear model with the least log loss plus `l2` / 2 × |weights|².
        l2: That model's penalty.
        model: A classifier, or its file, to carry on from. A classifier is changed in place.
        out: Save the classifier here.
        overwrite: Replace `out` if it exists.
        progress: Called with the rows done, None and a note.

    Returns:
        The mistakes, the loss and the classifier.

    Raises:
        InputError: An option is wrong, or the table or the model cannot be read.
    """
    l2 = check_number("l2", l2, 1e-6)
    if out is not None:
        check_writable(out, overwrite)
    if not isinstance(model, OnlineClassifier):
        model = OnlineClassifier() if model is None else OnlineClassifier.load(model)

    rows, mistakes, loss = 0, 0, 0.0
    curve, spacing = [(0, 0)], 1
    for x, y in _examples(table, label, ignore, model):
        try:
            chances, seen = model.predict_proba_one(x), model.examples
            model.learn_one(x, y)
        except InputError as error:
            raise InputError(f"Predicting {label!r}, after {rows:,} rows: {error}") from error
        mistakes += not chances or max(chances, key=chances.__getitem__) != y
        # A class not seen before has the chance 1 / (seen + 1), or its loss would be infinite.
        loss -= math.log((chances[y] * seen if y in chances else 1) / (seen + 1))
        rows += 1
        if rows % spacing == 0:
            curve.append((rows, mistakes))
            if len(curve) > CURVE_POINTS:
                curve, spacing = curve[::2], 2 * spacing
        if rows % 1000 == 0:
            progress(rows, None, f"{rows:,} rows, {mistakes:,} mistakes")

    if out is not None:
        model.save(out, overwrite)
    hindsight = None
    if regret:
        from upslope.online.hindsight import best_in_hindsight  # SciPy is slow to import

        codes = {name: code for code, name in enumerate(model.classes)}
        again = _examples(table, label, ignore, model)
        features = ((model.linear_features(x), codes[y]) for x, y in again)
        hindsight = best_in_hindsight(features, len(codes), l2, progress)
    return StreamResult(model, rows, mistakes, loss, [*curve, (rows, mistakes)], hindsight)


def _examples(
    table: "TableSource", label: str, ignore: Sequence[str], model: OnlineClassifier
) -> Iterator[tuple[Fields | str, Label]]:
    """The rows, with the names of their fields and classes as `model` knows them."""
    # Imported here so that a program which reads no table does not wait for Polars.
    from upslope.core.tables import read_batches
    from upslope.online.table_rows import ClassReader, FieldReader

    known = {name: name for name in model.classes}
    reader = None
    classes = ClassReader(label, [name for name in model.classes if isinstance(name, str)])
    for batch in read_batches(table, expect=[label]):
        reader = reader or FieldReader(batch, [label], ignore, known=model.fields)
        if not reader.columns:
            raise InputError(f"{batch.name} has no column to predict {label!r} from.")
        labels, cells = classes.names(batch).to_list(), batch.frame[batch.column(label)]
        if cells.dtype.is_integer() or cells.dtype.to_python() in (bool, float):
            labels = cells.to_list()
        as_known = {y: _as_known(y, known) for y in set(labels)}
        for fields, y in zip(reader.fields(batch), labels, strict=True):
            text = fields.get(TEXT_FIELD) if len(fields) == 1 else None
            yield text if isinstance(text, str) else fields, as_known.get(y, y)


def _as_known(y: Label, known: dict[Label, Label]) -> Label:
    """The texts 1.0 and TRUE in a file are the number and the bool that a model knows."""
    value = {"true": True, "false": False}.get(str(y).lower(), y)
    for number in (float, int):  # a long whole number is exact only as an int
        with suppress(ValueError):
            value = number(str(y))
    return next((known[spelling] for spelling in (y, str(y), value) if spelling in known), y)
