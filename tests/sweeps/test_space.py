import pytest

import upslope
from upslope.sweeps.space import read_space

CLEAN = """
lr = { low = 0.0001, high = 0.001 }
gae_lambda = { low = 0.8, high = 1 }
epochs = { low = 1, high = 8 }
algo = ["ppo", "a2c"]
hidden = [[64, 64], 256]
steps = 1e5
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "space.toml").write_bytes(text.encode(encoding))
    return read_space(tmp_path / "space.toml")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff# Größe 学习率\n\n" + CLEAN.replace("\n", "\r\n\r\n").replace(" = ", "\t=\t"),
        CLEAN.replace("gae_lambda", '"GAE Lambda"').replace("ppo", " PPO").replace("lr", "LR"),
        CLEAN.replace("gae_lambda", "gae-lambda").replace("low", "Min").replace("high", "Max"),
    ],
)
def test_a_space_as_people_write_it(tmp_path, text):
    searched, fixed = read(tmp_path, text)
    assert searched == {
        "lr": {"low": 0.0001, "high": 0.001, "log": True},
        "gae_lambda": {"low": 0.8, "high": 1.0, "log": False},
        "epochs": {"low": 1, "high": 8, "log": False},
        "algo": ["ppo", "a2c"],
        "hidden": [[64, 64], [256]],
    }
    assert fixed == {"steps": 100_000}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clip = [0,2]", "0,2 may be one number or two"),
        ("gamma = [0,9, 0,99]", "write 0.9"),
        ("lr = [0,001; 0,01]", "line 1.*decimal points"),
        ("My sweep\nepochs = [1, 2]", "line 1.*# before"),
        ("[space]\nepochs = [1, 2]", "no setting 'space'"),
        ("hidden = [64, 64]", r"\[\[64, 64\]\] for one network"),
        ("epoch = [1, 2]", "did you mean epochs"),
        ("epochs = [1, 2]\nEpochs = [3, 4]", "given twice"),
        ("epochs = [1, 1]", "1 is listed twice"),
        ("epochs = []", "empty"),
        ("epochs = 4", "nothing to search"),
        ("gamma = [0.9, 9]", "gamma must be"),
        ("seed = [1, 2]", "luckiest seed"),
        ("horizon = [10, 20]", "changes the task"),
        ("lr = { low = 0.1, high = 0.01 }", "low must be below"),
        ("lr = { low = 0, high = 0.01, log = true }", "low above 0"),
        ("lr = { low = 0.1 }", "low, high and perhaps log"),
        ('algo = { low = "a2c", high = "ppo" }', "Only a number"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, text, message):
    with pytest.raises(upslope.InputError, match=message):
        read(tmp_path, text)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(upslope.InputError, match="UTF-8"):
        read(tmp_path, CLEAN, "utf-16")
