"""Gaussian mixtures with exact conditioning, which `mixture`, `auto` and every model's simulator share."""
