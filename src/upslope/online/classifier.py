"""A classifier that predicts an example, is told its class, and learns."""

import math
import sys
from typing import Any, NamedTuple, Self

import numpy as np

from upslope.core.archive import read_archive, write_archive
from upslope.core.errors import InputError
from upslope.core.files import PathLike, check_writable
from upslope.online import margins
from upslope.online.cleaning import MOST_CLASSES, MOST_COLUMNS, Example, Fields, clean
from upslope.online.hashing import Sparse, hash_texts, packed, with_numbers
from upslope.online.margins import PROBABILITY
from upslope.online.table_experts import TableExperts

KIND, VERSION = "classifier", 1
TEXT_FIELD = "text"
"""A bare string is this field of a dict."""
SPARE_COLUMNS = 64

Label = str | int | float | bool


class _Reading(NamedTuple):
    """What the model makes of an example."""

    example: Example | str
    sparse: Sparse
    row: np.ndarray | None
    features: np.ndarray | None
    scores: np.ndarray
    likeliest: int


class OnlineClassifier:
    """Learns from one text, dict or array at a time, in bounded memory and with no settings.

    The method names are River's, and its evaluators accept a model made after River is imported.
    Threads may predict side by side, but not while one learns.

    Attributes:
        classes: The labels so far, in order of arrival.
        examples: The number of examples learned.

    Examples:
        >>> model = OnlineClassifier()
        >>> model.learn_one("WIN a prize, call 0800 123", "spam")
        >>> model.learn_one("See you at lunch?", "ham")
        >>> model.predict_one("Call 0900 456 to win")
        'spam'
    """

    _supervised = _multiclass = True  # for River

    def __init__(self) -> None:
        if river := sys.modules.get("river.base"):  # its evaluators test for its own base class
            river.Classifier.register(type(self))
        self._classes: dict[Label, int] = {}
        self._text_fields = {TEXT_FIELD}
        self._table, self._blend = margins.new_table(), margins.new_blend()
        self._experts = TableExperts()
        self._last: _Reading | None = None
        self.classes: list[Label] = []
        self.examples = 0

    def predict_one(self, x: Any) -> Label | None:
        """Predict an example's class. This never changes the model.

        Args:
            x: A text, or a dict or an array of raw numbers, strings and missing values.

        Returns:
            The likeliest class, or None before anything was learned.

        Raises:
            InputError: The example cannot be read.
        """
        likeliest = self._read(x).likeliest
        return self.classes[min(likeliest, len(self.classes) - 1)] if self.classes else None

    def predict_proba_one(self, x: Any) -> dict[Label, float]:
        """Predict how likely each class is.

        Args:
            x: As for `predict_one`.

        Returns:
            The probability of each class seen so far.

        Raises:
            InputError: The example cannot be read.
        """
        chances = self._read(x).scores[PROBABILITY].tolist()
        return dict(zip(self.classes, chances if len(self.classes) > 1 else [1.0], strict=False))

    def learn_one(self, x: Any, y: Label) -> None:
        """Learn an example's class.

        Args:
            x: As for `predict_one`.
            y: A string, a number or a bool. New classes may appear at any time.

        Raises:
            InputError: The example or the label cannot be read. Nothing is changed.
        """
        reading = self._read(x)
        try:
            label = self._classes[y]
        except (KeyError, TypeError):
            label = self._add_class(y)
            reading = self._reading(reading.example)
        example, (slots, values), row, features, scores, _ = reading
        self._last = None
        if not isinstance(example, str):
            self._learn_columns(example, row, features, label)
        self.examples += 1
        margins.learn_margins(self._table, slots, values, scores, label)
        margins.learn_blend(self._blend, scores, label)

    def linear_features(self, x: Any) -> Sparse:
        """Encode an example as the linear model behind `stream`'s regret sees it.

        Args:
            x: As for `predict_one`.

        Returns:
            The slots of its hashed grams and scaled numbers, and their values.
        """
        return self._encode(self._checked(x), binned=False)[0]

    @property
    def fields(self) -> dict[str, type]:
        """The fields that the model has columns for or reads as texts, each as `float` or `str`."""
        columns = self._experts.recent.columns
        strings = [*sorted(self._text_fields), *columns.levels]
        return dict.fromkeys(strings, str) | dict.fromkeys(columns.numbers, float)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model as plain data, from which `load` carries on exactly.

        Args:
            path: The file, which appears only once it is complete.
            overwrite: Replace a file that exists.

        Raises:
            InputError: The path is taken or cannot be written to.
            OSError: Writing failed. An earlier file is unchanged.
        """
        arrays, experts = self._experts.to_state()
        used = np.flatnonzero(self._table.any(axis=0)).astype(np.int32)
        arrays |= {"slots": used, "table": self._table[:, used], "blend": self._blend}
        header = {
            "classes": self.classes,
            "examples": self.examples,
            "text_fields": sorted(self._text_fields),
            "experts": experts,
        }
        write_archive(check_writable(path, overwrite), KIND, VERSION, arrays, header)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model that `save` wrote. This runs no code from the file.

        Args:
            path: The file.

        Returns:
            The model, ready to predict and to learn.

        Raises:
            InputError: The file is missing, damaged, not a classifier, or of a newer format.
        """
        arrays, header, _ = read_archive(path, KIND, VERSION)
        model = cls()
        for label in header["classes"]:
            model._add_class(label)
        model.examples, model._text_fields = header["examples"], set(header["text_fields"])
        model._table[:, arrays["slots"]], model._blend = arrays["table"], arrays["blend"]
        model._experts.restore(arrays, header["experts"])
        return model

    def __repr__(self) -> str:
        return f"OnlineClassifier({self.examples:,} examples, {len(self.classes):,} classes)"

    def _add_class(self, y: object) -> int:
        label = y.item() if isinstance(y, np.generic) else y
        if not (
            isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label))
        ):
            raise InputError(f"A label is a string, a finite number or a bool, not {y!r}.")
        if len(self.classes) == MOST_CLASSES:
            raise InputError(
                f"The label {label!r} would pass the limit of {MOST_CLASSES:,} classes; "
                "labels must be classes, not measurements or ids."
            )
        self._classes[label] = len(self.classes)
        self.classes.append(label)
        return self._classes[label]

    def _checked(self, x: Any) -> Example | str:
        """A text stays bare only while there are no columns for it to be missing from."""
        if isinstance(x, str):
            return {TEXT_FIELD: str(x)} if self._experts.recent.columns.width else x
        if x is None:
            raise InputError("The example is None; give a text, a dict or an array.")
        return clean(x)

    def _read(self, x: Any) -> _Reading:
        """Learning usually follows a prediction for the same example, and reuses its work."""
        example, last = self._checked(x), self._last
        if last is None or not (example is last.example or _same(example, last.example)):
            last = self._last = self._reading(example)
        return last

    def _reading(self, example: Example | str) -> _Reading:
        sparse, row, features = self._encode(example, binned=True)
        # A lone class is learned against the one to come.
        scores = np.zeros((PROBABILITY + 1, max(len(self.classes), 2)))
        margins.add_margins(self._table, *sparse, scores)
        if features is not None:
            self._experts.score(features, scores)
        likeliest = margins.blend_scores(self._blend, scores)
        return _Reading(example, sparse, row, features, scores, likeliest)

    def _encode(
        self, example: Example | str, binned: bool
    ) -> tuple[Sparse, np.ndarray | None, np.ndarray | None]:
        """Hashed features and, for an example with columns, its row and their scaled values."""
        if isinstance(example, str):
            return hash_texts(packed(TEXT_FIELD, example), 1), None, None
        recent = self._experts.recent
        row = recent.columns.ready_row(example)
        strings = self._strings(example) if row is None and isinstance(example, dict) else []
        sparse = hash_texts(b"".join(strings), len(strings))
        if row is None:
            row = recent.columns.row(example)
        if not len(row):
            return sparse, None, None
        features = recent.scale(row)
        return with_numbers(*sparse, features, self._experts.feature_ids, binned), row, features

    def _strings(self, example: Fields) -> list[bytes]:
        """All strings; and numbers that have no column, such as word counts, by their names."""
        columns = self._experts.recent.columns
        fields, names = [], []
        for name, value in example.items():
            if isinstance(value, str):
                fields.append(packed(name, value))
            elif value and name not in columns.numbers:
                names.append(name if value > 0 else f"-{name}")
        if names:
            fields.append(packed("", " ".join(sorted(names))))
        return fields

    def _learn_columns(
        self, example: Example, row: np.ndarray | None, features: np.ndarray | None, label: int
    ) -> None:
        """Give columns to the numbers and categories that lack one, and teach the table experts."""
        recent, columns = self._experts.recent, self._experts.recent.columns
        if isinstance(example, np.ndarray):
            columns.admit(example)
        elif new := self._new_fields(example):
            columns.admit(new)
        if row is None or features is None or len(row) < columns.width:
            row = columns.row(example)
            features = recent.scale(row)
        if len(row):
            self._experts.learn(row, features, label)

    def _new_fields(self, fields: Fields) -> Fields:
        columns = self._experts.recent.columns
        new: Fields = {}
        # Dicts that each use few of many keys are word counts or the like, and stay hashed.
        has_room = len(columns.numbers) < len(fields) + SPARE_COLUMNS
        for name in columns.unknown(fields):
            if not isinstance(value := fields[name], str):
                if has_room:
                    new[name] = value
            elif len(value) > 40 or value.count(" ") > 2:
                if len(self._text_fields) < MOST_COLUMNS:
                    self._text_fields.add(name)
            elif name not in self._text_fields:
                new[name] = value
        return dict(list(new.items())[: MOST_COLUMNS - columns.width])


def _same(left: Example | str, right: Example | str) -> bool:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return left.tobytes() == right.tobytes()
    return type(left) is type(right) and left == right
