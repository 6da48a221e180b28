"""A sweep's returns against each of its settings."""

from typing import TYPE_CHECKING, Any

from upslope.plots.figure import Plot, literal
from upslope.sweeps.record import shown

if TYPE_CHECKING:
    from upslope.sweeps.record import Sweep

_COLUMNS = 3
_MARKS: dict[str, dict[str, Any]] = {
    "finished": {"color": "C0", "label": "finished"},
    "stopped": {"edgecolor": "0.5", "facecolor": "none", "label": "stopped early"},
}


def trial_returns(sweep: "Sweep") -> Plot:
    columns, rows = min(len(sweep.space), _COLUMNS), -(-len(sweep.space) // _COLUMNS)
    figure = Plot(figsize=(max(6, 3.2 * columns), 1.2 + 2.8 * rows), dpi=110, layout="constrained")
    figure.suptitle(literal(f"Sweep of {sweep.env}"))
    for place, (name, values) in enumerate(sweep.space.items()):
        axes = figure.add_subplot(rows, columns, place + 1, xlabel=name)
        axes.set_ylabel("" if place % columns else "mean return over seeds")
        axes.spines[["top", "right"]].set_visible(False)
        position = values.index if isinstance(values, list) else float
        if isinstance(values, list):
            axes.set_xticks(range(len(values)), list(map(shown, values)))
            axes.set_xlim(-0.5, len(values) - 0.5)
        elif values["log"]:
            axes.set_xscale("log")
        for status, marks in _MARKS.items():
            if trials := [trial for trial in sweep.trials if trial.status == status]:
                across = [position(trial.settings[name]) for trial in trials]
                axes.scatter(across, [trial.mean_return for trial in trials], **marks)
        if sweep.winner and sweep.fresh_returns:
            at, margin = (
                position(sweep.winner.settings[name]),
                sweep.interval.high - sweep.mean_return,
            )
            label = "the winner on fresh seeds"
            axes.errorbar(at, sweep.mean_return, margin, fmt="C1D", capsize=4, label=label)
    handles = figure.axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
    return figure
