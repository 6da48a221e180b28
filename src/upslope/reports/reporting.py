"""`upslope.report`: from a user's arguments to a finished page."""

from pathlib import Path
from typing import Any

from upslope.core.errors import InputError, check_choice, check_count
from upslope.core.files import PathLike, atomic_path, check_writable
from upslope.core.result import Progress, no_progress
from upslope.reports.compare_regret import compare_regret
from upslope.reports.compare_training import MEASURES, compare_training
from upslope.reports.result import Report
from upslope.reports.sources import Sources
from upslope.reports.sweeps import Search


def report(
    *sources: Any,
    out: PathLike | None = None,
    overwrite: bool = False,
    measure: str = "auto",
    title: str = "Upslope report",
    seed: int = 0,
    progress: Progress = no_progress,
) -> Report:
    """Compare runs over their seeds, and write one self-contained HTML page.

    Args:
        *sources: Folders, which are searched to any depth; what `train`, `sweep`, `explore` and
            `bandits.simulate` return; lists of these; or dicts that give them names.
        out: The .html file to write. With None, nothing is written.
        overwrite: Replace `out` if it exists.
        measure: What training runs are ranked by: the final policy's return, greedy or sampled, or
            the last training return. auto is greedy if all the runs on an environment have it.
        title: The page's heading.
        seed: Fixes the bootstrap's draws.
        progress: Called as runs are read.
    """
    check_choice("measure", measure, ("auto", *MEASURES))
    seed = check_count("seed", seed, least=0)
    if out is not None:
        if Path(out).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"out must name an .html file, not {out}.")
        out = check_writable(out, overwrite)
    found = Sources(progress)
    found.add(sources)
    if not (found.runs or found.records or found.sweeps):
        raise InputError("Name at least one folder of results.")
    comparisons = compare_training(found.runs, measure, seed) + compare_regret(found.records, seed)
    result = Report(comparisons, [Search(sweep, seed) for sweep in found.sweeps], str(title), out)
    if out is not None:
        page = result.html()
        with atomic_path(out) as scratch:
            # A folder's name need not be valid Unicode.
            scratch.write_text(page, encoding="utf-8", errors="backslashreplace")
    return result
