import pytest


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    """The frameworks are imported inside tests, so they see these."""
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    for name in ("OPENAI_AGENTS_DISABLE_TRACING", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
