"""The fitted model: how it is trained, how it advises, and how it is stored."""
