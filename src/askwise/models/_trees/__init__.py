"""What the methods that use boosted trees share."""
