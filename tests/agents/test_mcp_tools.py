"""Odd tools of an MCP server, and what a model is shown of their results."""

import base64
import functools
import io
import json

import inferna
import pytest
from inferna.agents import Agent, ConstrainedAgent, MCPTools, Picture, ReActAgent
from PIL import Image
from support.mcp_mock import Mock, entry


@pytest.fixture
def mock(tmp_path):
    return Mock(tmp_path)


def test_each_name_reaches_its_own_tool_whatever_the_order(mock, caplog):
    listed = [
        "a b",
        "a_b",
        "a  b",
        "Café",
        "天气",
        "時間",
        "",
        "x" * 200,
        "x" * 201,
        "a(b)",
        "fine",
    ]
    found = []
    for order in listed, listed[::-1]:
        with MCPTools(mock.offer(*map(entry, order)), prefix="s.") as tools:
            found.append({tool().removeprefix("ran "): tool.name for tool in tools})
            assert any("天气" in tool.description for tool in tools)
    names = found[0]
    assert names == found[1] and list(names) == listed and len(set(names.values())) == len(listed)
    assert (names["a_b"], names["Café"], names["fine"]) == ("s.a_b", "s.Cafe", "s.fine")
    assert "'Café' is renamed s.Cafe" in caplog.text and "'fine'" not in caplog.text


def test_namesakes_are_one_tool_that_is_read_only_if_all_are(mock, caplog):
    with MCPTools(mock.offer(entry("a", readOnlyHint=True), entry("a"))) as (tool,):
        assert not tool.read_only and "more than once" in caplog.text


def taking(a, **more):
    fields = {"a": a, "n": {"type": "integer"}}
    return {"type": "object", "properties": fields, "required": ["a", "n"], **more}


def text(**more):
    return {"type": "string", "description": "A word", **more}


LOOSENED = {
    "broken_pattern": taking(text(pattern="([")),
    "impossible_pattern": taking(text(pattern=r"^\d{5}$", maxLength=3)),
    "dangling": taking(text(**{"$ref": "#/$defs/absent"})),
    "remote": taking(text(**{"$ref": "other.json#/word"})),
    "dangling_root": taking(text(), **{"$ref": "#/nowhere"}),
    "circle": taking(text(**{"$ref": "#/$defs/a"}), **{"$defs": {"a": {"$ref": "#/$defs/a"}}}),
    "endless": taking({"$ref": "#"}),
    "no_choice": taking(text(enum=[])),
    "odd_enum": taking(text(enum=3)),
    "huge_enum": taking(text(enum=[f"word {n}" for n in range(9000)])),
    "odd_dialect": taking(text(), **{"$schema": 7}),
    "odd_type": taking({"type": "str"}),
    "not_a_schema": taking("string"),
    "odd_required": taking(text(required=True), required=True),
    "odd_patterns": taking(text(), patternProperties={"([": {}}, additionalProperties=False),
    "deep": taking(functools.reduce(lambda inner, _: {"items": inner}, range(70), {})),
}
KEPT = [
    entry("lookahead", taking(text(pattern=r"^(?!x)\p{L}+$"))),
    entry("no_type", {"properties": {"n": {"type": "integer"}}}),
    entry("null_properties", {"type": "object", "properties": None, "required": None}),
    entry("true_property", taking(True)),
    entry("odd_output") | {"outputSchema": {"type": "object", "$ref": "#/absent"}},
    {"name": "bare", "description": 7, "annotations": [], "icons": 1},
]
LEFT_OUT = [
    entry("list", {"type": "array"}),
    entry("words", "none"),
    entry("task") | {"execution": {"taskSupport": "required"}},
    entry("wide", {"properties": {f"field {n}": {} for n in range(5000)}}),
]
ODD = [*(entry(*pair) for pair in LOOSENED.items()), *KEPT, *LEFT_OUT, {"name": 1}, None]


def test_an_odd_schema_loses_only_what_is_at_fault(mock, caplog):
    with MCPTools(mock.offer(*ODD)) as listed:
        tools = {tool.name: tool for tool in listed}
        assert list(tools) == [*LOOSENED, *(each["name"] for each in KEPT)]
        assert all(tool() == f"ran {name}" for name, tool in tools.items())
    for name in LOOSENED:
        assert f"'{name}' are loosened" in caplog.text
        fitting = {"a": "12345" if name == "impossible_pattern" else "word", "n": 1}
        assert tools[name]._prepare(fitting) == fitting
        with pytest.raises(ValueError, match="integer"):
            tools[name]._prepare(fitting | {"n": "one"})
    assert all(f"'{each['name']}' is left out" in caplog.text for each in LEFT_OUT)
    assert tools["dangling"].parameters == taking(text())
    assert tools["lookahead"].parameters == KEPT[0]["inputSchema"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", [Agent, functools.partial(ConstrainedAgent, planning=True), ReActAgent]
)
def test_odd_tools_compile_into_each_agents_grammar(mock, tiny_file, kind):
    optional = {f"option_{n}": {"type": "string"} for n in range(60)}
    offered = mock.offer(*ODD, entry("odd name"), entry("options", {"properties": optional}))

    class Brief(inferna.LLM):
        """It has the agent's grammar, but is spared the reading of its prompt."""

        def count_tokens(self, *_, **__):
            return 1

        def chat(self, messages, **options):
            if "grammar" in options:
                messages = [{"role": "user", "content": "Go."}]
            return super().chat(messages, truncate=True, **options)

    with Brief(tiny_file, n_ctx=256) as llm, MCPTools(offered) as tools:
        result = kind(llm, tools, max_steps=1, max_tokens=24).run("Go.")
    assert result.metrics.generated_tokens > 0


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    with MCPTools(Mock(tmp_path_factory.mktemp("echo")).offer(entry("echo"))) as (tool,):
        yield tool


