"""llama.cpp's own HTTP server, with a real model, completes a streamed run under each protocol."""

import json
import secrets
import subprocess
import sys

import pytest

from toolhand import Agent, Model
from toolhand.events import TextDelta
from toolhand.models.local.fetch import model_file

pytestmark = [pytest.mark.local, pytest.mark.timeout(1800)]  # the first may download the model
WEIGHTS = "HuggingFaceTB/SmolLM2-1.7B-Instruct"  # the 360M model repeats its native call, and cannot keep to ReAct

# SmolLM2's own template has no place for tools, and the server then drops them without a word.
TEMPLATE = """\
{%- if tools -%}
<|im_start|>system
You can call these functions:
{% for tool in tools %}{{ tool.function | tojson }}
{% endfor %}To call one, reply with only:
<tool_call>
{"name": "the function's name", "arguments": {"its parameter": "a value"}}
</tool_call>
Once you have its result, answer in one sentence.<|im_end|>
{% endif -%}
{%- for message in messages -%}
{%- if message.role == "tool" -%}
<|im_start|>user
The function returned: {{ message.content }}<|im_end|>
{% else -%}
<|im_start|>{{ message.role }}
{{ message.content or "" }}
{%- for call in message.tool_calls or [] -%}
<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
{%- endfor -%}
<|im_end|>
{% endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
<|im_start|>assistant
{% endif -%}
"""

SERVE = """
import json, os, sys
import xllamacpp

path, key, template = json.loads(sys.stdin.readline())
report = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
params = xllamacpp.CommonParams()
params.model.path = path
params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
params.use_jinja, params.chat_template = True, template
params.ui = params.warmup = False
params.verbosity, params.n_ctx = 1, 2048
params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 2
server = xllamacpp.Server(params)
print(server.listening_address, file=report, flush=True)
sys.stdin.read()
os._exit(0)
"""


@pytest.fixture(scope="module")
def model():
    key = secrets.token_hex(16)
    orders = json.dumps([str(model_file(WEIGHTS)), key, TEMPLATE])
    with subprocess.Popen([sys.executable, "-c", SERVE], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        try:
            child.stdin.write(f"{orders}\n".encode())
            child.stdin.flush()
            address = child.stdout.readline().decode().strip()
            assert address.startswith("http://127.0.0.1:")
            yield Model("smollm2", base_url=f"{address}/v1", api_key=key, temperature=0, max_tokens=150)
        finally:
            child.kill()


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f"It is 17 degrees in {city}."


@pytest.mark.parametrize("protocol", ["native", "react"])
def test_a_streamed_run_calls_a_tool_and_answers_from_its_result(model, protocol):
    stream = Agent(model, [get_weather], protocol=protocol).stream("Use get_weather to get the weather in Oslo.")
    pieces = [event.text for event in stream.events() if isinstance(event, TextDelta)]
    result = stream.result
    assert [(source.name, source.arguments) for source in result.sources] == [("get_weather", {"city": "Oslo"})]
    assert "17" in result.text
    assert "".join(pieces).endswith(result.text)
    assert result.usage.output_tokens > 0
