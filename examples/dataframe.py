"""Register functions on an agent, and get a real DataFrame back. It writes languages.csv in the current folder.

Needs pandas.
"""

import os
from pathlib import Path
from typing import Literal

import pandas as pd

from toolhand import Agent, action, observation

agent = Agent(os.environ.get("TOOLHAND_MODEL", "local"), verbose=True)


@agent.register
@action
def create_file(filename: str, text: str) -> str:
    """Create a file that holds the text."""
    path = Path(Path(filename).name)  # the model chooses the name, so keep it to this folder
    with path.open("x", encoding="utf-8") as file:  # "x" never overwrites
        file.write(text)
    return f"Created {path}"


@agent.register
@observation
def pandas_query(
    filename: str, column: str, comparison: Literal["less", "equal", "greater"], value: int
) -> pd.DataFrame:
    """Find the rows of a CSV file by comparing a column with a number."""
    table = pd.read_csv(Path(filename).name)
    if column not in table:
        raise ValueError(f"The columns are {list(table.columns)}")  # the model is told, and tries again
    # DataFrame.query would evaluate the model's text as code.
    compare = {"less": table[column].lt, "equal": table[column].eq, "greater": table[column].gt}[comparison]
    return table[compare(value)]


agent.run('Create languages.csv with the text "name,year\\nC,1972\\nPython,1991\\nGo,2009\\nRust,2015"')
result = agent.run("Find the rows of languages.csv where year is greater than 2000.")

print(type(result.output))
print(result.output)
