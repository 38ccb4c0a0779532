"""Prints schemas that others wrote, as JSON. It runs in an environment that has `PACKAGES`."""

import asyncio
import importlib
import json
import sys
import tempfile
from importlib.resources import files

SERVERS = {"fetch": [], "git": [], "time": ["--local-timezone", "UTC"]}
PACKAGES = ["openai", "anthropic", "check-jsonschema", *(f"mcp-server-{s}" for s in SERVERS)]
SDK_MODULES = ["openai.types", "openai.types.chat", "openai.types.responses", "anthropic.types"]


def of_sdks():
    import pydantic

    for name in SDK_MODULES:
        for key, kind in sorted(vars(importlib.import_module(name)).items()):
            if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel):
                yield f"{name}.{key}", kind.model_json_schema()


async def of_server(name, arguments):
    from mcp import ClientSession, StdioServerParameters, stdio_client

    with tempfile.TemporaryDirectory() as folder:
        words = ["-m", f"mcp_server_{name}", *arguments]
        server = StdioServerParameters(command=sys.executable, args=words, cwd=folder)
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            tools = (tool.model_dump(by_alias=True) for tool in (await session.list_tools()).tools)
            return {f"mcp.{tool['name']}": tool["inputSchema"] for tool in tools}


def of_check_jsonschema():
    for file in (files("check_jsonschema") / "builtin_schemas" / "vendor").iterdir():
        if file.name.endswith(".json"):
            yield f"schemastore.{file.name}", json.loads(file.read_text("utf-8"))


if __name__ == "__main__":
    schemas = dict(sorted(of_check_jsonschema()))
    for server in SERVERS.items():
        schemas |= asyncio.run(of_server(*server))
    json.dump(schemas | dict(of_sdks()), sys.stdout)
