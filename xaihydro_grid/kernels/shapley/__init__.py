"""Shapley values: exact for trees, and enumerated or sampled for any function."""
