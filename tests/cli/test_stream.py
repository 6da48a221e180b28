import pytest

from upslope import OnlineClassifier

ROWS = ["spam,Win a free prize", "ham,See you at lunch"] * 10


@pytest.fixture
def messages(tmp_path):
    path = tmp_path / "messages.csv"
    path.write_text("\n".join(["label,text", *ROWS]))
    return path


def test_stream_counts_mistakes_and_regret(cli, messages):
    found = cli("stream", messages, "--label", "label", "--regret", "--json").json
    assert (found["rows"], found["mistakes"], found["classes"]) == (20, 2, ["spam", "ham"])
    assert found["regret"] == pytest.approx(found["loss"] - found["hindsight"]["loss"])


def test_stream_saves_plots_and_carries_on(cli, messages, tmp_path):
    model, plot = tmp_path / "model.safetensors", tmp_path / "mistakes.png"
    command = "stream", messages, "--label", "label", "--out", model
    assert "2 mistakes in 20 rows" in cli(*command, "--plot", plot).out
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert OnlineClassifier.load(model).predict_one("free prize") == "spam"
    assert "exists" in cli(*command).err
    assert cli(*command, "--model", model, "--overwrite", "--json").json["mistakes"] == 0


def test_a_missing_column_is_named(cli, messages):
    status, out, err = cli("stream", messages, "--label", "class")
    assert (status, out) == (2, "")
    assert "no column 'class'; it has label, text" in err
