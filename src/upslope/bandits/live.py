"""A bandit that makes real decisions, one at a time."""

import secrets
from collections.abc import Iterable
from dataclasses import asdict
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from upslope.bandits import database, tallies
from upslope.bandits.file_ledger import FileLedger
from upslope.bandits.learner import Arm, Learner, checked_arm
from upslope.bandits.memory_ledger import MemoryLedger
from upslope.bandits.settings import Settings
from upslope.bandits.standings import Status, status_of
from upslope.core.errors import InputError, check_count, check_number
from upslope.core.files import PathLike
from upslope.online.cleaning import LARGEST, Example, clean


class Decision(NamedTuple):
    """What `Bandit.choose` decided.

    Attributes:
        id: Give it to `Bandit.reward`. Ids count from 1.
        arm: The arm's name.
        probability: The chance that this arm had; None under a rule that cannot compute it.
    """

    id: int
    arm: Arm
    probability: float | None


class Bandit:
    """Chooses among arms, and learns from rewards that come late and in any order.

    Threads may share one. With a `path`, each call is on disk before it returns, and one that
    cannot write raises `UpslopeError` and changes nothing.

    Args:
        arms: Their names, as strings or numbers.
        rule: auto, ucb, kl-ucb, thompson, exp3, epsilon-greedy, linucb, linear-thompson or
            squarecb. The default needs no reward range, scaling or tuning.
        path: A SQLite file that makes the bandit durable and lets processes share it. If it
            already holds a bandit with these arms and options, that one carries on.
        seed: Fixes the random draws; by default they are fresh.
        reward_range: Rewards outside it are refused. It is (0, 1) for ucb, kl-ucb and exp3.
        epsilon: The share of decisions spread evenly over the arms, under any rule. It is 0.1
            for epsilon-greedy and otherwise 0.
        half_life: For problems that drift: a reward counts half after this many decisions.
        expire_after: Seconds after which a decision without a reward gets `expire_reward`.
        expire_reward: What silence is worth. Open decisions count as this in the meantime.

    Raises:
        InputError: An option is wrong, or `path` holds something else.

    Examples:
        >>> bandit = Bandit(["noodles", "rice", "hotpot"], seed=0)
        >>> decision = bandit.choose({"weather": "rain", "degrees": 9})
        >>> bandit.reward(decision.id, 1.0)
    """

    def __init__(
        self,
        arms: Iterable[Arm],
        rule: str = "auto",
        *,
        path: PathLike | None = None,
        seed: int | None = None,
        reward_range: tuple[float, float] | None = None,
        epsilon: float | None = None,
        half_life: float | None = None,
        expire_after: float | None = None,
        expire_reward: float = 0.0,
    ) -> None:
        chosen_seed = secrets.randbits(53) if seed is None else seed
        settings = Settings.checked(
            rule, chosen_seed, reward_range, epsilon, half_life, expire_after, expire_reward
        )
        learner = Learner(arms, settings)
        if path is None:
            self._attach(MemoryLedger(learner))
            return
        database.create(Path(path), learner.names, settings)
        self._attach(ledger := FileLedger(Path(path)))
        stored = asdict(ledger.settings) | {"arms": ledger.first_arms}
        wanted = asdict(settings) | {"arms": learner.names}
        for name, value in wanted.items():
            if value != stored[name] and (name, seed) != ("seed", None):
                raise InputError(
                    f"{path} holds a bandit made with {name}={stored[name]!r}; use Bandit.open "
                    "to carry on with it, or choose another path."
                )

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Carry on with the bandit in a file.

        Args:
            path: The file. If it is read-only, only `status` and `arms` work.

        Returns:
            The bandit, with the options that it was made with.

        Raises:
            InputError: The file is missing, damaged, not a bandit, or of a newer format.
        """
        bandit = cls.__new__(cls)
        bandit._attach(FileLedger(Path(path)))
        return bandit

    def _attach(self, ledger: MemoryLedger | FileLedger) -> None:
        self._ledger = ledger
        self._low, self._high = ledger.settings.reward_range or (-LARGEST, LARGEST)

    @property
    def path(self) -> Path | None:
        """The file, or None for a bandit in memory."""
        return self._ledger.path if isinstance(self._ledger, FileLedger) else None

    @property
    def arms(self) -> list[Arm]:
        """The arms that are not retired."""
        with self._ledger.transaction:
            learner = self._ledger.learner
            return [learner.names[arm] for arm in np.flatnonzero(learner.arms[tallies.ALLOWED])]

    def choose(self, context: Any = None, *, arms: Iterable[Arm] | None = None) -> Decision:
        """Make a decision.

        Args:
            context: What is known: a dict or an array of raw numbers, strings and missing values.
            arms: Choose among these only.

        Returns:
            The decision's id, its arm, and the probability that the arm had.

        Raises:
            InputError: The context cannot be read, the rule takes none, or an arm is unknown.
        """
        example = None if context is None else clean(context)
        with self._ledger.transaction:
            if arms is None:
                return self._decide(example)
            with self._ledger.learner.limited_to(arms):
                return self._decide(example)

    def _decide(self, context: Example | None) -> Decision:
        learner = self._ledger.learner
        choice = learner.choose(context)
        self._ledger.record(choice, context)
        chance = choice[1] if learner.rule.knows_probability else None
        # The generated constructor would add a tenth to the time of a decision.
        return tuple.__new__(Decision, (learner.decisions, learner.names[choice[0]], chance))

    def reward(self, id: int, value: float) -> None:
        """Report what a decision earned.

        Args:
            id: The decision's id. Each takes one reward.
            value: The reward; higher is better.

        Raises:
            InputError: The id is unknown, rewarded or expired, or the value is not finite or is
                outside `reward_range`. Nothing is changed.
        """
        if type(id) is not int:
            id = check_count("id", int(id) if isinstance(id, str) and id.isdecimal() else id)
        if type(value) not in _PLAIN_NUMBERS or not self._low <= value <= self._high:
            value = self._checked_reward(bool(value) if isinstance(value, np.bool_) else value)
        with self._ledger.transaction:
            self._ledger.reward(id, float(value))

    def _checked_reward(self, value: object) -> float:
        if isinstance(value, Decimal):  # as databases give money
            value = float(value)
        number = check_number("The reward", value, -LARGEST, LARGEST)
        if not self._low <= number <= self._high:
            raise InputError(
                f"The reward {number:g} is outside this bandit's reward_range, {self._low:g} to "
                f"{self._high:g}; state a wider one, or use the default rule, which needs none."
            )
        return number

    def add_arm(self, name: Arm) -> None:
        """Add an arm, or bring back a retired one with what it had learned.

        Args:
            name: A string or a number.

        Raises:
            InputError: An arm in use has that name.
        """
        with self._ledger.transaction:
            self._ledger.learner.add_arm(arm := checked_arm(name))
            self._ledger.record_arm("add", arm)

    def retire_arm(self, name: Arm) -> None:
        """Stop choosing an arm. Its outstanding decisions can still be rewarded.

        Args:
            name: The arm.

        Raises:
            InputError: There is no such arm, or it is the only one in use.
        """
        with self._ledger.transaction:
            self._ledger.learner.retire_arm(arm := checked_arm(name))
            self._ledger.record_arm("retire", arm)

    def status(self) -> Status:
        """Say where the arms stand.

        Returns:
            Each arm's estimate, with intervals that hold however often one looks.
        """
        with self._ledger.transaction:
            return status_of(self._ledger.learner)

    def close(self) -> None:
        """Release the file. Nothing is lost without this, and a later call opens it again."""
        self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A durable bandit reaches a worker process as its path. A copy would repeat its ids."""
        if self.path is None:
            raise TypeError("A bandit in memory cannot be copied or saved; make it with a path.")
        return type(self).open, (self.path,)

    def __repr__(self) -> str:
        place = "in memory" if self.path is None else f"at {self.path}"
        return f"Bandit(rule {self._ledger.settings.rule}, {place})"


_PLAIN_NUMBERS = frozenset({float, int, bool, np.float64, np.bool_})
