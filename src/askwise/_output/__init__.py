"""A model and its results in the terms of the user: class names, units and item names."""
