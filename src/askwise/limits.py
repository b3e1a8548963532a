"""The stated limits. Input past one is refused at once."""

COLUMNS = 10_000
CLASSES = 1_000
CATEGORIES = 10_000
"""In one column."""
MAGNITUDE = 1e38
"""Of a number, since the networks compute in single precision."""
REQUEST_BYTES = 4 * 2**20
"""The body of one HTTP request."""
