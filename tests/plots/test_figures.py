import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from saved_runs import write_seeds

import upslope
from upslope.plots import figure as shared

NAMES = ["_first", "$x^$ for $5", "two\nlines", "long" * 50]


def arms(_):
    bandit = upslope.Bandit(NAMES, seed=0)
    bandit.reward(bandit.choose().id, 1.0)
    return bandit.status()


def states(_):
    columns = dict.fromkeys(("state", "action", "next_state"), NAMES)
    table = columns | {"probability": [1.0] * 4, "reward": [1.0, 2.0, 3.0, 4.0]}
    return upslope.solve(upslope.MDP.from_frame(table), gamma=0.5)


def learners(_):
    return upslope.explore("river-swim", dict.fromkeys(NAMES, "psrl"), episodes=3, seeds=2)


def settings(folder):
    for number, name in enumerate(NAMES):
        write_seeds(folder / name, [1, 2, 3][:number] or [0], lr=number)
    return upslope.report(folder)


def drawn_texts(figure):
    FigureCanvasAgg(figure).draw()
    return [text.get_text() for text in figure.findobj(Text) if text.get_visible()]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("make", [arms, states, learners, settings])
def test_odd_names_are_drawn_as_typed_and_fit(make, tmp_path):
    figure = make(tmp_path).plot()
    assert {"_first", r"\$x^\$ for \$5", r"two\nlines"} <= set(drawn_texts(figure))
    box = figure.get_tightbbox()
    assert box.x0 >= 0 and box.x1 <= figure.get_figwidth()
    assert box.y0 >= 0 and box.y1 <= figure.get_figheight()


@pytest.mark.filterwarnings("error::UserWarning")
def test_chinese_is_drawn_in_a_font_that_has_it():
    if not shared._wide_fonts():
        pytest.skip("Matplotlib knows of no Chinese font here")
    assert "面条" in drawn_texts(upslope.Bandit(["面条", "米饭"]).status().plot())


def test_a_figure_says_when_it_leaves_arms_out():
    figure = upslope.Bandit([f"arm {number}" for number in range(40)]).status().plot()
    assert "30 of 40 arms" in figure.axes[0].get_title()


def test_many_curves_all_look_different():
    _, axes = shared.new_plot("", "", "")
    lines = [shared.draw_band(axes, [0, 1], [0, 1], [0, 1], [0, 1], "") for _ in range(25)]
    assert len({(line.get_color(), line.get_linestyle()) for line in lines}) == 25


def test_a_states_colour_is_that_of_its_action():
    best = upslope.solve("inventory", gamma=0.9)
    axes = best.plot().axes[0]
    legend = axes.get_legend()
    keys = zip(legend.get_patches(), legend.get_texts(), strict=True)
    actions = {patch.get_facecolor(): text.get_text() for patch, text in keys}
    shown = [actions[bar.get_facecolor()] for bar in axes.patches]
    assert shown == np.array(best.mdp.actions.texts)[best.policy].tolist()
