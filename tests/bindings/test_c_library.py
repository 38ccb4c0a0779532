"""The C library, as a C or C++ program uses and misuses it."""

import re
import shutil
import tomllib

import generate_bindings
import pytest
from build_bindings import BINDINGS, HEADER
from support import QUESTION, ROOT

pytestmark = pytest.mark.slow

EXAMPLE = BINDINGS / "c" / "example.c"
SCENARIOS = ["arguments", "closing", "threads", "exiting", "forking"]


def test_the_header_and_the_other_generated_files_are_fresh():
    files = generate_bindings.files()
    stale = [path.name for path, text in files.items() if path.read_text("utf-8") != text]
    assert HEADER in files and stale == [], "run `make generate`"


def test_the_packages_have_the_workspaces_version_and_abi():
    workspace = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]
    for manifest in ("node/package.json", "php/composer.json"):
        assert (
            f'"version": "{workspace["package"]["version"]}"' in (BINDINGS / manifest).read_text()
        )
    [abi] = re.findall(r"#define INFERNA_ABI_VERSION (\d+)", HEADER.read_text())
    assert f"ABI_VERSION = {abi};" in (BINDINGS / "php/src/Library.php").read_text()


def test_the_library_is_named_for_its_abi_and_is_never_unloaded(c, library):
    dynamic = c.run("readelf", "--dynamic", library)
    assert f"soname: [{library.name}]" in dynamic and "NODELETE" in dynamic


@pytest.mark.parametrize(
    ("compiler", "flags"), [("cc", ["-std=c99"]), ("c++", ["-xc++", "-std=c++11"])]
)
def test_the_example_answers_as_c_and_as_cpp(c, scripted_file, compiler, flags):
    program = c.compile(EXAMPLE, "-pedantic", *flags, compiler=compiler)
    assert c.run(program, scripted_file, "Hello") == "green blue"


@pytest.fixture(scope="module")
def misuse(c):
    return c.compile("misuse.c")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_it_holds_under_misuse(c, misuse, model_file, scenario):
    assert c.run(misuse, scenario, model_file) == "held"


@pytest.mark.full
def test_pkg_config_gives_the_flags(c, scripted_file):
    path = f"{c.env['PREFIX']}/lib/pkgconfig"
    flags = c.run("pkg-config", "--cflags", "--libs", "inferna", PKG_CONFIG_PATH=path)
    c.run("cc", EXAMPLE, "-o", "found", *flags.split())
    assert c.run("./found", scripted_file, "Hello") == "green blue"


@pytest.mark.full
def test_the_address_sanitizer_finds_no_fault_and_no_leak(c, model_file, tmp_path):
    def sanitized(source):
        program = c.compile(source, "-g", "-fsanitize=address")
        return lambda *arguments: c.run(program, *arguments, ASAN_OPTIONS="detect_leaks=1")

    assert sanitized(EXAMPLE)(model_file, QUESTION)
    misuse = sanitized(shutil.copy(c.folder / "misuse.c", tmp_path / "sanitized.c"))
    # A fork has lost the threads that hold much of its memory.
    for scenario in SCENARIOS[:-1]:
        assert misuse(scenario, model_file) == "held"

    leaky = tmp_path / "leaky.c"
    leaky.write_text(EXAMPLE.read_text().replace("inferna_free(part.data);", ""))
    with pytest.raises(AssertionError, match="LeakSanitizer"):
        sanitized(leaky)(model_file, QUESTION)
