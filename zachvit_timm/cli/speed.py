"""Measure parameters, latency, throughput and memory of models on this machine."""

import json
from argparse import ArgumentParser
from typing import Any

_COLUMNS = {
    "parameters": ("parameters", ",d"),
    "latency_ms": ("latency, ms", ".2f"),
    "inference_per_second": ("inference, images/s", ",.0f"),
    "training_per_second": ("training, images/s", ",.0f"),
    "memory_mb": ("training memory, MB", ",.0f"),
    "warm_up_seconds": ("warm-up, s", ".1f"),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="*", help="timm names or run folders (default: the whole zoo)")
    parser.add_argument("--batch-size", type=int, metavar="N", help="for throughput and memory (default: 16)")
    parser.add_argument("--image-size", type=int, metavar="PIXELS", help="(default: the model's)")
    parser.add_argument("--seconds", type=float, help="to spend on each figure (default: 1)")
    parser.add_argument("--json", action="store_true", dest="as_json", help="print JSON")


def run(as_json: bool, **options: Any) -> None:
    from ..bench import speed

    rows = speed(**options)
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    print("| model |", " | ".join(title for title, _ in _COLUMNS.values()), "|")
    print("|---|" + "--:|" * len(_COLUMNS))
    for row in rows:
        print(
            f"| {row['model']} |",
            " | ".join(format(row[key], form) for key, (_, form) in _COLUMNS.items()),
            "|",
        )
    machine = rows[0]["hardware"]
    print(f"\nfloat32 on {machine['gpu'] or machine['cpu']}, {machine['threads']} threads. Latency is at batch 1.")
