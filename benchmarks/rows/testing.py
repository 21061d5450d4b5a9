"""What a test costs: a scripted run, a recording, its replay, and scenarios."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.row import Row, Trial


def double(number: int) -> int:
    """Double a number."""
    return 2 * number


def scripted(size: int):
    from toolhand.testing import ScriptedModel, call

    return ScriptedModel([*(call("double", number=number) for number in range(size)), "Done."])


def run(trial: Trial, model) -> None:
    from toolhand import Agent

    result = Agent(model, [double], max_calls=trial.size).run("Go")
    trial.check((result.text, result.output), ("Done.", 2 * trial.size - 2))


def script(trial: Trial) -> None:
    model = scripted(trial.size)
    with trial.timed():
        run(trial, model)


def recording(trial: Trial) -> None:
    from toolhand.testing import record

    real = scripted(trial.size)
    with TemporaryDirectory() as folder:
        with trial.timed(), record(path := Path(folder, "run.json"), real) as model:
            run(trial, model)
        trial.note("bytes/call", path.stat().st_size / trial.size)


def replaying(tools: str):
    def measure(trial: Trial) -> None:
        from toolhand.testing import record, replay

        with TemporaryDirectory() as folder:
            with record(path := Path(folder, "run.json"), scripted(trial.size)) as model:
                run(trial, model)
            with trial.timed(), replay(path, tools=tools) as model:
                run(trial, model)

    return measure


def scenarios(trial: Trial) -> None:
    from toolhand.testing import ScriptedModel, call, run_scenarios

    numbers = range(trial.size)
    model = ScriptedModel([reply for number in numbers for reply in (call("double", number=number), "Done.")])
    tables = (
        f'[[scenario]]\nprompt = "Double {n}"\ncalls = ["double(number={n})"]\noutput = {2 * n}\n' for n in numbers
    )
    with TemporaryDirectory() as folder:
        (path := Path(folder, "scenarios.toml")).write_text("".join(tables))
        with trial.timed():
            report = run_scenarios(double, path, model=model, actions="run")
    trial.check((report.rate, len(report.rows)), (1, trial.size))


ROWS = [
    Row("testing-script", script, (100, 1000), "request"),
    Row("testing-record", recording, (100, 1000), "request"),
    Row("testing-replay", replaying("real"), (100, 1000), "request"),
    Row("testing-replay-tools", replaying("recorded"), (100, 1000), "request"),
    Row("testing-scenarios", scenarios, (100, 1000), "run"),
]
