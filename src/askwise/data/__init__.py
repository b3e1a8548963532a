"""Files to tables and back. This package knows nothing of models."""
