"""An MCP server written without the SDK, so that it can send what the SDK never would.

A tool's name says what it does. Each call is first written to a journal.
"""

import http.server
import json
import os
import secrets
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "mock", "version": "0"},
}


def entry(name, schema=None, **hints):
    return {"name": name, "inputSchema": schema or {"type": "object"}, "annotations": hints}


class DiedError(Exception):
    pass


class Mock:
    def __init__(self, folder):
        self.folder = Path(folder)
        (self.folder / "journal").touch()

    def offer(self, *tools):
        (self.folder / "tools.json").write_text(json.dumps(tools))
        return [sys.executable, "-IS", __file__, str(self.folder)]

    def note(self, line):
        with (self.folder / "journal").open("a", encoding="utf-8") as journal:
            journal.write(line + "\n")

    def count(self, line):
        return (self.folder / "journal").read_text("utf-8").splitlines().count(line)

    def answer(self, request):
        params = request.get("params", {})
        match request["method"]:
            case "initialize":
                self.note("opened")
                reply = {"result": HELLO}
            case "tools/list":
                tools = json.loads((self.folder / "tools.json").read_text())
                at = int(params.get("cursor", 0))
                more = {"nextCursor": str(at + 20)} if tools[at + 20 :] else {}
                reply = {"result": {"tools": tools[at : at + 20], **more}}
            case "tools/call":
                reply = self.call(params["name"], params["arguments"])
            case _:
                reply = {"error": {"code": -32601, "message": "no such method"}}
        return reply and json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})

    def call(self, name, arguments):
        self.note(name)
        if name == "die" or (name == "die_once" and self.count(name) == 1):
            raise DiedError
        if name == "hang":
            return None
        if name == "refuse":
            return {"error": {"code": -32603, "message": f"bad key {os.environ['KEY']}"}}
        about = {"pid": os.getpid(), "cwd": str(Path.cwd()), "argv": sys.argv[2:], **os.environ}
        text = json.dumps(about) if name == "about" else f"ran {name}"
        echoed = arguments if name == "echo" else None
        return {"result": echoed or {"content": [{"type": "text", "text": text}]}}

    @contextmanager
    def over_http(self, *tools):
        """Yields a server with `url`, its `sessions`, and the `refusal` of any other session."""
        self.offer(*tools)
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            server.mock, server.sessions, server.refusal = self, set(), (404, "")
            server.url = f"http://127.0.0.1:{server.server_port}/mcp"
            server.key, server.stops_midway = None, False
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            try:
                yield server
            finally:
                server.shutdown()


class Handler(http.server.BaseHTTPRequestHandler):
    def send(self, status, body="", session="", kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body.encode())))
        self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        server, session = self.server, self.headers["Mcp-Session-Id"]
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != server.key:
            return self.send(401)
        if request["method"] == "initialize":
            server.sessions.add(session := secrets.token_hex())
        if session not in server.sessions:
            return self.send(*server.refusal, kind="text/plain")
        if "id" not in request:
            return self.send(202)
        try:
            event = f"data: {server.mock.answer(request)}\n\n"
        except DiedError:
            if not server.stops_midway:
                return None
            server.shutdown()
            server.socket.close()
            event = "id: 1\nretry: 1\ndata:\n\n"
        return self.send(200, event, session, "text/event-stream")

    def do_GET(self):
        self.send(405)

    def do_DELETE(self):
        self.send(200 if self.headers["Mcp-Session-Id"] in self.server.sessions else 404)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    mock = Mock(sys.argv[1])
    for request in map(json.loads, sys.stdin.buffer):
        try:
            if "id" in request and (reply := mock.answer(request)):
                print(reply, flush=True)
        except DiedError:
            sys.exit(1)
    mock.note("closed")
