"""Runs in OpenVINO's own environment: answers each line of JSON on stdin, and prints a line."""

import json
import sys
from importlib import import_module


def main(file: str, threads: str) -> None:
    genai = import_module("openvino_genai")
    pipeline = genai.LLMPipeline(file, "CPU", INFERENCE_NUM_THREADS=int(threads))
    for line in sys.stdin:
        prompts, tokens = json.loads(line)
        settings = genai.GenerationConfig(max_new_tokens=tokens, ignore_eos=True)
        written = pipeline.generate(prompts, settings).perf_metrics.get_num_generated_tokens()
        print(written, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
