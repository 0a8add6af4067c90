"""Files: cubes, saved models and the data catalog."""
