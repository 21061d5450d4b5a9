"""Doing what the engine decides. A `Run` is the logic, once; `sync` and `aio` only perform its effects."""
