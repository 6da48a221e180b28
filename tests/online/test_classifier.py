import copy
import math
import sys
from abc import ABCMeta
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies as st

from upslope import InputError, OnlineClassifier
from upslope.online import hashing, margins, table_experts

MESSAGES = {
    "WIN a prize now, call 0800 123456": "spam",
    "Free entry! Text WIN to 80085": "spam",
    "Claim your free prize today": "spam",
    "Are we still on for lunch?": "ham",
    "I'll be home at six": "ham",
    "Thanks, see you at lunch then": "ham",
}


def mistakes(model, cases, last):
    wrong = []
    for x, y in cases:
        wrong.append(model.predict_one(x) != y)
        model.learn_one(x, y)
    return sum(wrong[-last:])


def mixed_cases(count):
    random = np.random.default_rng(0)
    for x, y in random.normal(size=(count, 2)):
        side = "left" if y < 0 else "right"
        yield (
            {"x": x if abs(y) < 2 else None, "side": side, "note": f"it was {side} of me"},
            int(x > 0) + (y < 0),
        )


@pytest.fixture
def spam_filter():
    model = OnlineClassifier()
    for text, label in MESSAGES.items():  # sorted by label, as examples often are
        model.learn_one(text, label)
    return model


def test_a_few_messages_are_enough(spam_filter):
    assert spam_filter.predict_one("Call 0900 654321 for a free prize") == "spam"
    assert spam_filter.predict_one("Lunch at six?") == "ham"
    assert spam_filter.predict_proba_one("hi") == spam_filter.predict_proba_one({"text": "hi"})


def test_a_text_is_its_dict_also_once_there_are_columns():
    model = OnlineClassifier()
    mistakes(model, mixed_cases(50), last=1)
    assert model.predict_proba_one("hi") == model.predict_proba_one({"text": "hi"})


def test_threads_predict_side_by_side(spam_filter):
    texts = [f"{text} {step}" * 200 for step in range(40) for text in MESSAGES]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(spam_filter.predict_proba_one, texts))
    assert found == list(map(spam_filter.predict_proba_one, texts))


def test_a_huge_text_is_refused(spam_filter):
    with pytest.raises(InputError, match="limit is 10,000,000"):
        spam_filter.learn_one("a" * (hashing.MOST_CHARACTERS + 1), "spam")


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_file_that_is_cut_short_is_refused(spam_filter, tmp_path, kept):
    spam_filter.save(path := tmp_path / "model")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="damaged"):
        OnlineClassifier.load(path)


def test_the_first_predictions():
    model = OnlineClassifier()
    assert (model.predict_one("a"), model.predict_proba_one([1, 2])) == (None, {})
    model.learn_one("a", np.True_)
    assert (model.predict_one("b"), model.predict_proba_one("b")) == (True, {True: 1.0})


def test_river_takes_the_model_for_one_of_its_classifiers(monkeypatch):
    base = SimpleNamespace(Classifier=ABCMeta("Classifier", (), {}))
    monkeypatch.setitem(sys.modules, "river.base", base)
    assert isinstance(OnlineClassifier(), base.Classifier)


def test_predicting_does_not_change_the_model(spam_filter):
    untouched = copy.deepcopy(spam_filter)
    for x in ("wholly unseen words", {"new": 1.0, "city": "Oslo"}, [1.0, 2.0]):
        spam_filter.predict_one(x)
    for model in (spam_filter, untouched):
        model.learn_one({"other": 2.0}, "ham")
    x = {"text": "unseen words", "new": 1.0, "other": 3.0}
    assert spam_filter.predict_proba_one(x) == untouched.predict_proba_one(x)


@given(st.text(st.characters()), st.text(max_size=5))
def test_any_text_gives_distinct_finite_features(text, name):
    slots, values = hashing.hash_texts(hashing.packed(name, text), 1)
    assert len(set(slots[1:-2])) == len(slots) - 3
    assert slots.max() < 2**hashing.SLOT_BITS
    assert np.isfinite(values).all()
    assert np.array_equal(hashing.hash_texts(hashing.packed(name, text), 1)[0], slots)


def test_texts_that_differ_only_in_how_they_were_saved_are_alike(spam_filter):
    plain = spam_filter.predict_proba_one("Free café prize")
    assert spam_filter.predict_proba_one(" Free\r\ncafe\u0301   prize\n") == plain


