"""Pickles of format 2 name a module in this package."""
