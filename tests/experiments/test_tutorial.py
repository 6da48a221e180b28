"""What the tutorial says of its experiments is what they show."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def test_the_tutorials_claims_hold(tmp_path):
    seen = SimpleNamespace(**runpy.run_path(DOCS / "draw_figures.py")["run_tutorial"](tmp_path))
    assert sum(seen.mistakes[:50]) > sum(seen.mistakes[-50:])
    assert seen.best.start_value == pytest.approx(5.9049)
    assert seen.collected == pytest.approx({0.3: 0.10, 0.6: 0.10, 0.9: 3.40}, abs=0.005)
    regrets = {name: found.regret for name, found in seen.swims.learners.items()}
    assert regrets["q-learning"] > 10 * max(regrets["psrl"], regrets["ucbvi"])

    assert set(seen.first_actions(seen.runs["immediate"].policy)) == {"fire"}
    assert seen.runs["immediate"].mean_return == pytest.approx(2.9)
    assert {"left", "right"} & set(seen.first_actions(seen.runs["to-go"].policy))
    assert seen.runs["to-go"].mean_return == pytest.approx(10)
    immediate, to_go = (
        seen.estimates.estimators[name] for name in ("immediate/none", "to-go/none")
    )
    assert immediate.biased and not to_go.biased and immediate.variance < to_go.variance

    assert seen.chance_of_best == pytest.approx({"none": 0.207, "mean": 0.250}, abs=0.0005)
    plain, centred = seen.fresh["total/none"], seen.fresh["total/mean"]
    assert not plain.biased and not centred.biased
    assert plain.variance / centred.variance == pytest.approx(56, rel=0.03)

    assert seen.reused["none"].bias == pytest.approx(0.5, abs=0.1)
    assert not seen.reused["ratio"].biased

    shown = set(re.findall(r"\(figures/(.*?)\)", (DOCS / "tutorial.md").read_text("utf-8")))
    assert shown == {path.name for path in tmp_path.iterdir()}
