"""Each binding, installed as its ecosystem installs a local package, in a folder of its own."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import build_bindings
import pytest
from build_bindings import BINDINGS
from inferna.models import resolve_model
from support import sound, tiny

HERE = Path(__file__).parent


@dataclass
class Project:
    folder: Path
    env: dict

    def run(self, *command, **env):
        """The output of a command that must end well."""
        result = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=os.environ | self.env | env,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def compile(self, source, *flags, compiler="cc"):
        program, prefix = self.folder / Path(source).stem, self.env["PREFIX"]
        strict = ["-Wall", "-Wextra", "-Werror", "-pthread", f"-I{prefix}/include", *flags]
        linked = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-linferna"]
        self.run(compiler, *strict, source, "-o", program, *linked)
        return program


def project(tmp_path_factory, language, tools, **env):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    folder = tmp_path_factory.mktemp(language)
    shutil.copytree(HERE / language, folder, dirs_exist_ok=True)
    return Project(folder, env)


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    yield build_bindings.install_c(prefix)
    shutil.rmtree(prefix)


@pytest.fixture(scope="session")
def c(tmp_path_factory, library):
    made = project(tmp_path_factory, "c", [], PREFIX=str(library.parents[1]))
    made.compile("cases.c")
    return made


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    made = project(tmp_path_factory, "node", ["node", "npm"])
    build_bindings.build_node()
    (made.folder / "package.json").write_text('{"type": "module"}')
    # As a copy of the files that the package lists, and not as a link.
    flags = ["--offline", "--install-links", "--no-audit", f"--cache={made.folder / 'cache'}"]
    made.run("npm", "install", *flags, BINDINGS / "node")
    yield made
    shutil.rmtree(made.folder)


@pytest.fixture(scope="session")
def go(tmp_path_factory, library):
    env = {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig"), "CGO_ENABLED": "1", "CC": "cc"}
    # Go's cache does not notice that pkg-config's answer has changed, but does notice this.
    env |= {"CGO_CFLAGS": f"-O2 -I{library.parents[1]}/include", "GOPROXY": "off"}
    made = project(tmp_path_factory, "go", ["go", "pkg-config"], **env)
    made.run("go", "mod", "init", "user")
    made.run("go", "mod", "edit", "-require=inferna@v0.0.0", f"-replace=inferna={BINDINGS / 'go'}")
    made.run("go", "build", "-o", "run-case", "./cases")
    return made


@pytest.fixture(scope="session")
def php(tmp_path_factory, library):
    made = project(tmp_path_factory, "php", ["php", "composer"], INFERNA_LIBRARY=str(library))
    ours = {"type": "path", "url": str(BINDINGS / "php"), "options": {"symlink": False}}
    manifest = {"repositories": [ours, {"packagist.org": False}]}
    (made.folder / "composer.json").write_text(json.dumps(manifest))
    made.run("composer", "require", "--no-interaction", "inferna/inferna")
    return made


@pytest.fixture(scope="session")
def models(model_file, tmp_path_factory):
    """What each language's own tests read from the environment."""
    # Under a name of its own, so that the process's mappings show when it is freed.
    other = shutil.copy(model_file, tmp_path_factory.mktemp("other").resolve() / "other.gguf")
    yield {
        "MODEL": str(model_file),
        "OTHER_MODEL": str(other),
        "EMBEDDER": str(resolve_model("sentence-transformers/all-MiniLM-L6-v2")),
        "WHISPER": sound.TINY,
        "RECORDING": str(sound.JFK),
    }
    other.unlink()


@pytest.fixture(scope="session")
def scripted_file(tmp_path_factory):
    return tiny.scripted_model(tmp_path_factory.mktemp("scripted") / "model.gguf")
