"""A protocol as text. `document` puts it in the user's terms, and the other forms are made from that."""
