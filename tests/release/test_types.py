"""What type checkers tell a user, and that the types agree with the code."""

import inspect
import json
import shutil
import subprocess
import sys
from typing import get_args

import pytest
from inferna import agents
from inferna._option_types import AgentGenerationOptions
from inferna.agents._events import Event
from inferna.agents._options import AgentOptions, ConstrainedOptions, ContractOptions
from support import DATA

PROGRAM = DATA / "typed_program.py"


def report(folder, *command):
    result = subprocess.run(
        [sys.executable, "-m", *command, PROGRAM.name], cwd=folder, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (1, "")
    return result.stdout


def mypy(folder):
    # The program uses none of these, and reading them would take most of the time.
    unused = "langchain_core.*,mcp.*,numpy.*,openai.*,opentelemetry.*,PIL.*"
    skip = "follow_imports = skip\nfollow_imports_for_stubs = True"
    (folder / "mypy.ini").write_text(f"[mypy]\n[mypy-{unused}]\n{skip}\n")
    found = map(json.loads, report(folder, "mypy", "--strict", "--output=json").splitlines())
    return {each["line"]: each["message"] for each in found if each["severity"] == "error"}


def pyright(folder):
    (folder / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    # With `--outputjson`, the package does not ask PyPI for a newer version.
    found = json.loads(report(folder, "pyright", "--outputjson", "--pythonpath", sys.executable))
    return {e["range"]["start"]["line"] + 1: e["message"] for e in found["generalDiagnostics"]}


@pytest.mark.slow
@pytest.mark.parametrize("checker", [mypy, pyright])
def test_a_checker_reports_each_mistake_and_nothing_else(checker, tmp_path):
    shutil.copy(PROGRAM, tmp_path)
    lines = PROGRAM.read_text().splitlines()
    planted = {number for number, line in enumerate(lines, 1) if line.endswith("# wrong")}
    errors = checker(tmp_path)
    assert {number: errors[number] for number in errors.keys() - planted} == {}
    assert errors.keys() == planted


@pytest.mark.parametrize(
    ("kind", "options", "inherited"),
    [
        (agents.Agent, AgentOptions, AgentGenerationOptions),
        (agents.ConstrainedAgent, ConstrainedOptions, AgentOptions),
        (agents.ContractAgent, ContractOptions, ConstrainedOptions),
    ],
)
def test_an_agents_typed_options_are_those_that_it_takes(kind, options, inherited):
    taken = set(inspect.getfullargspec(kind.__init__).kwonlyargs) - {"answer_type"}
    assert options.__optional_keys__ - inherited.__optional_keys__ == taken


def test_a_stream_is_typed_with_every_event():
    typed = {each.__name__ for each in get_args(Event)}
    assert typed == {each.__name__ for each in agents.AgentEvent.__subclasses__()}
