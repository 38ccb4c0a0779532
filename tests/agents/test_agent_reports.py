"""An agent shows its work: as a stream of events, and as spans."""

import json
import threading
from types import SimpleNamespace

import inferna
import pytest
from inferna.agents import (
    PAUSE,
    Agent,
    AgentRole,
    AnswerDelta,
    Answered,
    ConstrainedAgent,
    ContractAgent,
    ReActAgent,
    Thought,
    TieredAgentTeam,
    ToolCalled,
    ToolReturned,
    WorkerEvent,
    agent_as_tool,
    tool,
)
from inferna.streams import ReasoningDelta, TextDelta
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import output, python, wait_until_idle
from support.scripts import calls, script
from support.servers import serve


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def pieces(events):
    return [event.text for event in events if isinstance(event, AnswerDelta)]


@pytest.mark.parametrize("kind", [Agent, ConstrainedAgent, ReActAgent])
@pytest.mark.parametrize("is_served", [False, True])
def test_the_answer_comes_in_pieces(kind, do, llm, is_served):
    with serve(llm) as server:
        agent = kind(server.url if is_served else llm, max_tokens=150)
        *events, last = do(agent, "stream", "Say in one sentence what a cat is.")
    assert len(pieces(events)) > 1 and "".join(pieces(events)) == last.result.answer
    assert last.result.steps == [event for event in events if not isinstance(event, AnswerDelta)]
    assert isinstance(events[0], Thought) == (kind is ReActAgent)


def test_leaving_a_stream_stops_the_model(tiny_llm):
    events = Agent(tiny_llm, max_tokens=100_000).stream("Go")
    assert isinstance(next(events), AnswerDelta)
    events.close()
    wait_until_idle(tiny_llm)
    assert tiny_llm.status().tokens_processed < tiny_llm.n_ctx


class Spelling:
    """It streams one reply, a character at a time."""

    n_ctx, astream = 8192, None

    def __init__(self, text, reasoning=""):
        self.reply = SimpleNamespace(
            text=text, reasoning=reasoning, tool_calls=[], finish_reason=""
        )
        self.deltas = [*map(ReasoningDelta, reasoning), *map(TextDelta, text)]

    def count_tokens(self, *_, **__):
        return 1

    def chat(self, _, stream=False, **__):
        spelled = SimpleNamespace(events=self.deltas.copy, response=lambda: self.reply, close=int)
        return spelled if stream else self.reply


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        (Agent, Spelling("\n It is\n\nAnswer: 5. \n", "Easy.")),
        (ConstrainedAgent, Spelling("Answer: It is\n\nAnswer: 5. ", "Easy.")),
        (ReActAgent, Spelling("Thought: Easy.\nAnswer: It is\n\nAnswer: 5.\n")),
    ],
)
def test_the_pieces_have_no_markup_and_follow_the_thought(kind, model):
    thought, *events, last = kind(model).stream("Go")
    assert thought == Thought("Easy.") and len(pieces(events)) == len(events) > 5
    assert "".join(pieces(events)) == last.result.answer == "It is\n\nAnswer: 5."


@pytest.mark.parametrize(("word", "given"), [("secret", []), ("other", ["A secret"])])
def test_no_answer_is_shown_before_its_conditions_hold(word, given):
    conditions = [lambda answer: word not in answer]
    agent = ContractAgent(Spelling("Answer: A secret"), answer_postconditions=conditions)
    assert pieces(agent.stream("Go")) == given


def test_a_workers_events_carry_its_name(do):
    worker = Agent(script(calls("add", a=2, b=3), answer="Five."), [add])
    team = TieredAgentTeam(
        Agent(script(calls("adder", task="Go"))), [AgentRole("adder", worker, "")]
    )
    events = do(team, "stream", "Go")
    assert [
        (event.name, type(event.event)) if isinstance(event, WorkerEvent) else type(event)
        for event in events
    ] == [
        ToolCalled,
        *(("adder", kind) for kind in (ToolCalled, ToolReturned, AnswerDelta, Answered)),
        ToolReturned,
        AnswerDelta,
        Answered,
    ]


