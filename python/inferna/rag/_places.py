"""Where in its file a chunk is."""

from ._documents import Metadata

# From the outermost. A recording's passage has `start`, and an `end` as well.
PLACES = ("message", "attachment", "chapter", "slide", "sheet", "page", "row", "start")


def place(metadata: Metadata, key: str) -> str:
    """Tells one page, row or the like from the others of its file."""
    within = ("message", "attachment", "sheet") if key == "row" else ("message", "attachment")
    return repr([metadata.get(each) for each in (*within, key)])


def cited(metadata: Metadata) -> list[str]:
    """Such as `sheet Costs` and `row 4`."""
    # A caller's own `message` is likely a text, and not meant for the model.
    keys = PLACES[:-1] if isinstance(metadata.get("message"), int) else PLACES[1:-1]
    parts = [f"{key} {metadata[key]}" for key in keys if key in metadata]
    if isinstance(start := metadata.get("start"), float) and "end" in metadata and start >= 0:
        minutes, seconds = divmod(int(start), 60)
        hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
        parts.append(f"at {hours}:{seconds:02}")
    if (heading := metadata.get("heading")) is not None and heading != metadata.get("chapter"):
        parts.append(str(heading))
    return parts