def said(*texts):
    return [{"type": "text", "text": text} for text in texts]


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.mark.parametrize(
    ("texts", "data", "shown"),
    [
        (["Found it."], {"id": "é", "gone": None}, 'Found it.\n{"id": "é", "gone": null}'),
        (['{\n "b": 2, "a": 1}'], {"a": 1, "b": 2}, '{\n "b": 2, "a": 1}'),
        (["Found it.", '{"a": 1}'], {"a": 1}, 'Found it.\n{"a": 1}'),
        (['{"a": 1}'], {"a": 1, "b": 2}, '{"a": 1}\n{"a": 1, "b": 2}'),
        (["34"], {"result": 34}, "34"),
        (["34"], {"price": 34}, '34\n{"price": 34}'),
        (["tea", "2"], {"result": ["tea", 2]}, "tea\n2"),
        (["tea"], {"content": "tea"}, "tea"),
        (["Two."], [1, 2], "Two.\n[1, 2]"),
        ([], {"a": 1}, {"a": 1}),
        ([], None, None),
    ],
)
def test_structured_content_is_shown_once(echo, texts, data, shown):
    assert echo(content=said(*texts), structuredContent=data) == shown


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "shop://a", **fields}}


@pytest.mark.parametrize(
    ("part", "shown"),
    [
        (
            {"type": "resource_link", "uri": "shop://a", "name": "a", "description": "A bill"},
            "[link: shop://a, a, A bill]",
        ),
        (resource(text="Paid."), "[resource: shop://a]\nPaid."),
        (resource(blob=encoded(b"a,b"), mimeType="text/csv"), "shop://a, text/csv]\na,b"),
        (resource(blob=encoded(b"%PDF"), mimeType="application/pdf"), "4 bytes, which cannot be"),
        ({"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}, "audio/wav, 3 bytes, which"),
        ({"type": "image", "data": encoded(b"<svg/>"), "mimeType": "image/svg+xml"}, "cannot be"),
        ({"type": "image", "data": encoded(b"\x89PNG\r\n\x1a\n")}, "cannot be shown"),
        ({"type": "image", "data": "not base64!"}, "it is not base64"),
        ({"type": "video", "data": "AAAA"}, "[video content, which cannot be shown]"),
        (7, "cannot be shown"),
    ],
)
def test_each_part_is_shown_or_named(echo, part, shown):
    result = echo(content=[*said("Here."), part])
    assert result.startswith("Here.\n") and shown in result


@pytest.fixture(scope="module")
def png():
    Image.new("RGB", (4, 4), "red").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_pictures_come_in_order_among_the_texts(echo, png):
    url = f"data:image/png;base64,{encoded(png)}"
    parts = [
        *said("One", "two"),
        {"type": "image", "data": encoded(png), "mimeType": "image/png"},
        resource(blob=encoded(png)),
        {"type": "resource_link", "uri": url, "name": "plot"},
    ]
    result = echo(content=parts, structuredContent={"content": parts})
    assert result[::2] == ["One\ntwo", "[resource: shop://a]", "[link: plot]"]
    assert [picture.url for picture in result[1::2]] == [Picture(png).url] * 3


def test_a_file_that_a_server_names_is_not_opened(echo, png, tmp_path):
    (file := tmp_path / "private.png").write_bytes(png)
    for name in str(file), file.as_uri():
        link = {"type": "resource_link", "uri": name, "name": "a", "mimeType": "image/png"}
        assert isinstance(echo(content=[link, {"type": "image", "data": name}]), str)


def test_an_error_keeps_its_data(echo, png):
    parts = [*said("No."), {"type": "image", "data": encoded(png)}]
    with pytest.raises(RuntimeError) as caught:
        echo(content=parts, structuredContent={"code": 7}, isError=True)
    assert str(caught.value) == f"No.\n[a picture, which is not shown]\n{json.dumps({'code': 7})}"


def test_a_result_of_megabytes_comes_over_http(mock):
    with mock.over_http(entry("echo")) as server, MCPTools(server.url) as (echo,):
        assert len(echo(content=said("a" * (2 << 20)))) == 2 << 20
