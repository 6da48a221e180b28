import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from upslope import InputError, OnlineClassifier, stream
from upslope.core.result import no_progress
from upslope.online import hindsight


def numbers(rows):
    x = np.random.default_rng(0).normal(size=(rows, 2))
    return pl.DataFrame({"a": x[:, 0], "b": x[:, 1] * 1e4, "y": (x[:, 0] > x[:, 1]) * 1})


def test_stream_predicts_then_learns():
    table, model, mistakes = numbers(1500), OnlineClassifier(), 0
    for row in table.iter_rows(named=True):
        y = row.pop("y")
        mistakes += model.predict_one(row) != y
        model.learn_one(row, y)
    result = stream(table, "y")
    assert result.curve[-1] == (result.rows, result.mistakes) == (1500, mistakes)
    assert len(result.curve) < 1100


def test_the_label_is_not_a_feature():
    table = numbers(600).with_columns(pl.col("y").shuffle(0))
    assert stream(table, "Y").mistakes > 250


def test_two_halves_through_a_saved_model_are_one_stream(tmp_path):
    table = numbers(400)
    table[200:].write_csv(tmp_path / "second.csv")
    first = stream(table[:200], "y", out=tmp_path / "model")
    second, whole = (
        stream(tmp_path / "second.csv", "y", model=tmp_path / "model"),
        stream(table, "y"),
    )
    assert first.loss + second.loss == pytest.approx(whole.loss)
    assert second.model.classes == whole.model.classes


def test_a_model_carries_on_from_a_file_that_is_spelled_otherwise(tmp_path):
    table = numbers(300).with_columns(y=pl.col("y") == 1, code=pl.Series(["x"] * 190 + ["7"] * 110))
    second = table[200:].rename(str.upper).with_columns(pl.col("Y").cast(str).str.to_uppercase())
    second.write_csv(tmp_path / "second.csv")
    first = stream(table[:200], "y")
    rest = stream(tmp_path / "second.csv", "y", model=first.model)
    assert first.loss + rest.loss == pytest.approx(stream(table, "y").loss)


@pytest.mark.parametrize(("known", "typed"), [("spam", "Spam"), ("1", "1.0")])
def test_a_known_class_typed_in_another_way_is_refused(known, typed):
    model = stream({"x": [1, 2], "y": [known, "ham"]}, "y").model
    with pytest.raises(InputError, match=f"the model has '{known}'"):
        stream({"x": [1], "y": [typed]}, "y", model=model)


def test_the_best_in_hindsight_is_the_batch_solution(monkeypatch):
    monkeypatch.setattr(hindsight, "BATCH_ROWS", 16)
    random = np.random.default_rng(0)
    x, y = random.normal(size=(50, 4)), random.integers(3, size=50)

    def loss(weights):
        return -log_softmax(x @ weights.reshape(4, 3), axis=1)[range(50), y].sum()

    best = minimize(lambda weights: loss(weights) + weights @ weights, np.zeros(12))
    examples = (((np.array([5, 70, 900, 3]), row), label) for row, label in zip(x, y, strict=True))
    found = hindsight.best_in_hindsight(examples, 3, 2.0, no_progress)
    assert found.loss == pytest.approx(loss(best.x), abs=1e-3)
    assert found.loss + found.penalty - best.fun <= found.error_bound + 1e-9 < 1e-4


def test_regret_per_row_falls_where_the_truth_is_linear():
    table = numbers(4000)
    chance = 1 / (1 + np.exp(-2 * table["a"].to_numpy()))
    table = table.with_columns(y=np.random.default_rng(1).random(4000) < chance)
    short, long = (stream(table[:rows], "y", regret=True) for rows in (200, 4000))
    assert 0 < long.regret / 4000 < short.regret / 200 / 3


def test_tables_without_classes_or_features_are_refused():
    with pytest.raises(InputError, match="limit of 1,000 classes"):
        stream(numbers(1100), "a")
    with pytest.raises(InputError, match="no column to predict"):
        stream(numbers(5), "y", ignore=["a", "b"])
    with pytest.raises(InputError, match="row 2, column 'y' is empty"):
        stream({"x": [1, 2], "y": ["a", None]}, "y")


@pytest.mark.parametrize(
    ("name", "label", "most"), [("sms_spam", "label", 71), ("youtube_spam", "spam", 83)]
)
def test_public_streams_of_messages(shared_data, name, label, most):
    table = pl.read_csv(shared_data / f"streams/{name}.csv").select("text", label)
    assert stream(table, label).mistakes <= most
