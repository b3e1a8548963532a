"""Bayesian networks over the columns and the target: learning one, drawing it, and pruning by it."""
