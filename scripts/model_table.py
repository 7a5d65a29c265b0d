#!/usr/bin/env python3
"""Regenerate src/provider/models.tsv from the catalogue of models in LiteLLM's package, which is not installed."""

from __future__ import annotations

import argparse
import json
import re
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import installing

TABLE = Path(__file__).resolve().parent.parent / "src" / "provider" / "models.tsv"
CATALOGUE = "litellm/model_prices_and_context_window_backup.json"
# The catalogue's names for them are those of the presets.
PROVIDERS = {"anthropic", "deepseek", "gemini", "groq", "mistral", "moonshot", "openai", "xai", "zai"}
EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]
RATES = {
    "input": "input_cost_per_token",
    "cached": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "output": "output_cost_per_token",
}
HOUR_RATES = {**RATES, "cache_write": "cache_creation_input_token_cost_above_1hr"}

Entry = dict[str, Any]


def price(entry: Entry, rates: dict[str, str], tier: str) -> dict[str, float]:
    """Return dollars per million tokens. The catalogue has 0 for a rate that does not apply."""
    given = {name: entry.get(key + tier) or entry.get(key) for name, key in rates.items()}
    return {name: round(rate * 1e6, 6) for name, rate in given.items() if rate}


def tiers(entry: Entry, rates: dict[str, str]) -> list[tuple[int, dict[str, float]]]:
    """Return each price with the number of input tokens above which it applies."""
    dearer = filter(None, (re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key) for key in entry))
    starts = sorted([(0, ""), *((int(match[2]) * 1000, match[1]) for match in dearer)])
    return [(start, price(entry, rates, tier)) for start, tier in starts]


def efforts(entry: Entry) -> list[str]:
    """Return the levels that the catalogue does not rule out."""
    if not entry.get("supports_reasoning"):
        return []
    if "reasoning_effort_levels" in entry:
        return [level for level in EFFORTS if level in entry["reasoning_effort_levels"]]
    unstated = dict.fromkeys(EFFORTS, True)
    if entry["litellm_provider"] == "anthropic":
        unstated.update(none=not entry.get("thinking_always_on"), minimal=False, xhigh=False, max=False)
    return [level for level in EFFORTS if entry.get(f"supports_{level}_reasoning_effort", unstated[level])]


def facts(entry: Entry) -> Entry:
    row: Entry = {"window": int(entry["max_input_tokens"]), "prices": tiers(entry, RATES)}
    if entry.get("max_output_tokens"):
        row["output_limit"] = int(entry["max_output_tokens"])
    if HOUR_RATES["cache_write"] in entry:
        row["hour_prices"] = tiers(entry, HOUR_RATES)
    if efforts(entry) != EFFORTS:
        row["efforts"] = efforts(entry)
    if entry["litellm_provider"] == "anthropic" and not entry.get("supports_adaptive_thinking"):
        row["thinks_by_budget"] = True
    return row


def can_work(entry: Entry) -> bool:
    needed = ["supports_function_calling", "max_input_tokens", RATES["input"], RATES["output"]]
    is_offered = entry.get("litellm_provider") in PROVIDERS and entry.get("mode") in ("chat", "responses")
    return is_offered and all(entry.get(key) for key in needed)


def table(wheel: Path) -> str:
    with zipfile.ZipFile(wheel) as package:
        catalogue: dict[str, Entry] = json.loads(package.read(CATALOGUE))
        licence = package.read(next(name for name in package.namelist() if name.endswith("/licenses/LICENSE"))).decode()
    rows = {
        (name.removeprefix(f"{entry['litellm_provider']}/"), entry["litellm_provider"]): facts(entry)
        for name, entry in catalogue.items()
        if can_work(entry)
    }
    credit = (
        f"Made by scripts/model_table.py from the catalogue of LiteLLM {wheel.name.split('-')[1]}"
        f" (https://github.com/BerriAI/litellm), under this licence:\n\n{licence[licence.index('MIT License') :]}"
    )
    lines = [f"# {line}".rstrip() for line in credit.splitlines()]
    lines += ["\t".join([*key, json.dumps(rows[key], separators=(",", ":"))]) for key in sorted(rows)]
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", nargs="?", help="of LiteLLM (default: the latest)")
    version = parser.parse_args().version
    with tempfile.TemporaryDirectory() as scratch:
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:", "-d", scratch]
        installing.run([*pip, f"litellm=={version}" if version else "litellm"], "pip could not download litellm.")
        TABLE.write_text(table(next(Path(scratch).glob("*.whl"))))
    return 0


if __name__ == "__main__":
    installing.run_main(main)