def test_a_script_without_spaces():
    model = OnlineClassifier()
    mistakes(model, [("免费领取大奖请点击", 1), ("今天中午一起吃饭吗", 0)] * 2, last=1)
    assert [model.predict_one(x) for x in ("点击领取", "明天一起吃饭")] == [1, 0]


def test_the_margin_update_is_diagonal_arow():
    table, scores = margins.new_table(), np.zeros((1, 2))
    slots, x = np.array([10, 20], np.uint32), np.array([1, 2], np.float32)
    margins.learn_margins(table, slots, x, scores, 0)
    margins.add_margins(table, slots, x, scores)
    variance = 2 * (x @ x)
    step = 1 / (variance + 2 * margins.STIFFNESS)
    assert scores[margins.HASHED] == pytest.approx([step * (x @ x), -step * (x @ x)])
    assert table[margins.EVIDENCE, slots] == pytest.approx(x**2 / margins.STIFFNESS)


@pytest.mark.parametrize(
    ("truth", "most"),
    [
        (lambda x: x @ np.arange(6) > 0, 25),
        (lambda x: x[0] * x[1] > 0, 60),
        (lambda x: int(x[:4].argmax()), 45),
    ],
)
def test_raw_arrays_are_learned_whatever_the_shape_of_the_truth(truth, most):
    rows = np.random.default_rng(0).normal(size=(2000, 6))
    cases = [(1e6 + row * np.logspace(-3, 3, 6), truth(row)) for row in rows]
    assert mistakes(OnlineClassifier(), cases, last=500) < most


def test_word_counts_stay_sparse():
    random, model, cases = np.random.default_rng(0), OnlineClassifier(), []
    for label in random.integers(2, size=600).tolist():
        words = [*random.integers(50_000, size=8), f"topic{'ab'[label]}{'xyz'[random.integers(3)]}"]
        cases.append(({f"w{word}": 1 for word in words}, label))
    assert mistakes(model, cases, last=200) < 10


def test_probabilities_are_calibrated():
    random, model, pairs = np.random.default_rng(0), OnlineClassifier(), []
    for x in random.normal(size=3000):
        truth = 1 / (1 + math.exp(-2 * x))
        pairs.append((model.predict_proba_one([x]).get(True, 0.5), truth))
        model.learn_one([x], bool(random.random() < truth))
    assert np.abs(np.diff(pairs[-1000:])).mean() < 0.04


def test_the_saved_size_stops_growing(tmp_path, monkeypatch):
    monkeypatch.setattr(table_experts, "MOST_ROWS", 200)
    model, sizes = OnlineClassifier(), []
    for _ in range(3):
        mistakes(model, mixed_cases(600), last=1)
        model.save(tmp_path / "model", overwrite=True)
        sizes.append((tmp_path / "model").stat().st_size)
    assert sizes[2] < 1.05 * sizes[0]


@pytest.mark.parametrize("saved_at", [0, 1, 150])
def test_a_loaded_model_carries_on_exactly(tmp_path, saved_at):
    cases, model = list(mixed_cases(300)), OnlineClassifier()
    mistakes(model, cases[:saved_at], last=1)
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="exists"):
        model.save(tmp_path / "model")
    loaded = OnlineClassifier.load(tmp_path / "model")
    for x, y in cases[saved_at:]:
        assert loaded.predict_proba_one(x) == model.predict_proba_one(x)
        loaded.learn_one(x, y)
        model.learn_one(x, y)


def test_a_file_of_version_1_opens():
    """Never make the sample again: it stands for the files that users have."""
    model = OnlineClassifier.load(Path(__file__).with_name("classifier-v1.safetensors"))
    x = {"text": "Free café prize, call 0800!", "links": 2, "sender": "unknown"}
    assert model.predict_proba_one(x)["spam"] == pytest.approx(0.84294, abs=1e-4)


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ({"a": math.inf}, "spam", "'a' is inf"),
        (b"bytes", "spam", "is a bytes"),
        (None, "spam", "is None"),
        (np.ones(5000), "spam", "at most 4,096"),
        ("text", None, "A label is"),
        ("text", math.nan, "A label is"),
        ("text", ["spam"], "A label is"),
    ],
)
def test_bad_examples_are_refused_and_change_nothing(spam_filter, x, y, cause):
    before = spam_filter.predict_proba_one("text")
    with pytest.raises(InputError, match=cause):
        spam_filter.learn_one(x, y)
    assert (spam_filter.predict_proba_one("text"), spam_filter.examples) == (before, 6)
