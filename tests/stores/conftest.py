import pytest


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """A value for `store=`, for each store that outlasts its process."""
    return str(tmp_path / "agent.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def agents(request, tmp_path):
    """`agents(server, tools)` is the program, started again. With no store, only the same agent can remember."""
    made, store = [], None
    if request.param != "memory":
        store = tmp_path / "agent.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")

    def start(server, tools=(), **options):
        if store or not made:
            made.append(server.agent(tools, store=store, **options))
        return made[-1]

    yield start
    for agent in made:
        agent.close()
