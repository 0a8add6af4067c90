"""Our own forests and boosted trees. Importing any of these modules imports scikit-learn."""
