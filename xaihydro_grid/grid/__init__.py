"""The one map over cells on dask, and what runs through it: predictors, fit and explain."""
