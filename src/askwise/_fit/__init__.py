"""A history of past cases becomes a fitted model."""
