"""Tables, images, and what their columns and items are."""
