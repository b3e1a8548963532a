"""What is predicted, and all that differs between classes and numbers."""
