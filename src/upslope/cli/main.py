"""The list of commands, and the exit status for each way of ending."""

import gc
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from upslope.core.errors import InputError, UpslopeError

# Each is `upslope.cli.NAME:NAME`, imported only when it runs.
COMMANDS = {
    "train": "Learn a policy from a simulator.",
    "evaluate": "Score a saved run, with intervals.",
    "watch": "Record a saved run's play as a GIF.",
    "export": "Write a saved run's policy as ONNX.",
    "sweep": "Search training settings, on this machine or a Ray cluster.",
    "solve": "Solve a known MDP, with an error bound.",
    "explore": "Measure learners' exact regret on a known MDP.",
    "gradients": "Measure the bias and variance of policy gradients.",
    "bandit": "Choose among arms from feedback alone.",
    "stream": "Classify a table's rows as they arrive.",
    "report": "Compare runs over their seeds, on one HTML page.",
}


def build_app() -> App:
    app = App(
        name="upslope",
        help="Learn a policy, solve an MDP, or decide online, and know how good the answer is.",
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
        result_action="return_none",
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"upslope.cli.{name}:{name}", name=name, help=summary, sort_key=position)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        build_app()(arguments)
    except (InputError, CycloptsError) as error:
        return _fail(f"error: {error}", 2)
    except (UpslopeError, OSError, MemoryError) as error:
        return _fail(f"error: {error or 'out of memory'}", 1)
    except KeyboardInterrupt as interrupt:
        return _fail(str(interrupt) or "Interrupted.", 130)
    return 0


def run() -> None:
    """The console script. Imports make a million objects that live to the end, and collecting
    them, on the way and at exit, would take a third of a short command's time."""
    gc.set_threshold(200_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = main()
    gc.freeze()
    sys.exit(status)


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status
