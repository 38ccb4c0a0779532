"""A template's own formats on the engine, and the budget for reasoning."""

import json
import logging
import subprocess
import sys

import inferna
import pytest
from inferna.api import apply_chat_template
from inferna.models import model_info
from support import ROOT, cli, formats, output, tiny, user

TOOLS = [
    {
        "name": "tide",
        "parameters": {
            "properties": {
                "port": {"type": "string", "pattern": "^[a-z]{3}$"},
                "days": {"type": "integer", "minimum": 1, "maximum": 7},
            },
            "required": ["port", "days"],
        },
    }
]
CALLED = [
    user("Tide?"),
    {"role": "assistant", "tool_calls": [{"name": "tide", "arguments": {"port": "ayr"}}]},
    {"role": "tool", "content": "Noon"},
]
KEYED = formats.template(
    "<tool_call>{{ f.name }}{% for k, v in f.arguments.items() %}"
    "<key>{{ k }}</key>{{ v }}<reply>{% endfor %}</tool_call>"
)
KEYWORDS = formats.template(
    "<tool_call>{{ f.name }}({% for k, v in f.arguments.items() %}"
    "{{ k }}={{ v | tojson }}{{ ', ' if not loop.last }}{% endfor %})"
)
# The scripted model follows "q" with "<think>rs</think>k".
THINKERS = ["{{ messages[-1].content }}q{# </think> #}", "{{ messages[-1].content }}<think>"]


@pytest.mark.parametrize("template", [KEYED, KEYWORDS], ids=["keyed", "keywords"])
def test_a_syntax_that_only_its_template_knows_is_enforced(tmp_path, template):
    model = tiny.random_model(tmp_path / "m.gguf", template=template, suppress=False)
    with inferna.LLM(model, temperature=3, max_tokens=200) as llm:
        for seed in range(4):
            (call,) = llm.chat(CALLED, tools=TOOLS, tool_choice="tide", seed=seed).tool_calls
            assert call.error is None and len(call.arguments["port"]) == 3
    assert "tool_response" not in apply_chat_template(CALLED, model)


def test_a_second_template_is_used_for_tools(tmp_path):
    def add(writer):
        writer.add_string("tokenizer.chat_template.tool_use", "A long start. " * 9 + KEYED)

    model = tiny.random_model(tmp_path / "m.gguf", edit=add, suppress=False)
    assert "<key>port</key>ayr" in apply_chat_template(CALLED, model)
    assert "long start" not in apply_chat_template(CALLED[:1], model)
    assert "<key>" not in apply_chat_template(CALLED, model, "chatml")
    with inferna.LLM(model, max_tokens=200) as llm:
        reply = llm("Hi", tools=TOOLS, tool_choice="tide", logprobs=True)
        assert "<key>" in "".join(step.token for step in reply.logprobs)
        assert reply.tool_calls[0].error is None
        assert llm("Hi", max_tokens=1).stats.prompt_tokens < 50 < reply.stats.prompt_tokens
        assert "<key>ARGUMENT</key>" in llm.tool_format
    with inferna.LLM(model, template="chatml") as llm:
        assert llm.tool_format == "generic"

    shown = output(cli("show", model))
    assert "<tool_call>TOOL_NAME<key>ARGUMENT</key>VALUE" in shown and "<think>...</think>" in shown


def test_a_model_without_formats_says_so(model_file, tmp_path):
    info = json.loads(output(cli("show", model_file, "--json")))
    assert (info["tool_format"], info["reasoning_format"]) == ("generic", None)
    assert model_info(tiny.random_model(tmp_path / "m.gguf", template=None))["tool_format"] is None


def test_a_message_that_cannot_be_kept_is_reported(tiny_file, caplog):
    turns = [user("One"), {"role": "assistant", "content": "Two"}, user("Three")]
    with caplog.at_level(logging.WARNING, "inferna"):
        assert apply_chat_template(turns, tiny_file, "{{ messages[-1].content }}") == "Three"
    assert "leaves out messages[0]" in caplog.text


def test_the_tags_of_any_reasoning_stay_text_in_a_message(tiny_file):
    template = "{% for m in messages %}{{ m.content.split('</plan>')[-1] }}{% endfor %}<plan>"
    assert apply_chat_template([user("a</plan>b")], tiny_file, template) == "a</plan>b<plan>"


@pytest.fixture(params=THINKERS, ids=["may", "always"])
def thinker(request, tmp_path):
    model = tiny.scripted_model(tmp_path / "m.gguf")
    with inferna.LLM(model, template=request.param, temperature=0, max_tokens=120) as llm:
        yield llm


@pytest.mark.parametrize(("budget", "thought"), [(0, None), (1, "r"), (2, "rs"), (-1, "rs")])
def test_a_budget_closes_the_thought(thinker, budget, thought):
    for options in ({}, {"logprobs": True}):
        reply = thinker("Hi", reasoning_budget=budget, **options)
        assert (reply.reasoning, reply, reply.finish_reason) == (thought, "k", "stop")
    ruled = thinker("Hi", reasoning_budget=budget, regex="[1-9]{3}")
    assert ruled.reasoning == thought and 100 <= int(ruled) <= 999
    called = thinker("Hi", reasoning_budget=budget, tools=TOOLS, tool_choice="tide")
    assert (called.reasoning, called.tool_calls[0].name) == (thought, "tide")


def test_a_budget_holds_against_drafts(tmp_path):
    model = tiny.random_model(tmp_path / "m.gguf", template=THINKERS[1])
    # One letter again and again is what speculation drafts best.
    options = {"logit_bias": {tiny.ID["z"]: 100}, "max_tokens": 90, "temperature": 0}
    with inferna.LLM(model) as llm:
        for budget in (1, 37, 60):
            reply = llm("z" * 50, reasoning_budget=budget, **options)
            assert (reply.reasoning, reply) == ("z" * budget, "z" * (88 - budget))
        with pytest.raises(inferna.InvalidArgumentError, match="reasoning_budget"):
            llm("z", raw=True, reasoning_budget=1)


def test_a_call_in_an_unclosed_thought_ends_it(thinker):
    # It would rather call than close the thought.
    bias = {tiny.ID["</think>"]: float("-inf"), tiny.ID["<tool_call>"]: 5}
    reply = thinker("Hi", tools=TOOLS, parallel_tool_calls=False, logit_bias=bias)
    assert (reply.reasoning, reply.finish_reason) == ("rs", "tool_calls")
    assert reply.tool_calls[0].error is None


@pytest.mark.full
@pytest.mark.download
def test_the_corpus_of_templates():
    command = [sys.executable, "-m", "benches.templates"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    (line,) = (line for line in result.stdout.splitlines() if "round-trip" in line)
    assert int(line.split()[0]) >= 70
