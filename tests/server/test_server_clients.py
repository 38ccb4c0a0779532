"""Other people's programs from PyPI, against the server on loopback, with their telemetry off."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import ROOT, trained
from support.servers import EMBEDDER, serve

pytestmark = pytest.mark.full

PACKAGES = [
    "claude-agent-sdk",
    "instructor",
    "langchain-ollama",
    "litellm",
    "llama-index-embeddings-ollama",
    "llama-index-llms-ollama",
    "lm-eval[api]",
    "openai-codex-cli-bin",
]
QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DO_NOT_TRACK": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_PROXY": "*",
}


@pytest.fixture(scope="module")
def environment():
    """Their own, since each pins what it needs."""
    folder = Path(os.environ.get("INFERNA_BUILD_CACHE", ROOT / "target"), "peer", "clients")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", "--upgrade", *PACKAGES], check=True)
    return folder


@pytest.fixture(scope="module")
def http():
    models = [
        {"model": trained.GRANITE, "name": "granite", "max_tokens": 200},
        {"model": EMBEDDER, "name": "embed"},
    ]
    with serve(*models, temperature=0) as running:
        yield running


@pytest.fixture
def run(environment, http, tmp_path):
    """Runs a program in an empty home, with no keys or settings of the user's."""

    def run(*command, **variables):
        variables |= QUIET | {"HOME": str(tmp_path), "PATH": os.defpath, "URL": http.url}
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=variables,
            timeout=500,
        )
        assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
        return result.stdout

    run.python = lambda code: run(environment / "bin/python", "-c", textwrap.dedent(code))
    run.program = lambda pattern: next(environment.glob(f"lib/*/site-packages/{pattern}"))
    return run


def test_langchain_ollama(run):
    printed = run.python('''
        import os, pydantic
        from langchain_ollama import ChatOllama, OllamaEmbeddings

        class Place(pydantic.BaseModel):
            city: str

        def weather(city: str) -> str:
            """The weather in a city."""

        chat = ChatOllama(model="granite", base_url=os.environ["URL"], validate_model_on_init=True)
        print(chat.with_structured_output(Place).invoke("What is the capital of France?").city)
        [call] = chat.bind_tools([weather]).invoke("The weather in Oslo?").tool_calls
        print(call["args"]["city"])
        print(len(OllamaEmbeddings(model="embed", base_url=os.environ["URL"]).embed_query("A cat")))
    ''')
    assert printed.split() == ["Paris", "Oslo", "384"]


def test_litellm_streams_a_call_in_three_dialects(run):
    printed = run.python("""
        import json, os, litellm

        litellm.suppress_debug_info = True
        city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
        weather = {"name": "weather", "description": "The weather in a city", "parameters": city}
        for dialect in ("openai", "anthropic", "ollama_chat"):
            chunks = litellm.completion(
                f"{dialect}/granite",
                [{"role": "user", "content": "The weather in Oslo?"}],
                tools=[{"type": "function", "function": weather}],
                api_base=os.environ["URL"],
                api_key="none",
                stream=True,
            )
            [call] = litellm.stream_chunk_builder(list(chunks)).choices[0].message.tool_calls
            print(json.loads(call.function.arguments)["city"])
    """)
    assert printed.split() == ["Oslo"] * 3


def test_instructor(run):
    printed = run.python("""
        import os, instructor, openai, pydantic

        class Person(pydantic.BaseModel):
            name: str
            age: int

        client = instructor.from_openai(openai.OpenAI(base_url=os.environ["URL"], api_key="none"))
        ask = {"model": "granite", "messages": [{"role": "user", "content": "Ada is 36."}]}
        print(client.chat.completions.create(response_model=Person, **ask))
        print(list(client.chat.completions.create_partial(response_model=Person, **ask))[-1])
    """)
    assert printed.splitlines() == ["name='Ada' age=36"] * 2


def test_llama_index(run):
    printed = run.python("""
        import os
        from llama_index.core import Document, VectorStoreIndex
        from llama_index.embeddings.ollama import OllamaEmbedding
        from llama_index.llms.ollama import Ollama

        texts = ["The ferry leaves from pier 14.", "The bakery sells rye bread."]
        index = VectorStoreIndex.from_documents(
            [Document(text=text) for text in texts],
            embed_model=OllamaEmbedding("embed", base_url=os.environ["URL"]),
        )
        engine = index.as_query_engine(Ollama("granite", base_url=os.environ["URL"]))
        print(engine.query("Which pier does the ferry leave from?"))
    """)
    assert "14" in printed


def test_lm_eval_scores_a_multiple_choice_task(run, environment, http, tmp_path):
    cities = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid"}
    rows = [{"country": country, "answer": at} for at, country in enumerate(cities)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    task = {
        "task": "capitals",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "rows.jsonl"}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "Question: What is the capital of {{country}}?\nAnswer:",
        "doc_to_choice": list(cities.values()),
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}],
    }
    (tmp_path / "capitals.yaml").write_text(json.dumps(task))
    settings = f"model=granite,base_url={http.url}/v1/completions,tokenizer_backend=remote"
    command = ["--model", "local-completions", "--model_args", settings, "--batch_size", "4"]
    run(
        environment / "bin/lm_eval",
        *command,
        "--include_path",
        ".",
        "--tasks",
        "capitals",
        "--output_path",
        "out",
    )
    results = json.loads(next(tmp_path.glob("out/**/results*.json")).read_text())
    assert results["results"]["capitals"]["acc,none"] == 1


def test_codex_goes_through_a_tool_loop(run, http, tmp_path):
    (tmp_path / "note.txt").write_text("walnut\n")
    (tmp_path / "brief.md").write_text("You are a coding agent. Use your tools.")
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/config.toml").write_text(f"""
        model = "granite"
        model_provider = "inferna"
        model_instructions_file = "{tmp_path}/brief.md"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false
        model_providers.inferna = {{name = "inferna", base_url = "{http.url}/v1"}}
    """)
    command = ["exec", "--json", "--skip-git-repo-check", "--sandbox", "read-only"]
    printed = run(
        run.program("codex_cli_bin/bin/codex"),
        *command,
        "Use exec_command with the cmd `cat note.txt`.",
    )
    assert '"aggregated_output":"walnut' in printed and '"turn.completed"' in printed, printed


def test_claude_code_goes_through_a_tool_loop(run, http, tmp_path):
    (tmp_path / "note.txt").write_text("walnut\n")
    command = [
        "-p",
        f"Read the file {tmp_path}/note.txt and tell me the word in it.",
        "--model",
        "granite",
        "--tools",
        "Read",
        "--max-turns",
        "4",
    ]
    command += [
        "--system-prompt",
        "You are a coding agent. Use your tools.",
        "--output-format",
        "json",
    ]
    program = run.program("claude_agent_sdk/_bundled/claude")
    result = json.loads(
        run(program, *command, ANTHROPIC_BASE_URL=http.url, ANTHROPIC_API_KEY="none")
    )
    assert result["num_turns"] >= 2 and "walnut" in result["result"], result
