"""A copilot over a SQLite file. Name the file and a question, or give neither to try a sample."""

import os
import sqlite3
import sys
from pathlib import Path

from toolhand import Agent, Tool, observation


class Database(Tool):
    def __init__(self, path: Path) -> None:
        # Read-only, so the model's SQL can change nothing and the mark below is true.
        self.connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
        self.connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH could open or make other files
        self.connection.row_factory = sqlite3.Row

    def tables(self) -> str:
        return "\n".join(row["sql"] for row in self.query("SELECT sql FROM sqlite_master WHERE type = 'table'"))

    @observation
    def query(self, sql: str) -> list[sqlite3.Row]:
        """Answer a question about the data with one SQL SELECT statement."""
        return self.connection.execute(sql).fetchall()

    def close(self) -> None:
        self.connection.close()


def sample() -> Path:
    connection = sqlite3.connect("shop.db")
    connection.executescript("""
        CREATE TABLE IF NOT EXISTS products (name TEXT PRIMARY KEY, price INTEGER);
        INSERT OR IGNORE INTO products VALUES ('kettle', 35), ('toaster', 49), ('blender', 80);
    """)
    connection.close()
    return Path("shop.db")


if len(sys.argv) == 3:
    path, question = Path(sys.argv[1]), sys.argv[2]
else:
    path, question = sample(), "Query the price of the toaster."

database = Database(path)
model = os.environ.get("TOOLHAND_MODEL", "local")
with Agent(model, [database], system_prompt=f"The database has:\n{database.tables()}", verbose=True) as agent:
    result = agent.run(question)
    print(result)
