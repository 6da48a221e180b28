"""Acting on the host, with each copy's memory carried from step to step."""

from typing import Any

import numpy as np

from upslope.deep.agent import Agent, Decision, Weights


class Player:
    def __init__(self, agent: Agent, weights: Weights, memory: np.ndarray | None) -> None:
        self._agent, self._decide, self.memory = agent, agent.decider(weights), memory

    def peek(self, raw: np.ndarray, frames: Any) -> np.ndarray:
        """The network's outputs, leaving the memory as it is."""
        return self._decide(raw, None, None, frames, self.memory).outputs

    def act(self, raw: np.ndarray, masks: Any, frames: Any, noise: Any = None) -> Decision:
        decision = self._decide(raw, masks, noise, frames, self.memory)
        if self.memory is not None:
            self.memory = self._agent.memory_in(decision.outputs)
        return decision

    def remember_only(self, copies: Any) -> None:
        if self.memory is not None:
            self.memory = self.memory * np.isin(np.arange(self.memory.shape[1]), copies)
