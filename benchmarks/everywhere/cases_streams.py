"""Cases for `OnlineClassifier` and `stream`; see run.py."""


def messages(count, words=20):
    """Texts of made-up words, whose frequencies follow Zipf's law and differ a little by class."""
    import numpy as np

    random = np.random.default_rng(7)
    letters = np.array(list("etaoinshrdlucmfwyp"))
    lexicon = ["".join(random.choice(letters, 2 + rank % 7)) for rank in range(5000)]
    labels = random.integers(2, size=count)
    ranks = random.zipf(1.2, (count, words))
    ranks = (ranks + (ranks > 20) * 100 * labels[:, None]) % len(lexicon)
    texts = [" ".join(lexicon[rank] for rank in row.tolist()) for row in ranks]
    return texts, labels.tolist()


def measurements(count, features=8, classes=3):
    """Skewed numbers around a centre for each class."""
    import numpy as np

    random = np.random.default_rng(7)
    labels = random.integers(classes, size=count)
    rows = random.normal(size=(classes, features))[labels] + random.normal(size=(count, features))
    return np.exp(rows / 2), labels.tolist()


def learning(examples, labels):
    import upslope

    def learn():
        model = upslope.OnlineClassifier()
        for x, y in zip(examples, labels, strict=True):
            model.predict_one(x)
            model.learn_one(x, y)
        return model

    return learn


def many_texts(count, folder):
    return learning(*messages(count))


def long_texts(words, folder):
    return learning(*messages(20, words))


def word_counts(count, folder):
    from collections import Counter

    texts, labels = messages(count)
    return learning([dict(Counter(text.split())) for text in texts], labels)


def many_rows(count, folder):
    return learning(*measurements(count))


def wide_rows(features, folder):
    return learning(*measurements(1000, features))


def many_classes(classes, folder):
    return learning(*measurements(3000, classes=classes))


def probabilities(count, folder):
    rows, labels = measurements(count)
    model = learning(rows[:1000], labels[:1000])()
    return lambda: [model.predict_proba_one(row) for row in rows]


def save_and_load(count, folder):
    model = learning(*messages(count))()
    return lambda: (model.save("model.safetensors"), model.load("model.safetensors"))


def stream_command(make, *flags):
    def prepare(count, folder):
        import polars as pl

        examples, labels = make(count)
        columns = pl.DataFrame({"text": examples} if make is messages else examples)
        columns.with_columns(label=pl.Series(labels)).write_csv("table.csv")
        return ["stream", "table.csv", "--label", "label", *flags]

    return prepare


def stream_frame(count, folder):
    import polars as pl

    import upslope

    rows, labels = measurements(count)
    table = pl.DataFrame(rows).with_columns(label=pl.Series(labels))
    table = table.with_columns(pl.col("column_0").round(0).cast(pl.String) + " stars")
    return lambda: upslope.stream(table, "label")


CASES = {
    "OnlineClassifier: texts": (many_texts, "messages", 100, 10_000),
    "OnlineClassifier: long texts": (long_texts, "words", 20, 10_000),
    "OnlineClassifier: word counts": (word_counts, "messages", 100, 1_000),
    # A row costs more until 16,384 are remembered, and the same from then on.
    "OnlineClassifier: arrays": (many_rows, "rows", 100, 10_000),
    "OnlineClassifier: wide arrays": (wide_rows, "features", 4, 200),
    "OnlineClassifier: many classes": (many_classes, "classes", 3, 100),
    "OnlineClassifier.predict_proba_one": (probabilities, "rows", 100, 3_000),
    "OnlineClassifier.save, load": (save_and_load, "messages", 100, 5_000),
    "stream(frame)": (stream_frame, "rows", 100, 1_000),
    "upslope stream TEXTS": (stream_command(messages), "rows", 100, 20_000),
    "upslope stream NUMBERS": (stream_command(measurements), "rows", 100, 2_000),
    "upslope stream --regret": (stream_command(messages, "--regret"), "rows", 100, 500),
}
