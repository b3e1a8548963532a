"""Layers and the training loop that the neural methods share."""
