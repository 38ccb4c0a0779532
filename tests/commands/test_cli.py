import json
import os
import subprocess

import inferna
import pexpect
import pytest
from inferna._specs import TEXT
from support import ANSWER, INTERRUPTIBLE, MODEL, QUESTION, cli, cli_command, output
from support.checkpoints import write_checkpoint


@pytest.mark.parametrize(
    ("args", "stdin"),
    [
        (["gen", "-m", MODEL, "-p", QUESTION, "--stream"], ""),
        (["gen", QUESTION, "-m", MODEL], ""),
        (["chat", "smollm2:135m"], QUESTION),
        (["gen", "-m", MODEL, "--no-stream"], QUESTION + "\n"),
        (["chat", "-m", MODEL, "-p", "-"], QUESTION),
        (["run", "smollm2:135m", QUESTION, "--gpu-layers", "35"], ""),
        (["run", "smollm2:135m"], QUESTION),
    ],
)
def test_each_way_to_ask(model_file, args, stdin):
    assert output(cli(*args, "--temperature", "0", stdin=stdin)) == ANSWER


def respond(file, *args, stdin=""):
    return json.loads(output(cli("gen", "-m", file, "--json", "-n", "8", *args, stdin=stdin)))


def test_json_is_all_that_is_printed(tiny_file):
    reply = respond(tiny_file, "-p", "a", "--seed", "3", "--top-logprobs", "2", "--stop", "zz")
    wanted = inferna.complete("a", tiny_file, max_tokens=8, seed=3, logprobs=2, stop="zz")
    assert reply | {"stats": None} == wanted.to_dict() | {"stats": None}


def test_the_system_message_and_a_file_join_the_prompt(tiny_file):
    def count(*args, stdin=""):
        return respond(tiny_file, "-p", "a", *args, stdin=stdin)["stats"]["prompt_tokens"]

    assert count("-f", "-", stdin="bcd\n") == count() + len("\n\nbcd")
    assert count("-s", "be brief") > count() + len("be brief")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.slow
def test_a_prompt_file_as_editors_save_it(tiny_file, tmp_path, encoding):
    text = "Crème brûlée à São Paulo\nest très appréciée"
    (tmp_path / "p.txt").write_text(text + "\n", encoding, newline="\r\n")
    saved, typed = (
        respond(tiny_file, "--temp", "0", *a) for a in (["-f", tmp_path / "p.txt"], ["-p", text])
    )
    assert (saved["text"], saved["stats"]["prompt_tokens"]) == (
        typed["text"],
        typed["stats"]["prompt_tokens"],
    )


def test_every_option_that_suits_one_conversation_has_a_flag():
    usage = output(cli("gen", "--help-all"))
    missing = {name for name in TEXT.names if f"--{name.replace('_', '-')}" not in usage}
    assert missing == {"max_queue", "cache_size"}


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["gen", "-m", "missing.gguf", "-p", "a"], "no such file"),
        (["gen", "-p", "a", "--top-p", "1.5"], "top_p"),
        (["gen", "-p", "a", "--temprature", "0"], "--temprature"),
        (["gen", "-p", "a", "-n", "many"], "--max-tokens"),
        (["gen", "-p", "a", "--logit-bias", "{"], "not JSON"),
        (["gen", "-p", "a", "--json", "--stream"], "--stream"),
        (["gen", "-p", "a", "--logprobs"], "--json"),
        (["gen", "-p", "a", "--raw", "-s", "b"], "--system"),
        (["gen", "-f", "missing.txt"], "missing.txt"),
        (["gen"], "prompt: is empty"),
        (["run", "lama3.2:1b", "a"], "llama3.2:1b"),
        (["pull", "acme/model"], "HF_HUB_OFFLINE"),
        (["rm", "qwen3:4b"], "not in the cache"),
        (["convert", "."], "--output"),
        (["frobnicate"], "no such command"),
    ],
    ids=" ".join,
)
@pytest.mark.slow
def test_a_failure_is_one_line(empty_cache, args, says):
    result = cli(*args)
    assert result.returncode != 0 and result.stdout == ""
    assert len(result.stderr.splitlines()) == 1 and says in result.stderr


def test_cuts_and_stats_go_to_stderr(tiny_file):
    result = cli("gen", "-m", tiny_file, "-c", "64", "--truncate", "--stats", "-p", "a" * 99)
    assert result.stdout.strip().isalpha()
    for note in ("cut from the prompt", "context is full", "generated tokens: 16"):
        assert note in result.stderr


