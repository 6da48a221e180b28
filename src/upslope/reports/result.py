"""What `report` returns."""

from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upslope.core.result import Result
from upslope.reports.comparison import Comparison, versions_used
from upslope.reports.sweeps import Search

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Report(Result):
    """Results compared over their seeds. A notebook shows it as the page."""

    comparisons: list[Comparison]
    """One for each problem. Nothing is compared across them."""
    sweeps: list[Search]
    title: str
    out: Path | None
    """The page's file, if one was written."""

    @property
    def versions(self) -> dict[str, dict[str, list[str]]]:
        """For each library and each of its versions, the settings and sweeps that ran on it."""
        entries = [entry for comparison in self.comparisons for entry in comparison.entries]
        used = {
            library: {version: [entry.name for entry in users] for version, users in found.items()}
            for library, found in versions_used(entries).items()
        }
        for search in self.sweeps:
            for library, version in search.sweep.versions.items():
                used.setdefault(library, {}).setdefault(version, []).append(search.name)
        return used

    def summary(self) -> str:
        parts = [part.summary() for part in self.comparisons]
        parts += [search.summary() for search in self.sweeps]
        return "\n\n".join([*parts, *([f"Saved in {self.out}"] if self.out else [])])

    def to_dict(self) -> dict[str, Any]:
        return {
            "comparisons": [comparison.to_dict() for comparison in self.comparisons],
            "sweeps": [search.sweep.to_dict() for search in self.sweeps],
            "versions": {library: list(found) for library, found in self.versions.items()},
            "out": self.out,
        }

    def html(self) -> str:
        """The whole page."""
        from upslope.reports.page import render

        return render(self)

    def plot(self) -> "Figure":
        """Each comparison's curves and intervals, for a paper or a slide."""
        from upslope.plots.comparisons import plot_comparisons

        return plot_comparisons(self.comparisons)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:48rem;border:0"
        return f'<iframe title="report" style="{style}" srcdoc="{escape(self.html())}"></iframe>'
