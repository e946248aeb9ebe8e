"""mini-swe-agent with its default prompts. Each line of input is a task, and each of output an attempt."""

import json
import shlex
import sys
from collections import Counter
from typing import Any

import yaml
from minisweagent import package_dir
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel

CONFIG = yaml.safe_load((package_dir / "config" / "mini.yaml").read_text())
FORMAT_ERRORS = {
    "output token limit": "reply cut off",
    "No tool calls found": "no tool call",
    "Unknown tool": "UNKNOWN_TOOL",
}


class Confined(LocalEnvironment):
    def __init__(self, prefix: list[str], **config: Any) -> None:
        super().__init__(**config)
        self.prefix = [*prefix, "env", *(f"{name}={value}" for name, value in self.config.env.items())]

    def execute(self, action: dict[str, Any], *more: Any, **options: Any) -> dict[str, Any]:
        command = shlex.join([*self.prefix, "bash", "-c", str(action["command"])])
        return super().execute({"command": command}, *more, **options)


def attempt(job: dict[str, Any]) -> dict[str, Any]:
    settings = CONFIG["model"] | {"model_kwargs": CONFIG["model"]["model_kwargs"] | job["request"]}
    model = LitellmModel(model_name=job["model"], cost_tracking="ignore_errors", **settings)
    environment = Confined(job["prefix"], cwd=job["folder"], **CONFIG["environment"])
    agent = DefaultAgent(
        model, environment, **CONFIG["agent"] | {"step_limit": job["steps"], "cost_limit": 0}
    )
    try:
        end = agent.run(job["prompt"])
    except Exception as error:
        end = {"exit_status": type(error).__name__}
    errors, usage, said, lines = Counter[str](), Counter[str](), [], []
    for message in agent.messages[2:]:
        extra = message.get("extra", {})
        if isinstance(response := extra.get("response"), dict):
            usage.update({name: response["usage"][name] for name in ("prompt_tokens", "completion_tokens")})
            reply = response["choices"][0]["message"]
            said += [reply["content"]] if reply["content"] else []
            calls = [call["function"]["arguments"] for call in reply["tool_calls"] or ()]
            lines.append(" ".join(["assistant:", reply["content"] or "", *calls]))
        if extra.get("interrupt_type") == "FormatError":
            kinds = (kind for words, kind in FORMAT_ERRORS.items() if words in message["content"])
            errors[next(kinds, "INVALID_ARGS")] += 1
        if extra.get("returncode"):
            errors["command failed"] += 1
        if message["role"] != "assistant":
            lines.append(f"{message['role']}: {message['content']}")
    return {
        # It has no place for an answer to a question, so any text that it wrote counts.
        "answer": "\n".join([*said, end.get("submission", "")]),
        "ending": end["exit_status"],
        "steps": agent.n_calls,
        "input_tokens": usage["prompt_tokens"],
        "output_tokens": usage["completion_tokens"],
        "errors": errors,
        "transcript": "\n\n".join(lines),
    }


if __name__ == "__main__":
    results, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        print(json.dumps(attempt(json.loads(line))), file=results, flush=True)
