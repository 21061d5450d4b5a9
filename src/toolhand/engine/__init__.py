"""The rules of a conversation, as pure functions.

Nothing here does I/O, reads a clock or draws a random number, and nothing here knows a vendor or runs a tool.

A conversation is an append-only journal of entries. `apply` folds one entry into the `State`; `decide` reads the
state and names the next step. A run performs that step, appends what happened, and asks again.
"""
