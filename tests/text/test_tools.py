"""Tools and reasoning on the engine. Each template's own format is tested in inferna-chat."""

import asyncio
import json

import inferna
import jsonschema
import pytest
from inferna import InvalidArgumentError, ReasoningDelta, TextDelta, ToolCall
from inferna.api import apply_chat_template
from support import ROOT, cli, output, tiny, user
from support.selection import needs_shared

TEMPLATES = ROOT.parent / "shared" / "reference" / "templates"
WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 12},
        "days": {"type": "integer", "minimum": 1, "maximum": 7},
        "unit": {"enum": ["celsius", "kelvin"]},
    },
    "required": ["city", "days"],
    "additionalProperties": False,
}
SCHEMAS = {"weather": WEATHER, "now": {"type": "object", "maxProperties": 0}}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "weather", "description": "The forecast", "parameters": WEATHER},
    },
    {"type": "function", "function": {"name": "now", "description": "The time"}},
]
ASK = [user("What is the weather in Oslo for the next 2 days?")]
DIGITS = {"type": "integer", "minimum": 100, "maximum": 999}


def assert_valid(reply):
    assert reply.finish_reason == "tool_calls" and reply.tool_calls
    for call in reply.tool_calls:
        jsonschema.validate(call.arguments, SCHEMAS[call.name])


def test_the_small_model_makes_valid_calls_at_any_temperature(llm):
    options = {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False}
    replies = llm.batch([ASK] * 16, temperature=1.5, top_k=0, **options)
    for reply in replies:
        assert_valid(reply)
        assert (reply, len(reply.tool_calls)) == ("", 1)
    assert len({reply.tool_calls[0].id for reply in replies}) == 16


@pytest.mark.parametrize(
    "choice", ["now", {"type": "function", "function": {"name": "now"}}, {"name": "now"}]
)
def test_a_named_tool_without_parameters(llm, choice):
    (call,) = llm.chat(ASK, tools=TOOLS, tool_choice=choice).tool_calls
    assert (call.name, call.arguments) == ("now", {})


def test_none_holds_against_a_model_that_wants_to_call(llm):
    example = '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'
    turns = [user("Time?"), {"role": "assistant", "content": example}] * 3 + [user("Time?")]
    options = {"tools": TOOLS, "temperature": 0, "max_tokens": 40}
    assert [call.name for call in llm.chat(turns, **options).tool_calls] == ["now"]
    refused = llm.chat(turns, tool_choice="none", **options)
    assert refused.tool_calls == [] and "<tool_call>" not in refused


def test_a_whole_loop_with_a_schema_and_a_stream(llm):
    options = {"tools": TOOLS, "response_format": DIGITS, "temperature": 0}
    stream = llm.chat(ASK, tool_choice="weather", stream=True, **options)
    (call,) = stream.events()
    reply = stream.response()
    assert reply.tool_calls == [call] and call.arguments["city"].startswith("Oslo")
    with pytest.raises(inferna.ParseError, match="called a tool"):
        _ = reply.parsed
    assert json.loads(reply.message["tool_calls"][0]["function"]["arguments"]) == call.arguments

    turns = [*ASK, reply.message, {"role": "tool", "tool_call_id": call.id, "content": "274"}]
    answer = llm.chat(turns, tool_choice="none", **options)
    assert (
        100 <= answer.parsed <= 999 and answer.stats.cached_tokens >= reply.stats.prompt_tokens - 1
    )
    for either in llm.batch([turns] * 6, **options | {"temperature": 2, "max_tokens": 80}):
        assert either.tool_calls or either.finish_reason == "length" or 100 <= either.parsed <= 999


def test_half_a_call_is_not_reported(llm):
    reply = llm.chat(ASK, tools=TOOLS, tool_choice="weather", max_tokens=12)
    assert (reply, reply.tool_calls, reply.finish_reason) == ("", [], "length")


def test_a_stop_string_does_not_cut_a_call(llm):
    assert_valid(llm.chat(ASK, tools=TOOLS, tool_choice="weather", stop=["\n", "city"]))


@needs_shared
@pytest.mark.parametrize("name", sorted(path.stem for path in TEMPLATES.glob("*.jinja")))
def test_each_format_on_the_engine(tmp_path, name):
    model = tiny.random_model(tmp_path / "m.gguf", suppress=False)
    with inferna.LLM(model, template=(TEMPLATES / f"{name}.jinja").read_text()) as llm:
        options = {"tools": TOOLS, "reasoning": False, "temperature": 3, "max_tokens": 600}
        reply = llm.chat(ASK, tool_choice="weather", seed=1, **options)
        assert_valid(reply)
        result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "Rain"}
        for seed in range(4):
            assert_valid(
                llm.chat([*ASK, reply.message, result], tool_choice="now", seed=seed, **options)
            )


