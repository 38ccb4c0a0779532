"""Which tests run where: the markers, and the skips that CI allows."""

import os
import tempfile
from unittest import mock

import pytest

from . import ROOT

SHARED = ROOT.parent / "shared"
# A test that uses one of these fixtures has the marker of that name.
_IMPLIED = {"download": {"model_file", "embedder_file"}, "slow": {"diffusion_folder"}}
_LACKS = "this machine lacks "


def skip_for_lack_of(what):
    """For what a machine cannot be given. What `.ci/run` installs is never such a lack."""
    pytest.skip(_LACKS + what)


def needs(what, is_there):
    """`skip_for_lack_of`, as a marker."""
    return pytest.mark.skipif(not is_there, reason=_LACKS + what)


needs_shared = needs("../shared", SHARED.exists())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(item.path.parent.name)
        for marker, fixtures in _IMPLIED.items():
            if fixtures.intersection(item.fixturenames):
                item.add_marker(marker)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test that is not marked as downloading finds no model, so a missing marker shows."""
    if any(map(item.get_closest_marker, ("download", "full"))):
        return (yield)
    with (
        tempfile.TemporaryDirectory() as empty,
        mock.patch.dict(os.environ, HF_HOME=empty, HF_HUB_OFFLINE="1"),
    ):
        os.environ.pop("HF_HUB_CACHE", None)
        return (yield)


def _fail_if_unexpected(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(_LACKS):
            report.outcome = "failed"
            report.longrepr = f"an unexpected skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_unexpected((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_unexpected((yield))
