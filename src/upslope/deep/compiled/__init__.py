"""Environments written in JAX, whose rollouts compile into the training program."""
