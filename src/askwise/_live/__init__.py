"""A live case: what has happened to it, its advice, and the loop that fetches its items."""
