"""An option means the same in Python, on the command line, over HTTP and as a server's default."""

import json

import httpx
import inferna
import pytest
from support import cli, output, servers, user

BASE = {"temperature": 2, "reproducible": True, "ignore_eos": True}


def flags(options):
    for name, value in options.items():
        yield f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")


def ask(client, **options):
    answer = client.post("/v1/batch", json={"prompts": [[user("a")]], **options})
    assert answer.status_code == 200, answer.text
    return answer.json()["responses"][0]


@pytest.mark.parametrize(
    ("given", "meaning"),
    [
        ({"seed": 3, "top_k": -1, "n_predict": 30}, {"seed": 3, "top_k": 0, "max_tokens": 30}),
        (
            {"seed": -2, "repetition_penalty": 3, "stop": "e", "max_tokens": -1},
            {"seed": 2**64 - 2, "repeat_penalty": 3, "stop_sequences": ["e"]},
        ),
    ],
)
def test_aliases_and_minus_one_agree_everywhere(tiny_llm, tiny_file, given, meaning):
    expected = tiny_llm("a", **BASE, **meaning)
    assert expected and tiny_llm("a", **BASE, **given) == expected
    printed = output(cli("gen", "-m", tiny_file, "-p", "a", "--json", *flags(BASE | given)))
    assert json.loads(printed)["text"] == expected
    with servers.serve(tiny_file) as client:
        assert ask(client, **BASE, **given)["text"] == expected
    command = servers.from_the_wheel("-m", tiny_file, "--port=0", *flags(BASE | given))
    with (
        servers.launched(command) as child,
        httpx.Client(base_url=child.url, trust_env=False) as client,
    ):
        assert ask(client)["text"] == expected


def test_minus_one_overrides_a_default_everywhere(tiny_file):
    defaults = {"seed": 5, "max_tokens": 2, "n_ctx": 64, "ignore_eos": True}
    with inferna.LLM(tiny_file, **defaults) as llm:
        assert llm("a").seed == 5 != llm("a", seed=-1).seed
        assert llm("a", max_tokens=-1).stats.generated_tokens > 2
    with servers.serve(tiny_file, **defaults) as client:
        assert ask(client)["seed"] == 5
        assert len({ask(client, seed=-1)["seed"] for _ in range(3)} - {5}) == 3
        assert ask(client, max_tokens=-1)["stats"]["generated_tokens"] > 2
    with servers.serve(tiny_file, seed=-1, max_tokens=2) as client:
        assert ask(client)["seed"] != ask(client)["seed"]


def test_the_openapi_schema_has_each_options_range(tiny_file):
    with servers.serve(tiny_file) as client:
        route = client.get("/openapi.json").json()["paths"][servers.CHAT]["post"]
    fields = route["requestBody"]["content"]["application/json"]["schema"]["properties"]
    assert (fields["top_p"]["minimum"], fields["top_p"]["maximum"]) == (0, 1)
    assert fields["stop"]["anyOf"] == [
        {"type": "array", "items": {"type": "string"}},
        {"type": "string"},
    ]
