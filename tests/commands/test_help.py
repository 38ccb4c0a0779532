import re
import shlex

import pytest
from inferna import _native
from inferna.cli import _parser, main
from inferna.cli._examples import COMMON, EXAMPLES


def walk(parser):
    yield parser.prog.partition(" ")[2], parser
    for inner in parser.commands.values():
        yield from walk(inner)


PARSERS = dict(walk(_parser()))


@pytest.fixture
def run(capsys):
    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main(args)
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("name", PARSERS)
def test_help_is_short_and_leads_with_examples_that_parse(run, name):
    code, text = run("help", *name.split())
    assert (code, text) == run(*name.split(), "--help") and code == 0
    assert len(text.splitlines()) <= 48
    title, *examples = text.split("\n\n")[1].splitlines()
    assert title == "examples:" and examples
    for line in examples:
        words = shlex.split(re.search(r"inferna ([^|)#]*)", line)[1])
        if words[0] == "serve":
            assert not isinstance(_native.parse_server_args(words[1:])[0], str)
        else:
            assert callable(PARSERS[""].parse_args(words).run)


@pytest.mark.parametrize("name", PARSERS)
def test_every_flag_is_within_reach(run, name):
    flags = PARSERS[name]._option_string_actions
    _, everything = run(*name.split(), "--help-all")
    assert flags.keys() - set(re.findall(r"-[\w-]+", everything)) == {"-h", "--help", "--help-all"}
    assert set(COMMON.get(name, "").split()) <= {action.dest for action in flags.values()}


def test_there_are_examples_only_of_commands():
    assert COMMON.keys() <= EXAMPLES.keys() == PARSERS.keys()


def test_the_help_of_serve_has_the_servers_flags():
    text, _ = _native.parse_server_args(["--help"])
    theirs = set(re.findall(r"(?:^ +|, |Also )(--?[a-zA-Z][a-z0-9-]*)", text, re.M))
    ours = {flag for flag in PARSERS["serve"]._option_string_actions if "--no-" not in flag}
    assert ours - {"--help-all"} == theirs


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("generate", "did you mean gen?"),
        ("help lst", "did you mean list?"),
        ("sd text2img", "did you mean txt2img?"),
        ("'why is the sky blue'", "inferna gen TEXT"),
        ("frobnicate", "no such command (see"),
        ("show a b", "unexpected argument: b"),
        ("gen hi --temprature 0", "did you mean --temperature?"),
        ("gen hi --max-new-tokens=9", "did you mean --max-tokens?"),
        ("gen hi --max_tokens 9", "did you mean --max-tokens?"),
        ("gen hi --images a.png", "did you mean --image?"),
        ("gen -sys terse", "did you mean --system?"),
        ("gen hi --guidance-scale 2", "no such flag (see"),
        ("serve --num-ctx 9", "did you mean --n-ctx?"),
        ("transcribe a.wav --vad-filter", "did you mean --skip-silence?"),
        ("sd txt2img --num-steps 2", "did you mean --sample-steps?"),
    ],
)
def test_a_wrong_word_gets_a_hint(run, line, says):
    code, text = run(*shlex.split(line))
    assert code == 2 and says in text and len(text.splitlines()) == 1
