from pathlib import Path

import upslope
from upslope.cli.common import Output


def export(
    directory: Path,
    /,
    *,
    out: Path,
    network: str | None = None,
    overwrite: bool = False,
    output: Output = Output(),
) -> None:
    """Write a saved run's greedy policy as ONNX, with its scaling inside.

    Args:
        directory: The run's folder.
        out: The .onnx file to write.
        network: file.py:callable; needed if the run has a network of your own.
        overwrite: Replace the file if it exists.
    """
    output.run(lambda _: upslope.export(directory, out=out, network=network, overwrite=overwrite))
