"""`inferna check`."""

import argparse
import json
import platform
from dataclasses import asdict

from .. import _native
from ._flags import refuse
from ._models import build_rows, table


def _check(args: argparse.Namespace) -> int:
    from .._check import media, runner, text

    info = json.loads(_native.system_info()) | {"platform": platform.platform()}
    devices = [*(device["name"] for device in info["devices"] if device["gpu"]), "CPU"]
    if args.device:
        names = [name for given in args.device for name in given.split(",")]
        devices = list(dict.fromkeys((_native.gpu_names([n]) or ["CPU"])[0] for n in names))
    cases = [*text.cases(), *media.cases()]
    cases = [case for case in cases if not case.needs_gpu or devices != ["CPU"]]
    info["images"] = any(case.name == "images" for case in cases)
    cases = [c for c in cases if any(word.lower() in c.name.lower() for word in args.only or [""])]
    refuse((not cases, "--only: no check has that in its name"))

    def row(name: str, limit: str, cells: dict[str, str]) -> None:
        width = max(len(case.name) for case in cases)
        shown = (cells.get(device, "").ljust(18) for device in devices)
        print(" ".join([name.ljust(width), limit.rjust(6), "", *shown]).rstrip(), flush=True)

    def cell(result: runner.Result) -> str:
        status = result.status if result.passed else result.status.upper()
        return status if result.error is None else f"{status} {result.error:.1%}"

    if not args.json:
        unbuilt = [] if info["images"] else [("images", "not built")]
        table([("platform", info["platform"]), *build_rows(info), *unbuilt])
        print()
        row("", "limit", {device: device for device in devices})
    results = []
    for found in runner.run(cases, devices, args.verbose):
        results += found
        if not args.json:
            row(found[0].check, f"{found[0].limit:.0%}", {r.device: cell(r) for r in found})
    failures = [result for result in results if not result.passed]
    if args.json:
        # A report is for pasting, and the cache's path may hold a user's name.
        del info["cache"], info["templates"]
        print(json.dumps({"passed": not failures, **info, "results": [*map(asdict, results)]}))
    else:
        print()
        for result in failures:
            print(f"{result.check} on {result.device}: {result.reason or 'the results differ'}")
        print(f"{len(results) - len(failures)} of {len(results)} checks passed.")
    return 1 if failures else 0


def _configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_check)
    parser.add_argument(
        "--device", action="append", metavar="NAME", help="check only this one; repeat it for more"
    )
    parser.add_argument(
        "--only", action="append", metavar="TEXT", help="run the checks with this in their names"
    )
    parser.add_argument("--json", action="store_true", help="print only JSON")


COMMANDS = [("check", "test that each device computes the right results", _configure)]
