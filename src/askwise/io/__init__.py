"""Files to tables and back. Nothing here knows of models."""
