"""Dynamic feature acquisition."""
