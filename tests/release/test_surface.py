"""What is generated or written twice agrees with its source."""

import re
import runpy
import tomllib

import pytest
from support import ROOT, rustdoc, surface


def assert_as_in_the_snapshot(now, is_rust):
    kept = {line for line in surface.read_snapshot() if line.startswith("rust ") == is_rust}
    assert sorted(kept - now) == [], "a break needs an upgrade step; see docs/contributing.md"
    assert sorted(now - kept) == [], "if these are meant to be public, run `make generate`"


def test_pythons_names_the_flags_and_the_routes_are_those_of_the_snapshot(tiny_file):
    assert_as_in_the_snapshot(surface.outside_rust(tiny_file), is_rust=False)


@pytest.mark.slow
def test_the_rust_api_is_that_of_the_snapshot():
    now = set(rustdoc.public_api())
    assert any(line.startswith("rust inferna::Message: pub fn user(") for line in now)
    assert_as_in_the_snapshot(now, is_rust=True)


@pytest.mark.parametrize("generator", ["tools/generate_options.py", "benches/report.py"])
def test_generated_files_are_fresh(generator):
    files = runpy.run_path(str(ROOT / generator))["files"]()
    stale = [path.name for path, text in files.items() if path.read_text("utf-8") != text]
    assert files and stale == [], "run `make generate`"


def dependencies(crate):
    manifest = tomllib.loads((ROOT / "crates" / crate / "Cargo.toml").read_text())
    return manifest.get("dependencies", {})


def test_the_diagram_has_every_crate_above_those_it_uses():
    diagram = (ROOT / "docs/architecture.md").read_text("utf-8").split("```")[1]
    rows = {
        crate: row
        for row, line in enumerate(diagram.splitlines())
        for crate in re.findall(r"inferna[a-z-]*", line)
    }
    assert {*rows, "inferna-text-only"} == {path.name for path in (ROOT / "crates").iterdir()}
    upward = [(a, b) for a in rows for b in dependencies(a) if b in rows and rows[b] <= rows[a]]
    assert upward == []


def test_the_text_only_check_has_just_the_required_dependencies():
    required = {name for name, how in dependencies("inferna").items() if not how.get("optional")}
    assert dependencies("inferna-text-only").keys() == required
