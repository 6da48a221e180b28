"""What the commands share: output flags, and flags that hold lists or JSON."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, Token

from upslope.cli.waiting import show_progress
from upslope.core.documents import plain
from upslope.core.errors import InputError
from upslope.core.files import atomic_path, check_writable
from upslope.core.result import Progress, Result

PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Output:
    """Flags of every command: `output: Output = Output()`, then `output.run(work)`."""

    json: bool = False
    """Print one JSON object."""

    def run(self, work: Callable[[Progress], Result]) -> Any:
        """Do the work under a progress bar, then print its result and return it."""
        # A user's own code may print, and standard output is for the result alone.
        with redirect_stdout(sys.stderr), show_progress() as progress:
            result = work(progress)
            text = json.dumps(plain(result.to_dict())) if self.json else str(result)
        _print(text)
        return result


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PlottedOutput(Output):
    """Flags of a command whose result has `.plot()`."""

    plot: Path | None = None
    """Save a picture of the result (.png, .svg, .pdf or .jpg)."""
    overwrite: bool = False
    """Replace output files that exist."""

    def run(self, work: Callable[[Progress], Result]) -> Any:
        """Also save the picture, whose path is checked before the work."""
        if self.plot is None:
            return super().run(work)
        if self.plot.suffix.lower() not in PLOT_SUFFIXES:
            raise InputError(f"--plot must end in one of {', '.join(PLOT_SUFFIXES)}.")
        check_writable(self.plot, self.overwrite)
        result = super().run(work)
        with atomic_path(self.plot) as scratch:
            result.plot().savefig(scratch)
        return result


def comma_list(item: Callable[[str], Any]) -> Parameter:
    """Annotate a tuple-valued flag that is typed as `a,b,c`."""

    def convert(_: Any, tokens: Sequence[Token]) -> tuple[Any, ...]:
        return tuple(item(part.strip()) for token in tokens for part in token.value.split(","))

    return Parameter(converter=convert, n_tokens=1, allow_leading_hyphen=True)


def _json_object(_: Any, tokens: Sequence[Token]) -> dict[str, Any]:
    found = json.loads(tokens[-1].value)
    if not isinstance(found, dict):
        raise ValueError('give a JSON object, such as {"size": 8}')
    return found


JsonObject = Annotated[
    dict[str, Any] | None,
    Parameter(converter=_json_object, accepts_keys=False, n_tokens=1, metavar="JSON"),
]


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # a reader such as `head` has seen enough; keep the exit quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
