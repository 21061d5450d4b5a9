"""Serve over HTTP: `address` reads [HOST:]PORT, `guard` protects an ASGI app, and `runner` runs it.

`sharing` gives each client its own objects. `openai` is an app, and comes guarded.
"""
