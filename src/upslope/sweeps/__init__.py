"""Searches over training settings, run on Ray Tune."""
