"""The problems that `simulate` and `replay` run when given none. Both are made up."""

from collections.abc import Iterator

import numpy as np

from upslope.online.cleaning import Fields

LUNCH = {"noodles": 0.55, "rice": 0.45, "hotpot": 0.7, "dumplings": 0.6}
"""The chance of enjoying lunch at each place."""

TREATMENTS = ("rest", "antibiotic", "antiviral", "steroid")


def prescribing(patients: int, random: np.random.Generator) -> Iterator[tuple[Fields, str]]:
    """Patients, some without a blood test, and the treatment that each needs."""
    for _ in range(patients):
        age, fever = float(random.integers(18, 90)), round(random.normal(38, 0.9), 1)
        white_cells = round(random.lognormal(9, 0.4))
        cough = ("none", "dry", "wet")[random.integers(3)]
        if fever > 38 and white_cells > 9000:
            treatment = "antibiotic"
        elif fever > 38 and not 30 < age < 65:
            treatment = "antiviral"
        else:
            treatment = "steroid" if cough == "dry" else "rest"
        test: Fields = {"white_cells": white_cells} if random.random() < 0.9 else {}
        yield {"age": age, "fever": fever, "cough": cough, **test}, treatment
