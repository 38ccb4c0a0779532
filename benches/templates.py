"""Checks llama.cpp's corpus of chat templates: calls, reasoning and messages.

Each template is run with its markup as tokens, and as text that is split at every byte. A call that
it writes must be read back and be allowed by the grammar, its reasoning must come apart from the
answer, and each message of ten awkward conversations must reach the prompt.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import peer_source

ROOT = Path(__file__).parent.parent
CHECKS = ["calls", "reasoning", "messages"]


def check(folder: Path) -> list[dict[str, Any]]:
    """A row for each template. Only Rust can feed the parser and the grammar byte by byte."""
    cargo = ["cargo", "run", "--quiet", "--release", "-p", "inferna-chat", "--example", "templates"]
    command = [sys.executable, str(ROOT / "tools/inferna_build.py"), *cargo, "--", str(folder)]
    lines = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    return [json.loads(line) for line in lines.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.templates", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of .jinja files; llama.cpp's if none")
    parser.add_argument("-v", "--verbose", action="store_true", help="also show each one's formats")
    args = parser.parse_args()
    rows = check((args.folder or peer_source.source() / "models/templates").resolve())
    chats = [row for row in rows if "refused" not in row]
    for row in rows:
        if "refused" in row:
            print(f"{row['name']}: takes no plain conversation: {row['refused']}")
            continue
        if args.verbose or not row["call_format"]:
            thought = "...".join(row["reasoning_format"] or ["none"])
            print(f"{row['name']}: calls {row['call_format'] or 'generic'!r}, reasoning {thought}")
        for name in filter(row.get, CHECKS):
            print(f"{row['name']}: FAILED {name}: {row[name]}")

    def passed(name: str, among: list[dict[str, Any]]) -> str:
        return f"{sum(not row[name] for row in among)} of {len(among)}"

    own = [row for row in chats if row["call_format"]]
    reasoners = [row for row in chats if row["reasoning_format"]]
    print(f"\n{len(chats)} of {len(rows)} templates take a plain conversation")
    print(f"{passed('calls', own)} with a call format of their own round-trip their calls")
    print(f"{passed('reasoning', reasoners)} that reason have it read apart")
    print(f"{passed('messages', chats)} keep every message")
    sys.exit(any(row[name] for row in chats for name in CHECKS))


if __name__ == "__main__":
    main()