def test_a_closed_pipe_ends_the_command_quietly(tiny_file):
    command = cli_command("gen", "-m", tiny_file, "-p", "a")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.read(1)
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)


def test_show_convert_and_info(model_file, tmp_path):
    assert "135M" in output(cli("show", model_file))
    modelfile = output(cli("show", model_file, "--modelfile"))
    assert modelfile.startswith(f'FROM {model_file}\nTEMPLATE """') and "num_ctx 8192" in modelfile
    target = tmp_path / "out.gguf"
    output(cli("convert", write_checkpoint(tmp_path / "m"), "-o", target, "--type", "f16"))
    assert json.loads(output(cli("show", target, "--json")))["file_type"] == "F16"
    assert inferna.__version__ in output(cli("info")) and "qwen3:4b" in output(
        cli("list", "--names")
    )


def test_a_terminals_commands_and_a_paste(tiny_file, tmp_path):
    program, *rest = cli_command("chat", "-m", tiny_file, "-n", "5", "--json", "-c", "200")
    env = os.environ | {"XDG_STATE_HOME": str(tmp_path), "TERM": "xterm"}
    (tmp_path / "bad.json").write_text('[{"role": "king", "content": "a"}]')
    with pexpect.spawn(program, rest, env=env, cwd=tmp_path, encoding="utf-8", timeout=60) as chat:
        for keys, answer in [
            ("/retry", "no message"),
            ("/sett temperature 1", "/sett is not a command"),
            ("/set n_ctx 9", "fixed when the model loads"),
            ("/set top_p 7", "top_p: must be"),
            ('/system """be\nbrief"""', ""),
            ("\x1b[200~one\n/two\x1b[201~", '"generated_tokens": 5'),
            ("/set n_predict 3", "max_tokens = 3"),
            ("/retry", '"generated_tokens": 3'),
            ("/save talk.json", "Saved 2 messages"),
            ("/clear", "Cleared"),
            ("/load absent.json", "No such file"),
            ("/load bad.json", "king"),
            ("/load talk.json", "Loaded 2 messages"),
            ("/usr/bin " + "a" * 120, '"truncated_tokens": [1-9]'),
        ]:
            chat.expect(">>> ")
            chat.sendline(keys)
            chat.expect(answer)
    saved = json.loads((tmp_path / "talk.json").read_text())
    system, asked, reply = (message["content"] for message in saved["messages"])
    assert (saved["version"], system, asked[0]["text"], len(reply)) == (
        1,
        "be\nbrief",
        "one\n/two",
        3,
    )


def test_piped_input_that_is_not_read_is_pointed_out(tiny_file):
    ask = ["gen", "-m", tiny_file, "-n", "1", "-p", "a"]
    assert "-f -" in cli(*ask, stdin="notes").stderr
    assert cli(*ask, "-f", "-", stdin="notes").stderr == cli(*ask).stderr == ""


def test_a_conversation_at_a_terminal(tiny_file, tmp_path):
    def start(*args):
        program, *rest = cli_command("chat", "-m", tiny_file, *args)
        env = os.environ | {"XDG_STATE_HOME": str(tmp_path), "TERM": "dumb"}
        terminal = pexpect.spawn(
            program, rest, env=env, encoding="utf-8", timeout=60, **INTERRUPTIBLE
        )
        terminal.expect(">>> ")
        return terminal

    def say(keys):
        terminal.sendline(keys)
        terminal.expect(r'"prompt_tokens": (\d+), "cached_tokens": (\d+)')
        counts = tuple(map(int, terminal.match.groups()))
        terminal.expect(">>> ")
        return counts

    terminal = start("-n", "5", "--json", "--stats", "-c", "200")
    terminal.sendline("/set truncate false")
    terminal.expect(">>> ")
    first, _ = say("hello")
    second, cached = say('"""two\nlines"""')
    assert second > first + len("two\nlines") and cached >= first - 1
    for line, answer in [("a" * 300, "Use /clear"), ("/help", "/system"), ("/clear", "Cleared")]:
        terminal.sendline(line)
        terminal.expect(answer)
    assert say("olleh\x15hello")[0] == first
    terminal.sendeof()
    terminal.expect("replies: 3")
    assert terminal.wait() == 0
    terminal.close()

    terminal = start()
    terminal.sendline("\x1b[A")
    terminal.expect(r"hello\s+[a-z]{20}")
    terminal.sendintr()
    terminal.expect(">>> ")
    terminal.sendline("/exit")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0
    terminal.close()
