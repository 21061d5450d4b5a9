"""Test an agent: with a scripted model, with a recording of a real run, or with scenarios on any model."""

from toolhand.testing.double import Diverged
from toolhand.testing.proposals import propose_scenarios
from toolhand.testing.recorder import record
from toolhand.testing.replayer import replay
from toolhand.testing.report import Report
from toolhand.testing.scenario import Scenario
from toolhand.testing.scenario_file import read_scenarios, write_scenarios
from toolhand.testing.scripted import ScriptedModel, call
from toolhand.testing.trials import run_scenarios, scenario_tests

__all__ = [
    "Diverged",
    "Report",
    "Scenario",
    "ScriptedModel",
    "call",
    "propose_scenarios",
    "read_scenarios",
    "record",
    "replay",
    "run_scenarios",
    "scenario_tests",
    "write_scenarios",
]
