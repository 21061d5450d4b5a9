"""Tool calls from a model whose decoding we control: the prompts, the grammars and their parsers. No I/O.

A dialect is a generator that yields the completions it needs and returns the reply. `own_format` speaks the format
in a model's chat template; `planner` serves models that have none.
"""
