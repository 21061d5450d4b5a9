"""Chat templates: the tool formats that are learnt from them, and what they may not do."""

import json
from pathlib import Path

import pytest

from toolhand import Agent, UsageError
from toolhand.models.local.template import Template
from toolhand.protocols.grammar.own_format import OwnFormat, learn

TAGGED = """
{%- if tools %}<|im_start|>system
Call a function as <tool_call>{"name": NAME, "arguments": {...}}</tool_call>. The functions: {{ tools | tojson }}<|im_end|>
{% endif %}
{%- for m in messages %}<|im_start|>{{ "user" if m.role == "tool" else m.role }}
{{ m.content }}
{%- for c in m.tool_calls or () %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""  # noqa: E501
SINGLE = """{{ tools | tojson }}{% for m in messages %}[{{ m.role }}]{{ m.content }}
{%- if m.tool_calls and m.tool_calls | length > 1 %}{{ raise_exception("One call at a time") }}{% endif %}
{%- for c in m.tool_calls or () %}{"name": "{{ c.function.name }}", "parameters": {{ c.function.arguments | tojson }}}
{%- endfor %}[end]{% endfor %}"""
NOT_JSON = SINGLE.replace("c.function.arguments | tojson", "c.function.arguments | xmlattr")
NO_TOOLS = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"


def template(source):
    return Template("model", source, [], "", "")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            TAGGED,
            OwnFormat(
                '<tool_call>{"name": "', '", "arguments": ', '}</tool_call><tool_call>{"name": "', "}</tool_call>"
            ),
        ),
        (SINGLE, OwnFormat('{"name": "', '", "parameters": ', None, "}")),
        (NOT_JSON, None),
        (NO_TOOLS, None),
    ],
    ids=["tagged", "single", "not JSON", "no tools"],
)
def test_a_tool_format_is_learnt_from_the_template(source, expected):
    assert learn(template(source)) == expected


def test_a_template_cannot_reach_python():
    with pytest.raises(UsageError, match="unsafe"):
        template("{{ messages.__class__.__mro__ }}").render([{"role": "user", "content": "Hi"}])


def test_a_template_with_no_system_role_gets_the_system_prompt_in_the_first_turn():
    strict = '{% if messages[0].role == "system" %}{{ raise_exception("No") }}{% endif %}' + NO_TOOLS
    turns = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}]
    assert template(strict).render(turns) == "[user]Be kind.\n\nHi"


@pytest.mark.local
@pytest.mark.timeout(1800)
def test_a_model_calls_tools_in_the_format_of_its_template(tmp_path, monkeypatch):
    from huggingface_hub import hf_hub_download

    monkeypatch.setenv("TOOLHAND_CACHE", str(tmp_path / "cache"))
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (tmp_path / name).symlink_to(Path(hf_hub_download("HuggingFaceTB/SmolLM2-360M-Instruct", name)).resolve())
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": TAGGED}))

    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        return "18 C"

    history = []  # this model was never trained to call tools, so it is shown how
    for city in ("Oslo", "Lima"):
        function = {"name": "get_weather", "arguments": json.dumps({"city": city})}
        history += [
            {"role": "user", "content": f"Weather in {city}?"},
            {"role": "assistant", "tool_calls": [{"id": city, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": city, "content": f"{len(history)} C"},
            {"role": "assistant", "content": f"It is {len(history)} C."},
        ]
    stream = Agent(f"local:{tmp_path}", [get_weather]).conversation(messages=history).stream("Weather in Paris?")
    assert "".join(stream) == "It is 18 C."
    assert [source.arguments for source in stream.result.sources] == [{"city": "Paris"}]
