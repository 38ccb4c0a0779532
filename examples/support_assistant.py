"""A shop's assistant: orders in SQLite, policies from an MCP server, and refunds that wait for you.

Type a message such as "Refund order 2." The conversation is kept in the database, so you may quit
while a refund waits, and decide after the next start.
"""

import json
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from inferna import LLM, agents
from inferna.agents import PAUSE, AgentEvent, AgentResult, ToolContext, tool

SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer, item, refunded DEFAULT 0);
CREATE TABLE IF NOT EXISTS chats (customer PRIMARY KEY, history, pending);
INSERT OR IGNORE INTO orders (id, customer, item) VALUES (1, 'bo', 'lamp'), (2, 'ann', 'kettle');
"""


@dataclass
class Visit:
    db: sqlite3.Connection
    customer: str


@tool(read_only=True)
def my_orders(visit: ToolContext[Visit]) -> list[dict[str, object]]:
    """Lists the customer's orders."""
    query = "SELECT id, item FROM orders WHERE customer = ? AND NOT refunded"
    rows = visit.value.db.execute(query, [visit.value.customer])
    return [{"order": order, "item": item} for order, item in rows]


@tool
def refund(visit: ToolContext[Visit], order: int) -> str:
    """Refunds an order."""
    query = "UPDATE orders SET refunded = 1 WHERE id = ? AND customer = ? AND NOT refunded"
    with visit.value.db as db:
        if not db.execute(query, [order, visit.value.customer]).rowcount:
            raise LookupError("the customer has no such order, or it is already refunded")
    return f"Order {order} is refunded."


def serve_policies() -> None:
    from mcp.server import MCPServer

    server = MCPServer("policies", log_level="ERROR")

    @server.tool()
    def opening_hours() -> str:
        """The hours when the shop is open."""
        return "From 9 to 17, Monday to Friday."

    server.run()


def show(events: Iterator[AgentEvent], visit: Visit) -> None:
    for event in events:
        if isinstance(event, agents.AnswerDelta):
            print(event.text, end="", flush=True)
        elif isinstance(event, agents.Answered | agents.Stopped):
            finish(event.result, visit)


def finish(result: AgentResult, visit: Visit) -> None:
    print("" if result.success else f"[{result.error}]")
    pending = {call.id: f"{call.name} {call.arguments}" for call in result.pending}
    row = [visit.customer, json.dumps(result.history), json.dumps(pending)]
    with visit.db as db:
        db.execute("REPLACE INTO chats VALUES (?, ?, ?)", row)


def main() -> None:
    visit = Visit(sqlite3.connect("shop.db"), "ann")
    visit.db.executescript(SCHEMA)
    with agents.MCPTools([sys.executable, __file__, "--policies"]) as policies:
        agent = agents.ConstrainedAgent(
            LLM("ibm-granite/granite-4.0-350m"),
            [my_orders, refund, *policies],
            approve=lambda call: PAUSE if call.name == "refund" else True,
        )
        while True:
            query = "SELECT history, pending FROM chats WHERE customer = ?"
            saved = visit.db.execute(query, [visit.customer]).fetchone() or ("[]", "{}")
            history, pending = map(json.loads, saved)
            if pending:
                said = {key: input(f"Allow {call}? [y/n] ") == "y" for key, call in pending.items()}
                show(agent.resume_stream(history, said, context=visit), visit)
            elif message := input("> ").strip():
                show(agent.stream(message, history, context=visit), visit)


if __name__ == "__main__":
    with suppress(EOFError, KeyboardInterrupt):
        serve_policies() if "--policies" in sys.argv else main()