@pytest.mark.parametrize("timeout", [None, 60])
def test_a_workers_events_come_while_it_works(timeout):
    seen = threading.Event()
    worker = Agent(script(calls("wait")), [tool(lambda: seen.wait(30), name="wait")])
    boss = Agent(script(calls("w", task="Go")), [agent_as_tool(worker, "w", "", timeout=timeout)])
    inner = []
    for event in boss.stream("Go"):
        if isinstance(event, WorkerEvent):
            seen.set()
            inner.append(event.event)
    assert inner[1].value is True


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    monkeypatch.delenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", raising=False)
    return exporter.get_finished_spans


def tree(spans, parent=None):
    own = [span for span in spans if (span.parent and span.parent.span_id) == parent]
    own.sort(key=lambda span: span.start_time)
    return [(span.name, *tree(spans, span.context.span_id)) for span in own]


def traced_team(**options):
    def find(name: str) -> str:
        with trace.get_tracer("app").start_as_current_span("query"):
            return "private result"

    def fail():
        raise KeyError("private error")

    steps = calls("find", name="private argument"), calls("fail")
    worker = Agent(script(*steps, answer="private answer"), [find, fail])
    boss = Agent(script(calls("clerk", task="private task")), name="boss", **options)
    return TieredAgentTeam(boss, [AgentRole("clerk", worker, "")])


@pytest.mark.parametrize("method", ["run", "stream"])
def test_spans_nest_and_hold_no_content(do, spans, method):
    with trace.get_tracer("app").start_as_current_span("request"):
        do(traced_team(system_prompt="private prompt"), method, "private question")
    chat = ("chat ScriptedModel",)
    find, fail = ("execute_tool find", ("query",)), ("execute_tool fail",)
    clerk = ("execute_tool clerk", ("invoke_agent clerk", chat, find, chat, fail, chat))
    assert tree(spans()) == [("request", ("invoke_agent boss", chat, clerk, chat))]
    assert not any("private" in span.to_json() for span in spans())
    [failed] = [span for span in spans() if not span.status.is_ok]
    assert dict(failed.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "fail",
        "gen_ai.tool.call.id": "2.0",
        "gen_ai.tool.type": "function",
        "error.type": "KeyError",
    }


@pytest.mark.parametrize("options", [{"trace_content": True}, {}, {"trace_content": False}])
def test_content_is_recorded_on_request(spans, monkeypatch, options):
    if not options.get("trace_content"):
        monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    traced_team(**options).run("private question")
    text = "".join(span.to_json() for span in spans())
    found = [f"private {word}" in text for word in ("question", "argument", "result", "answer")]
    assert found == [options.get("trace_content", True)] * 4
    if all(found):
        assert json.loads(spans()[0].attributes["gen_ai.input.messages"]) == [
            {"role": "user", "parts": [{"type": "text", "content": "private question"}]}
        ]


def test_a_models_span_has_its_name_and_usage(spans, tiny_file):
    with inferna.LLM(tiny_file) as llm:
        metrics = Agent(llm, max_tokens=5).run("Go").metrics
    chat, run = (span.attributes for span in spans())
    assert chat["gen_ai.request.model"] == str(tiny_file)
    assert (chat["gen_ai.request.max_tokens"], chat["gen_ai.response.finish_reasons"]) == (
        5,
        ("length",),
    )
    for span in (chat, run):
        usage = span["gen_ai.usage.input_tokens"], span["gen_ai.usage.output_tokens"]
        assert usage == (metrics.prompt_tokens, 5)
    assert run["error.type"] == "length"


def test_a_pause_or_a_reader_that_leaves_ends_the_spans_without_error(spans):
    Agent(script(calls("add", a=1, b=2)), [add], approve=lambda _: PAUSE).run("Go")
    events = Agent(script(calls("add", a=1, b=2)), [add]).stream("Go")
    next(events)
    assert not trace.get_current_span().is_recording()
    events.close()
    assert [span.status.is_ok for span in spans()] == [True] * 4


def test_an_agent_runs_without_opentelemetry(tiny_file):
    code = """
    import sys
    sys.modules["opentelemetry"] = None
    from inferna import LLM, agents
    print(agents.Agent(LLM(sys.argv[1]), max_tokens=2).run("Go").metrics.generated_tokens)
    """
    assert output(python(code, tiny_file)).strip() == "2"
