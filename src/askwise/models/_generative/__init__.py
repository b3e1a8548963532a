"""What the methods that model the whole table share."""
