"""Labels and dask: predictors, alignment, and the one map over cells."""
