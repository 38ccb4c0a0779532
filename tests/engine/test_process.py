"""What the process around a model can do to it: signals, forks, exits and limits."""

import json
import os
import platform
import shutil
import subprocess
import sys

import pytest
from support import ANSWER, QUESTION, output, python
from support.selection import needs, skip_for_lack_of

pytestmark = needs("Linux", sys.platform == "linux")

THREADS = "from inferna.cli import main; main(['info', '--json'])"


@needs("an x86-64 CPU", platform.machine() == "x86_64")
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="qemu-user is not installed")
@pytest.mark.slow
def test_a_cpu_without_avx2_gets_an_error(tiny_file):
    code = """
        import sys, inferna
        try:
            inferna.LLM(sys.argv[1])
        except inferna.UnsupportedCpuError as error:
            print(error)
    """
    message = output(python(code, tiny_file, prefix=["qemu-x86_64", "-cpu", "Nehalem"]))
    assert "AVX2" in message and "from source" in message


def test_threads_follow_the_affinity_mask():
    one_cpu = {min(os.sched_getaffinity(0))}
    result = python(THREADS, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    assert json.loads(output(result))["threads"] == 1


def test_threads_follow_a_container_quota(tmp_path):
    """The child gets a mount namespace of its own, in which a folder of ours is its cgroup."""
    if subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode:
        skip_for_lack_of("user namespaces")
    (tmp_path / "cgroup.controllers").write_text("cpu\n")
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    (tmp_path / "membership").write_text("0::/\n")
    script = (
        'mount --bind "$0" /sys/fs/cgroup && mount --bind "$0/membership" /proc/$$/cgroup'
        ' && exec "$@"'
    )
    result = python(THREADS, prefix=["unshare", "-rm", "sh", "-c", script, tmp_path])
    assert json.loads(output(result))["threads"] == 1


def test_threads_that_cannot_be_started_are_an_error_and_leave_none_behind(tiny_file):
    code = """
        import os, resource, sys, inferna
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, -1))
        try:
            inferna.LLM(sys.argv[1], n_threads=512)
        except inferna.OutOfMemoryError as error:
            print("lower n_threads" in str(error), len(os.listdir("/proc/self/task")) < 9)
        print(len(inferna.LLM(sys.argv[1], n_threads=2)("a", max_tokens=2)))
    """
    assert output(python(code, tiny_file)) == "True True\n2"


def test_a_fork_after_an_estimate_is_told_to_spawn(tiny_file):
    code = """
        import os, sys, warnings, inferna
        warnings.simplefilter("ignore", DeprecationWarning)
        inferna.estimate_memory_usage(sys.argv[1])
        if os.fork() == 0:
            try:
                inferna.LLM(sys.argv[1])("a", max_tokens=2)
            except inferna.ForkError:
                sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert output(python(code, tiny_file)) == "7"


def test_generating_is_quiet_and_imports_no_numpy(model_file):
    code = """
        import sys, inferna
        reply = inferna.complete(sys.argv[2], sys.argv[1], temperature=0)
        print(reply, any(name in sys.modules for name in ("numpy", "pydantic")))
    """
    assert output(python(code, model_file, QUESTION)) == f"{ANSWER} False"


def test_a_fork_is_told_to_spawn_and_can_exit(tiny_file):
    code = """
        import asyncio, os, sys, warnings, inferna
        warnings.simplefilter("ignore", DeprecationWarning)
        llm = inferna.LLM(sys.argv[1])
        asyncio.run(llm.acomplete("a", max_tokens=2))
        stream = llm("a", stream=True)
        if os.fork() == 0:
            for use in (
                lambda: llm("a"),
                lambda: next(stream),
                lambda: asyncio.run(llm.acomplete("a")),
                lambda: inferna.LLM(sys.argv[1]),
            ):
                try:
                    use()
                except inferna.ForkError as error:
                    print("spawn" in str(error), end=" ")
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]), len(llm("a", max_tokens=2)))
    """
    assert output(python(code, tiny_file)) == "True True True True 7 2"


@pytest.mark.parametrize(
    "ending",
    [
        "stream = llm('a', stream=True); next(stream)",
        "stream = inferna.complete('a', sys.argv[1], stream=True); next(stream)",
        "async def read(): return await anext(stream)\n"
        "stream = llm.astream('a'); asyncio.run(read())",
        "async def read():\n async for _ in llm.astream('a'): pass\n"
        "loop = asyncio.new_event_loop(); loop.set_exception_handler(lambda *_: None)\n"
        "tasks = [loop.create_task(read()) for _ in range(8)]\n"
        "loop.run_until_complete(asyncio.sleep(0.05))",
        "threading.Thread(target=llm, args=['a'], daemon=True).start(); time.sleep(0.05)",
    ],
    ids=["stream", "one-shot", "astream", "pending tasks", "daemon thread"],
)
@pytest.mark.slow
def test_a_script_may_end_in_the_middle_of_a_reply(tiny_file, ending):
    code = (
        f"import asyncio, sys, threading, time, inferna\nllm = inferna.LLM(sys.argv[1])\n{ending}"
    )
    for _ in range(10):
        assert output(python(code, tiny_file)) == ""


@pytest.mark.full
def test_closing_frees_memory_without_the_collector(model_file):
    code = """
        import gc, pathlib, sys, inferna
        gc.disable()
        kept = []
        for _ in range(20):
            llm = inferna.LLM(sys.argv[1])
            stream = llm("Tell a story.", stream=True)
            next(stream)
            llm.close()
            kept.append((llm, stream))
            print(pathlib.Path("/proc/self/statm").read_text().split()[1])
    """
    resident = [
        int(pages) * os.sysconf("SC_PAGE_SIZE")
        for pages in output(python(code, model_file)).split()
    ]
    assert max(resident[10:]) - max(resident[:10]) < 20e6
    assert resident[-1] < model_file.stat().st_size


@pytest.mark.parametrize("call", ["llm(long)", "next(llm(long, stream=True))", "llm.batch([long])"])
def test_ctrl_c_stops_a_long_prompt_at_once(model_file, call):
    code = f"""
        import os, signal, sys, threading, time, inferna
        signal.signal(signal.SIGINT, signal.default_int_handler)
        llm = inferna.LLM(sys.argv[1], n_batch=4096, n_ctx=8192)
        long = "word " * 7000

        def interrupt():
            while not (llm.status().running or llm.status().waiting):
                time.sleep(0.01)
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(llm(sys.argv[2], temperature=0))
            # Not even the first batch of the long prompt was finished.
            print(llm.status().tokens_processed < 100)
    """
    assert output(python(code, model_file, QUESTION)) == f"{ANSWER}\nTrue"
