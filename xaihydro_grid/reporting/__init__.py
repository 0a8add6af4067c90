"""The HTML report, from cubes only."""
