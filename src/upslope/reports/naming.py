"""Short names for settings, no two alike."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from upslope.reports import wording
from upslope.reports.comparison import differing

MOST_IN_A_NAME = 4


def distinct_names(
    wishes: Sequence[Sequence[str]], settings: Sequence[dict[str, Any]]
) -> list[str]:
    """Each setting's first wish that no other has; failing that, what sets it apart."""
    demand = Counter(wish for own in wishes for wish in set(own))
    names = [next((wish for wish in own if demand[wish] == 1), "") for own in wishes]
    rivals: dict[str, list[int]] = {}
    for place, own in enumerate(wishes):
        if not names[place]:
            rivals.setdefault(own[0] if own else "", []).append(place)
    for stem, places in rivals.items():
        apart = _telling([settings[place] for place in (places if stem else range(len(names)))])
        for place in places:
            values = {name: settings[place].get(name) for name in apart}
            names[place] = f"{stem} {wording.assignments(values)}".strip()
            names[place] = names[place] or str(settings[place].get("algo"))
    return _numbered(names)


def _telling(settings: Sequence[dict[str, Any]]) -> list[str]:
    """The names that differ; of many, only those that add something, since presets move several."""
    kept: list[str] = []
    kinds = 1
    names = differing(settings)
    for name in names:
        found = len({repr([one.get(part) for part in (*kept, name)]) for one in settings})
        if found > kinds:
            kept, kinds = [*kept, name], found
    return names if len(names) <= MOST_IN_A_NAME and "algo" not in names else kept


def _numbered(names: Sequence[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        unique, copy = name, 1
        while unique in taken:
            copy += 1
            unique = f"{name} ({copy})"
        taken[unique] = None
    return list(taken)
