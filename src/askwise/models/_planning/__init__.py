"""Plans of several items, and the ranking that follows from them. `auto` and `mixture` share both."""
