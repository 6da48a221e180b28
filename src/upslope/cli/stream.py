"""`upslope stream`."""

from pathlib import Path
from typing import Annotated

import upslope
from upslope.cli.common import PlottedOutput, comma_list


def stream(
    table: Path,
    *,
    label: str,
    ignore: Annotated[tuple[str, ...], comma_list(str)] = (),
    regret: bool = False,
    l2: float = 1.0,
    model: Path | None = None,
    out: Path | None = None,
    output: PlottedOutput = PlottedOutput(),
) -> None:
    """Predict each row's class, then learn it, and count the mistakes.

    Args:
        table: A CSV, TSV, Parquet or Arrow file of any length.
        label: The column of classes. The others are the features.
        ignore: Columns to leave out, as a,b.
        regret: Also compare the loss with the best fixed linear model in hindsight.
        l2: That model's penalty on its squared weights.
        model: Carry on from this saved classifier.
        out: Save the classifier here.
    """
    output.run(
        lambda progress: upslope.stream(
            table,
            label,
            ignore=ignore,
            regret=regret,
            l2=l2,
            model=model,
            out=out,
            overwrite=output.overwrite,
            progress=progress,
        )
    )
