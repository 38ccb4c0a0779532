"""The Node.js, Go and PHP packages pass their own tests, and run the examples."""

import re
import shutil

import pytest
from build_bindings import BINDINGS
from support import QUESTION, ROOT, sound
from support.selection import SHARED, needs_shared

pytestmark = pytest.mark.full

# The guide's examples take these for granted.
GIVEN = """
import assert from 'node:assert/strict';
import * as inferna from 'inferna';
globalThis.Model = inferna.Model;
globalThis.context = new inferna.Context(await Model.load('./model.gguf'));
[globalThis.tokensA, globalThis.tokensB] = [[7, 8, 9], [10]];
"""
# What holds after each of them.
GUIDE = [
    "model.vocabSize() === 49152 && model.embeddingDim() === 576",
    "response.text && (await context.nCtx()) === 4096",
    "(await context.generate('Hello!', 1, { sampler })).stats.generatedTokens === 1",
    "`${await context.tokens(0)} ${await context.tokens(1)}` === '7,8,9 10'",
    "embedding.dimension === 384",
    "(await model.tokenize('a')).length === 1",
]


def passed(report):
    return int(re.search(r"^# pass (\d+)", report, re.MULTILINE)[1])


def test_node(node, models):
    assert passed(node.run("node", "--test", "--test-reporter=tap", "package.test.js", **models))


def test_go(go, models):
    assert go.run("gofmt", "-l", BINDINGS / "go", ".") == go.run("go", "vet", "inferna/...") == ""
    assert go.run("go", "test", "-race", "-count=1", ".", **models).startswith("ok")


def test_php(php, models):
    assert (
        php.run(
            "php", "-d", "error_reporting=-1", "-d", "display_errors=1", "package.php", **models
        )
        == "held"
    )


def test_typescript_finds_just_the_faults(node):
    version = re.findall(r"\d+", node.run("tsc", "--version")) if shutil.which("tsc") else []
    if list(map(int, version)) < [5, 2]:
        pytest.skip("TypeScript 5.2 is not installed")
    flags = ["--strict", "--noEmit", "--target", "es2022", "--module", "nodenext"]
    assert node.run("tsc", *flags, "typed.ts") == ""


@needs_shared
def test_the_guides_node_examples(node, models):
    guide = (SHARED / "spec" / "mullama-guide.txt").read_text().replace("mullama", "inferna")
    # Each comes first under its tabs, and ends where Python's begins.
    examples = re.findall(
        r"^Node\.jsPythonRustCLI\n\n(.*?;)\n\n(?:from|model =) ", guide, re.S | re.M
    )
    (node.folder / "model.gguf").symlink_to(models["MODEL"])
    (node.folder / "embedding-model.gguf").symlink_to(models["EMBEDDER"])
    files = [node.folder / f"guide-{number}.js" for number in range(len(GUIDE))]
    for file, example, holds in zip(files, examples, GUIDE, strict=True):
        file.write_text(f"{GIVEN}\n{example}\nassert.ok({holds});\n")
    assert passed(node.run("node", "--test", "--test-reporter=tap", *files)) == len(GUIDE)


def run_source(project, language, source, *arguments):
    file = project.folder / "program" / f"main.{language}"
    file.parent.mkdir(exist_ok=True)
    file.write_text(source.replace("__DIR__ . '/vendor", "__DIR__ . '/../vendor"))
    if language == "c":
        return project.run(project.compile(file), *arguments)
    return project.run(
        *{"js": ["node"], "go": ["go", "run"], "php": ["php"]}[language], file, *arguments
    )


@pytest.mark.parametrize(
    ("package", "language", "example"),
    [("node", "js", "example.js"), ("go", "go", "example/main.go"), ("php", "php", "example.php")],
)
def test_an_example_answers(request, scripted_file, package, language, example):
    project, source = request.getfixturevalue(package), (BINDINGS / package / example).read_text()
    assert run_source(project, language, source, scripted_file, QUESTION) == "green blue"


@pytest.mark.parametrize(
    ("package", "language"), [("c", "c"), ("node", "js"), ("go", "go"), ("php", "php")]
)
def test_the_manuals_programs(request, package, language):
    project = request.getfixturevalue(package)
    shutil.copy(sound.JFK, project.folder / "talk.mp3")
    page = (ROOT / "docs" / "bindings.md").read_text().replace("smollm2:360m", "smollm2:135m")
    programs = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)
    assert programs and all(run_source(project, language, program) for program in programs)
