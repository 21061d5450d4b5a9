"""Run one untyped function by a sentence. It writes shopping.txt in the current folder."""

import os
from pathlib import Path

from toolhand import ask


def create_file(filename, text):
    """Create a file that holds the text."""
    path = Path(Path(filename).name)  # the model chooses the name, so keep it to this folder
    with path.open("x", encoding="utf-8") as file:  # "x" never overwrites
        file.write(text)
    return path


result = ask(
    create_file,
    'Create shopping.txt with the text "eggs, flour, milk".',
    model=os.environ.get("TOOLHAND_MODEL", "local"),
    verbose=True,
)
print(result.output, "holds:", result.output.read_text(encoding="utf-8"))
