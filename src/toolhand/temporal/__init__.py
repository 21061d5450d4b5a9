"""Runs on Temporal: the engine is a workflow, and model requests and tools are activities on any number of workers."""

from importlib.util import find_spec

from toolhand.errors import missing_extra

if find_spec("temporalio") is None:
    raise missing_extra("temporal", "Running on Temporal")

from toolhand.temporal.client import RemoteRun, connect, start
from toolhand.temporal.worker import WORKFLOWS, make_worker

__all__ = ["WORKFLOWS", "RemoteRun", "connect", "make_worker", "start"]
