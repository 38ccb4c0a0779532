"""Runs in the peer's own environment: labels each JSON line of texts and labels on stdin."""

import json
import sys
from importlib import import_module

if __name__ == "__main__":
    pipeline = import_module("transformers").pipeline("zero-shot-classification", sys.argv[1])
    for line in sys.stdin:
        texts, labels = json.loads(line)
        found = pipeline(texts, labels, batch_size=len(labels))
        print(json.dumps([row["labels"][0] for row in found]), flush=True)
