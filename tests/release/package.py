"""What `make dist` made, and the other ways to install. `make test-package` runs this.

The last three tests each compile every engine, from the commit that is checked out.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import httpx
import pytest
from support import ANSWER, QUESTION, ROOT, servers, sound, user

pytestmark = pytest.mark.timeout(7200)
# More interpreters to try the wheel on, as a PATH lists folders.
PYTHONS = [sys.executable, *filter(None, os.environ.get("PYTHONS", "").split(os.pathsep))]


def made(pattern):
    [path] = (ROOT / "dist").glob(pattern)
    return path


def run(*command, **settings):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    assert result.returncode == 0, result.stderr[-4000:]
    return result.stdout


def check_install(python, source, folder, model_file, sdxs):
    run(python, "-m", "venv", folder / "env")
    run(folder / "env/bin/python", "-m", "pip", "install", source, cwd=folder)
    bare = {"PATH": str(folder / "env/bin"), "HOME": str(Path.home())}
    bare |= {name: value for name, value in os.environ.items() if name.startswith("HF_")}

    def inferna(*args):
        return run("inferna", *args, env=bare, cwd=folder)

    assert inferna("chat", "-m", model_file, "-p", QUESTION, "--temp", 0).strip() == ANSWER
    heard = inferna("transcribe", sound.JFK, "-m", sound.TINY)
    assert sound.words(heard) == sound.words(sound.JFK_TEXT)
    inferna("sd", "txt2img", "-m", sdxs, "-p", "a cat", "-W", 64, "-H", 64)
    assert (folder / "output.png").read_bytes().startswith(b"\x89PNG")


def test_the_wheel_is_portable_and_has_the_licences():
    wheel = made("*-cp311-abi3-manylinux*.whl")
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert f'consistent with the following platform tag: "{wheel.stem.split("-")[-1]}"' in report
    with zipfile.ZipFile(wheel) as archive:
        notices = archive.read("inferna/THIRD-PARTY-LICENSES.txt").decode()
    for part in ("llama.cpp", "whisper.cpp", "stable-diffusion.cpp", "tokio", "llguidance"):
        assert f"{part}/LICENSE" in notices


@pytest.mark.parametrize("python", PYTHONS)
def test_the_wheel_chats_transcribes_and_draws(python, tmp_path, model_file, sdxs):
    check_install(python, made("*.whl"), tmp_path, model_file, sdxs)


def test_the_standalone_server_answers_and_draws(tmp_path, model_file, sdxs):
    with tarfile.open(made("inferna-server-*.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    [program] = tmp_path.glob("*/inferna-server")
    command = [shutil.which("env"), "-i", program, "-m", model_file, "-m", sdxs, "--port", "0"]
    with (
        servers.launched(command) as server,
        httpx.Client(base_url=server.url, timeout=300, trust_env=False) as client,
    ):
        reply = client.post(servers.CHAT, json={"messages": [user(QUESTION)], "temperature": 0})
        assert reply.json()["choices"][0]["message"]["content"] == ANSWER
        drawn = client.post("/v1/images/generations", json={"prompt": "a cat", "size": "64x64"})
        assert drawn.json()["data"][0]["b64_json"]


def test_the_sdist_installs(tmp_path, model_file, sdxs):
    check_install(sys.executable, made("inferna-[0-9]*.tar.gz"), tmp_path, model_file, sdxs)


def test_a_git_url_installs(tmp_path, model_file, sdxs):
    check_install(sys.executable, f"git+{ROOT.as_uri()}", tmp_path, model_file, sdxs)


def test_another_cargo_project_depends_on_it(tmp_path, model_file):
    run("cargo", "init", "--name", "user", cwd=tmp_path)
    run("cargo", "add", "inferna", "--git", ROOT.as_uri(), cwd=tmp_path)
    shutil.copy(ROOT / "crates/inferna/examples/chat.rs", tmp_path / "src/main.rs")
    # The script only supplies CMake and libclang.
    cargo = [sys.executable, ROOT / "tools/inferna_build.py", "cargo", "run", "--release"]
    assert "Paris" in run(*cargo, "--", model_file, QUESTION, cwd=tmp_path)
