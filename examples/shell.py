"""A chat shell on the official `openai` package that gets /goal from `untilmet review`.

    pip install openai
    python examples/shell.py http://127.0.0.1:8080/v1 MODEL

Its one tool keeps a counter. Try: /goal Count up until the counter is at 2.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

from openai import OpenAI

BASE_URL, MODEL = sys.argv[1:3]
TOOLS = [{"type": "function", "function": {"name": "count_up", "parameters": {"type": "object"}}}]
MAX_STEPS = 100
CONTINUE = 10

client = OpenAI(base_url=BASE_URL, api_key=os.environ.get("UNTILMET_API_KEY", "none"))
request: dict[str, Any] = {"model": MODEL, "tools": TOOLS, "messages": []}
messages: list[dict[str, Any]] = request["messages"]
counter = 0


def run_turn() -> None:
    global counter
    for _ in range(MAX_STEPS):
        reply = client.chat.completions.create(**request).choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            print(reply.content)
            return
        for call in reply.tool_calls:
            counter += 1
            messages.append({"role": "tool", "tool_call_id": call.id, "content": f"The counter is at {counter}."})
    sys.exit("The model does not end its turn.")


def pursue(objective: str, state: str) -> None:
    command = [os.environ.get("UNTILMET", "untilmet"), "review", "--base-url", BASE_URL, "--goal", objective]
    command += ["--state", state, "--editing-tool", "count_up"]
    while True:
        run_turn()
        process = subprocess.run(command, input=json.dumps(request), stdout=subprocess.PIPE, text=True, check=False)
        review = json.loads(process.stdout or "{}")
        if "messages" not in review:
            return
        print(f"{review['verdict']}: {review['reason']}")
        messages[:] = (review["history"] or messages[:-1]) + review["messages"]
        if process.returncode != CONTINUE:
            return
        time.sleep(review["seconds"] or 0)


for line in sys.stdin:
    text = line.removeprefix("/goal ").strip()
    messages.append({"role": "user", "content": text})
    if line.startswith("/goal "):
        with tempfile.TemporaryDirectory() as folder:
            pursue(text, f"{folder}/state.json")
    else:
        run_turn()
