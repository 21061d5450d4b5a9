"""Two plain functions, which is all that the command line needs.

toolhand ask examples/arithmetic.py "What is (121 * 3) + 42?" -m local
"""


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def multiply(a: int, b: int) -> int:
    """Multiply two integers."""
    return a * b
