"""Models: which one, where it is, and how to ask it."""
