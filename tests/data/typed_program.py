"""A user's program, for type checkers to read. Each line that ends in `# wrong` has a mistake."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, TypedDict, assert_type

import inferna
from inferna import LLM, AsyncStream, Response, Stream
from inferna.agents import (
    Agent,
    AgentEvent,
    AgentResult,
    AgentRole,
    Answered,
    ConstrainedAgent,
    ContractAgent,
    ContractPolicy,
    ReActAgent,
    RemoteModel,
    Stopped,
    TieredAgentTeam,
    Tool,
    ToolCall,
    ToolContext,
    pre,
    tool,
)
from inferna.options import GenerationOptions
from pydantic import BaseModel


@dataclass
class Order:
    product: str


class Row(TypedDict):
    product: str


class Review(BaseModel):
    stars: int


class Mood(Enum):
    GLAD = "glad"


llm = LLM()
messages = [{"role": "user", "content": "Hi"}]
schema = {"type": "object"}


def replies(options: GenerationOptions) -> None:
    reply = llm("Hi", response_format=Order)
    assert_type(reply.parsed, Order)
    assert_type(reply.upper(), str)
    assert_type(llm.complete("Hi", response_format=Row).parsed, Row)
    assert_type(llm.chat(messages, response_format=Review).parsed, Review)
    assert_type(llm("Hi", json_schema=Mood).parsed, Mood)
    assert_type(llm("Hi", response_format=list[Order]).parsed, list[Order])
    assert_type(llm("Hi", response_format=schema).parsed, Any)
    assert_type(llm("Hi").parsed, Any)
    assert_type(llm("Hi", **options).parsed, Any)
    assert_type(llm.batch(["Hi"], response_format=Order)[0].parsed, Order)
    assert_type(llm("Hi", response_format=Order, stream=True).response().parsed, Order)
    assert_type(llm.chat(messages, response_format=Order, stream=True), Stream[Order])
    assert_type(inferna.complete("Hi", response_format=Order, n_ctx=512).parsed, Order)
    assert_type(inferna.chat(messages, response_format=Order, stream=True), Stream[Order])
    assert_type(inferna.batch_generate(["Hi"], response_format=Order)[0].parsed, Order)
    print(reply.parsed.prodcut)  # wrong
    print(llm("Hi", response_format=Row).parsed["prodcut"])  # wrong
    print(llm.batch(["Hi"], response_format=Review)[0].parsed.stars + "!")  # wrong
    assert_type(llm.batch([{"a": 1}], template="{a}", response_format=Order)[0].parsed, Order)
    print(llm.batch(["Hi"], return_exceptions=True)[0].upper())  # wrong
    print(llm.batch(["Hi"], sytem="Be brief."))  # wrong
    assert_type(llm.classify(["Hi"], {"a": "b"}, examples={"a": ["c"]})[0].label, str)
    assert_type(llm.classify("Hi", ["a", "b"]).probabilities, dict[str, float])
    print(llm.classify(["Hi"], ["a", "b"])[0].lable)  # wrong
    llm("Hi", temprature=0)  # wrong
    llm("Hi", response_format=Order("tea"))  # wrong


async def async_replies() -> None:
    assert_type((await llm.acomplete("Hi", response_format=Order)).parsed, Order)
    assert_type((await llm.achat(messages, response_format=Order)).parsed, Order)
    async with llm.astream("Hi", response_format=Order) as stream:
        print((await stream.response()).parsed.prodcut)  # wrong


@tool
def add(a: int, b: int = 1) -> int:
    return a + b


@tool(timeout=10)
@pre(bool)
def forecast(city: str) -> str:
    return city


@tool
async def fetch(url: str) -> bytes:
    return url.encode()


@tool(read_only=True)
async def orders(user: ToolContext[str], most: int) -> list[str]:
    return [user.value] * most


def plain(text: str) -> str:
    return text


async def tools(call: ToolCall) -> None:
    assert_type(add(1, b=2), int)
    assert_type(forecast(city="Oslo"), str)
    assert_type(await fetch("a"), bytes)
    assert_type(await orders(ToolContext("ann", call), 2), list[str])
    assert_type(tool(add, name="plus")(1), int)
    unlike = [add, forecast, fetch, orders]
    Agent(llm, unlike).with_tools([plain, Tool("echo", "Echoes.", schema, plain)])
    Agent(llm, [add, forecast, plain])
    llm("Hi", tools=unlike)
    print([each.name for each in unlike])
    listed: list[Tool] = [add]
    listed.append(forecast)
    listed[0](**call.arguments)
    add("1")  # wrong
    forecast(town="Oslo")  # wrong
    fetch("a").decode()  # wrong
    await orders(ToolContext(7, call), 2)  # wrong


async def agents() -> None:
    assert_type(Agent(llm, temperature=0, max_steps=3).run("Hi").answer, str | None)
    assert_type(ReActAgent(llm), ReActAgent[str])
    assert_type(ConstrainedAgent(llm, planning=True), ConstrainedAgent[str])
    assert_type(ContractAgent(llm, policy=ContractPolicy.OBSERVE), ContractAgent[str])
    assert_type(Agent(RemoteModel("url"), answer_type=Row), Agent[Row])
    assert_type(Agent(llm, answer_type=schema), Agent[Any])
    assert_type(ReActAgent(llm, answer_type=Mood), ReActAgent[Mood])
    assert_type(ContractAgent(llm, answer_type=list[Order]), ContractAgent[list[Order]])
    agent = ConstrainedAgent(llm, [add], answer_type=Order, approve=lambda call: call.name == "add")
    result = await agent.with_tools([plain]).arun("Hi")
    assert_type(result.answer, Order | None)
    assert_type(agent.resume(result, {}), AgentResult[Order])
    team = TieredAgentTeam(agent, [AgentRole("helper", Agent(llm), "Helps.")])
    assert_type(team.run("Hi", history=result), AgentResult[Order])
    for event in agent.stream("Hi"):
        if isinstance(event, Answered | Stopped):
            assert_type(event.result, AgentResult[Order])
    async for event in agent.astream("Hi"):
        match event:
            case Answered(last) if last.answer:
                print(last.answer.prodcut)  # wrong
            case _:
                pass
    print(result.answer.product)  # wrong
    Agent(llm, temprature=0)  # wrong
    ReActAgent(llm, max_steps="3")  # wrong
    ConstrainedAgent(llm, answer_type=Order, system_promt="Be brief.")  # wrong
    ContractAgent(llm, regex="a+")  # wrong
    agent.run("Hi", temperature=0)  # wrong
    RemoteModel("url").chat(messages, temprature=0)  # wrong


class Clerk(ConstrainedAgent):
    def __init__(self) -> None:
        super().__init__(llm, [add], answer_type=Order)


def bare_annotations() -> tuple[Response, Stream, AsyncStream, Agent, AgentResult, AgentEvent]:
    agent = Agent(llm, answer_type=Order)
    return (
        llm("Hi", response_format=Order),
        llm("Hi", response_format=Order, stream=True),
        llm.astream("Hi", response_format=Order),
        agent,
        agent.run("Hi"),
        next(agent.stream("Hi")),
    )
