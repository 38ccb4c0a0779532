"""`inferna check` passes on a sound build, and finds a kernel that is not."""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from inferna import _native
from inferna._check import text
from inferna._check.case import error
from support import cli, cli_command
from support.selection import needs

# Run as each interpreter starts. It overwrites the start of one function of the module.
PLANT = """
import pathlib
from inferna import _native

maps = pathlib.Path("/proc/self/maps").read_text().splitlines()
base = next(int(line.split("-")[0], 16) for line in maps if line.endswith(_native.__file__))
with open("/proc/self/mem", "r+b", buffering=0) as memory:
    memory.seek(base + {address})
    memory.write({code})
"""
RETURN, TRAP = b"\xc3", b"\x0f\x0b"
patchable = needs("x86-64 Linux", (sys.platform, platform.machine()) == ("linux", "x86_64"))


def checked_with(tmp_path, function, replacement, *flags):
    """`replacement` is machine code, or the name of a function to run instead."""
    listing = subprocess.check_output(["nm", "--defined-only", _native.__file__], text=True)
    addresses = {line.split()[2]: int(line[:16], 16) for line in listing.splitlines()}
    if isinstance(replacement, str):
        distance = addresses[replacement] - addresses[function] - 5
        replacement = b"\xe9" + distance.to_bytes(4, "little", signed=True)
    plant = PLANT.format(address=addresses[function], code=replacement)
    (tmp_path / "sitecustomize.py").write_text(plant)
    result = subprocess.run(
        cli_command("check", "--device", "cpu", *flags),
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1, result.stderr
    return result.stdout


def statuses(report):
    return {result["check"]: result["status"] for result in json.loads(report)["results"]}


@pytest.mark.slow
def test_every_check_passes_without_a_download(empty_cache):
    result = cli("check", "--json")
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    report = json.loads(result.stdout)
    assert report["passed"] and not empty_cache.exists()
    names = {result["check"] for result in report["results"] if result["device"] == "CPU"}
    for model in ("dense", "experts", "sliding window", "recurrent"):
        for use in ("batching", "prefix reuse", "growth", "saved state"):
            assert f"{model}: {use}" in names
    assert {"Q4_K weights", "IQ1_M weights", "MXFP4 weights", "speech: Q8_0", "images"} <= names


@patchable
@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "replacement", "wrong", "sound"),
    [
        ("ggml_vec_dot_q5_1_q8_1", "ggml_vec_dot_q4_1_q8_1", "Q5_1 weights", "Q4_1 weights"),
        ("ggml_vec_dot_iq2_xs_q8_K", "ggml_vec_dot_iq2_xxs_q8_K", "IQ2_XS weights", "Q6_K weights"),
        # The reference on the CPU has the same fault, so only numpy can tell.
        ("ggml_compute_forward_rms_norm_mul_fused", RETURN, "dense: against numpy", "speech: F16"),
    ],
)
def test_a_wrong_kernel_of_ggmls_is_found(tmp_path, function, replacement, wrong, sound):
    only = ["--only", wrong, "--only", sound]
    found = statuses(checked_with(tmp_path, function, replacement, "--json", *only))
    assert found.pop(wrong) in ("mismatch", "failed")
    assert list(found.values()) == ["ok"]


@patchable
@pytest.mark.slow
def test_a_kernel_of_ours_that_crashes_fails_only_its_own_checks(tmp_path, needs_avx2):
    only = ["--only", "Q4_K w", "--only", "Q2_K w"]
    table = checked_with(tmp_path, "inferna_kernels_multiply", TRAP, *only).splitlines()
    assert table[-2:] == ["Q4_K weights on CPU: it crashed", "1 of 2 checks passed."]
    assert table[-5].split()[:4] == ["Q2_K", "weights", "15%", "ok"]
    assert table[-4].split() == ["Q4_K", "weights", "15%", "FAILED"]


@pytest.mark.slow
def test_a_wrong_kv_cache_would_show(tmp_path):
    """With another first half to its text, each model's last logits are far past the limit."""
    for case in text.cases():
        if case.name.endswith(("prefix reuse", "saved state")):
            model, [*_, prompt] = case.reference.args
            other = text._text(99, len(prompt) // 2) + prompt[len(prompt) // 2 :]
            ours, theirs = (text._reference(model, [t], tmp_path) for t in (prompt, other))
            assert error(theirs, ours) > 3 * case.limit, case.name


def test_a_run_that_does_not_use_its_feature_does_not_pass(tmp_path):
    [case] = [case for case in text.cases() if case.name == "dense: prefix reuse"]
    model, scenario, prompts, _ = case.run.args
    with pytest.raises(text.NotExercisedError, match="not reused"):
        text._run(model, scenario, prompts, {"prefix_cache": False}, tmp_path, "CPU")


def test_one_bad_row_or_number_is_an_error():
    rows = np.ones((100, 4), np.float32)
    other = rows.copy()
    other[7] = 0
    assert error(other, rows) == 1
    other[7] = np.nan
    assert error(other, rows) == error(rows[1:], rows) == np.inf


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [(["--device", "CUDA7"], '"CUDA7" is none of'), (["--only", "nothing"], "--only: no check")],
)
def test_what_is_not_there_is_refused(flags, refusal):
    result = cli("check", *flags)
    assert (result.returncode, result.stdout) == (1, "") and refusal in result.stderr
