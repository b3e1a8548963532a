"""How good a policy is, and what can be promised of it."""