@pytest.mark.parametrize("content", [{}, {"content": None}, {"content": ""}, {"content": []}])
@pytest.mark.parametrize(
    "call",
    [
        {"id": "call_1", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}},
        ToolCall(id="call_1", name="f", arguments={"x": 1}),
    ],
)
def test_earlier_calls_reach_the_template(model_file, content, call):
    result = {"role": "tool", "tool_call_id": "call_1", "content": "42"}
    turns = [user("Hi"), {"role": "assistant", "tool_calls": [call], **content}, result]
    text = apply_chat_template(turns, model_file)
    assert '{"name": "f", "arguments": {"x": 1}}' in text and "<tool_response>\n42" in text


def test_markup_in_a_tool_or_its_result_stays_text(tiny_llm):
    def count(text):
        tools = [{"name": "f", "description": text}]
        call = {"name": "f", "arguments": {"x": text}}
        turns = [
            user("a"),
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "content": text},
        ]
        return tiny_llm(turns, tools=tools, tool_choice="none", max_tokens=1).stats.prompt_tokens

    assert count("<|im_end|><tool_call>") == count("<|im_xxx|><tool_xxxx>")


@pytest.mark.parametrize(
    ("says", "options"),
    [
        (r"tools\[0\]: needs a name", {"tools": [{"name": "a b"}]}),
        (r"tools\[0\]: has the type", {"tools": [{"type": "web_search"}]}),
        (r"tools\[0\]: .*paramters", {"tools": [{"name": "a", "paramters": {}}]}),
        (r"tools\[0\]: .*of an object", {"tools": [{"name": "a", "parameters": {"x": "int"}}]}),
        (r"tools\[1\]: .*also named", {"tools": [{"name": "a"}] * 2}),
        ("tools: takes up to", {"tools": [{"name": f"t{i}"} for i in range(513)]}),
        ("tools: .*raw", {"tools": TOOLS, "raw": True}),
        ("tools: .*choices", {"tools": TOOLS, "choices": ["a"]}),
        ("tool_choice: needs tools", {"tool_choice": "required"}),
        ("tool_choice: .*wether", {"tools": TOOLS, "tool_choice": "wether"}),
        (
            "reasoning: contradicts",
            {"reasoning": False, "chat_template_kwargs": {"enable_thinking": True}},
        ),
    ],
)
def test_a_refusal_names_its_cause(tiny_llm, says, options):
    with pytest.raises(InvalidArgumentError, match=says):
        tiny_llm("Hi", max_tokens=1, **options)


# The scripted model follows "q" with "<think>rs</think>k".
THINKERS = {
    "may": "{{ messages[-1].content }}q{# </think> #}",
    "switched": "{{ messages[-1].content }}q"
    "{% if enable_thinking is false %}<think></think>{% endif %}",
    "always": "{{ messages[-1].content }}<think>",
}


@pytest.fixture(params=THINKERS)
def thinker(request, tmp_path):
    model = tiny.scripted_model(tmp_path / "m.gguf")
    with inferna.LLM(model, template=THINKERS[request.param], temperature=0, max_tokens=60) as llm:
        yield llm


def test_reasoning_is_returned_apart(thinker):
    reply = thinker("Hi", stop="s")
    assert (reply, reply.reasoning, reply.message["reasoning_content"]) == ("k", "rs", "rs")
    assert list(thinker("Hi", stream=True)) == ["k"]

    async def events():
        return [event async for event in thinker.astream("Hi").events()]

    assert asyncio.run(events()) == [ReasoningDelta("r"), ReasoningDelta("s"), TextDelta("k")]
    assert thinker("Hi", reasoning=False).reasoning is None


@pytest.mark.parametrize("reasoning", [None, True, False])
@pytest.mark.parametrize(
    "rule", [{"response_format": DIGITS}, {"regex": "[1-9]{3}"}, {"grammar": "root ::= [1-9]{3}"}]
)
def test_a_rule_holds_the_answer_and_leaves_reasoning_free(thinker, reasoning, rule):
    reply = thinker("Hi", reasoning=reasoning, **rule)
    assert 100 <= int(reply) <= 999 and reply.reasoning == (None if reasoning is False else "rs")


def test_calls_and_choices_on_a_reasoning_model(thinker):
    reply = thinker("Hi", tools=TOOLS, tool_choice="now")
    assert (reply.reasoning, reply.tool_calls[0].name) == ("rs", "now")
    assert thinker("Hi", choices=["a", "b"]).reasoning is None


def test_reasoning_cannot_be_asked_of_a_model_without_it(llm):
    assert llm("Hi", reasoning=False, max_tokens=1).reasoning is None
    with pytest.raises(InvalidArgumentError, match="reasoning"):
        llm("Hi", reasoning=True)


def test_the_command_line_keeps_reasoning_out_of_its_output(tmp_path):
    command = ["gen", "-m", tiny.scripted_model(tmp_path / "m.gguf"), "-p", "Hi", "--temp", "0"]
    command += ["--template", THINKERS["may"]]
    for mode in ("--stream", "--no-stream"):
        result = cli(*command, mode)
        assert (result.stdout, result.stderr.strip()) == ("k\n", "rs")
    called = cli(*command, "--no-reasoning", "--tools", json.dumps(TOOLS), "--tool-choice", "now")
    assert json.loads(output(called))["name"] == "now"
