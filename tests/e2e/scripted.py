"""The real server over a model that says what a test tells it to (see tests/probes/apps_scripted_probe.cc)."""

import json
from dataclasses import dataclass, field
from pathlib import Path

REFERENCES = Path(__file__).resolve().parents[2] / ".cache/llama.cpp/models"
TURN = "<|im_start|>assistant\n"
AFTER_THOUGHT = "</think>\n\n"
AFTER_RESULTS = "</tool_response><|im_end|>\n" + TURN


def template(name):
    return "--chat-template-file", REFERENCES / "templates" / f"{name}.jinja"


QWEN = template("Qwen3.5-4B")


def thought(text):
    return f"<think>\n{text}\n{AFTER_THOUGHT}"


def xml_call(name, arguments):
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def rule(say, after=TURN, logit=0):
    return {"after": after, "say": say, "logit": logit}


@dataclass
class Scripted:
    """A running server, and the file that its model reads."""

    server: object
    script: Path

    def __getattr__(self, name):
        return getattr(self.server, name)

    def says(self, *rules, pass_ms=1, cut_seed=0):
        """A rule may be just what to say in the assistant's turn. Such rules are ranked, the first the likeliest."""
        ranked = [rule(each, logit=-50 * rank) if isinstance(each, str) else each for rank, each in enumerate(rules)]
        partial = self.script.with_suffix(".partial")
        partial.write_text(json.dumps({"rules": ranked, "pass_ms": pass_ms, "cut_seed": cut_seed}))
        partial.replace(self.script)


@dataclass
class Said:
    """A reply, whichever API carried it. A call is its name and the text of its arguments."""

    reasoning: str = ""
    text: str = ""
    calls: list = field(default_factory=list)
    finish: str = ""
    timings: dict = field(default=None, compare=False)

    @property
    def parsed_calls(self):
        return [(name, json.loads(arguments)) for name, arguments in self.calls]


def named_events(reply):
    """The events of a stream in which each is named for its type."""
    names = [line.removeprefix("event: ") for line in reply.text.split("\n") if line.startswith("event: ")]
    assert names == [event["type"] for event in reply.events]
    return reply.events


class Chat:
    path = "/v1/chat/completions"

    @staticmethod
    def body(question, tools=(), choice=None, limit=None, schema=None):
        named = {"type": "function", "function": {"name": choice}}
        return {
            "messages": [{"role": "user", "content": question}],
            "tools": [{"type": "function", "function": tool} for tool in tools],
            "tool_choice": choice if choice in (None, "none", "required") else named,
            "max_tokens": limit,
            "response_format": schema and {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}},
        }

    @staticmethod
    def whole(reply):
        (choice,) = reply.json["choices"]
        message = choice["message"]
        calls = [(call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls", [])]
        reasoning = message.get("reasoning_content", "")
        return Said(reasoning, message["content"] or "", calls, choice["finish_reason"], reply.json["timings"])

    @staticmethod
    def streamed(reply):
        assert reply.text.endswith("data: [DONE]\n\n")
        said, ids = Said(timings=reply.events[-1]["timings"]), set()
        for (choice,) in (event["choices"] for event in reply.events):
            assert not said.finish
            said.finish = choice["finish_reason"]
            said.reasoning += choice["delta"].get("reasoning_content", "")
            said.text += choice["delta"].get("content") or ""
            for call in choice["delta"].get("tool_calls", []):
                if call["index"] == len(said.calls):  # The AI SDK needs all of this in a call's first delta.
                    assert call["type"] == "function" and call["id"] not in ids
                    ids.add(call["id"])
                    said.calls.append((call["function"]["name"], ""))
                name, arguments = said.calls[call["index"]]
                said.calls[call["index"]] = (name, arguments + call["function"]["arguments"])
        return said


class Responses:
    path = "/v1/responses"

    @staticmethod
    def body(question, tools=(), choice=None, limit=None, schema=None):
        return {
            "input": question,
            "tools": [{"type": "function", **tool} for tool in tools],
            "tool_choice": choice if choice in (None, "none", "required") else {"type": "function", "name": choice},
            "max_output_tokens": limit,
            "text": schema and {"format": {"type": "json_schema", "name": "it", "schema": schema}},
        }

    @staticmethod
    def read(response):
        def text(kind):
            return "".join(item["content"][0]["text"] for item in response["output"] if item["type"] == kind)

        calls = [(item["name"], item["arguments"]) for item in response["output"] if item["type"] == "function_call"]
        finish = {"incomplete": "length", "completed": "tool_calls" if calls else "stop"}[response["status"]]
        return Said(text("reasoning"), text("message"), calls, finish, response["timings"])

    @classmethod
    def whole(cls, reply):
        return cls.read(reply.json)

    @classmethod
    def streamed(cls, reply):
        events = named_events(reply)
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        kinds = [event["type"].removeprefix("response.") for event in events]
        assert kinds[:2] + kinds[-1:] == ["created", "in_progress", "completed"]
        done, item, text = [], None, ""
        for kind, event in zip(kinds, events, strict=True):
            assert event.get("output_index", len(done)) == len(done)
            if kind == "output_item.added":
                item, text = event["item"], ""
            elif kind.endswith(".delta"):
                assert event["item_id"] == item["id"] and ("call" in kind or event["content_index"] == 0)
                text += event["delta"]
            elif kind == "output_item.done":
                whole = event["item"]
                assert whole["id"] == item["id"]
                assert text == (
                    whole["content"][0]["text"] if "content" in whole else whole.get("arguments", whole.get("input"))
                )
                done.append(whole)
        assert done == events[-1]["response"]["output"]
        return cls.read(events[-1]["response"])


class Messages:
    path = "/v1/messages"
    finishes = {"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "tool_use": "tool_calls"}

    @staticmethod
    def body(question, tools=(), choice=None, limit=None, schema=None):
        choices = {None: None, "none": {"type": "none"}, "required": {"type": "any"}}
        return {
            "messages": [{"role": "user", "content": question}],
            "tools": [{"name": tool["name"], "input_schema": tool["parameters"]} for tool in tools],
            "tool_choice": choices.get(choice, {"type": "tool", "name": choice}),
            "max_tokens": limit,
            "output_config": schema and {"format": {"type": "json_schema", "schema": schema}},
        }

    @classmethod
    def whole(cls, reply):
        message = reply.json
        said = Said(finish=cls.finishes[message["stop_reason"]], timings=message["timings"])
        for block in message["content"]:
            said.reasoning += block.get("thinking", "")
            said.text += block.get("text", "")
            if block["type"] == "tool_use":
                said.calls.append((block["name"], json.dumps(block["input"])))
        return said

    @classmethod
    def streamed(cls, reply):
        start, *middle, delta, stop = (event for event in named_events(reply) if event["type"] != "ping")
        assert [event["type"] for event in (start, delta, stop)] == ["message_start", "message_delta", "message_stop"]
        assert start["message"]["usage"]["input_tokens"] == delta["usage"]["input_tokens"] > 0
        said, stopped = Said(finish=cls.finishes[delta["delta"]["stop_reason"]], timings=delta["timings"]), 0
        for event in middle:
            assert event["index"] == stopped
            stopped += event["type"] == "content_block_stop"
            if event.get("content_block", {}).get("type") == "tool_use":
                assert event["content_block"]["input"] == {}
                said.calls.append((event["content_block"]["name"], ""))
            change = event.get("delta", {})
            said.reasoning += change.get("thinking", "")
            said.text += change.get("text", "")
            if "partial_json" in change:
                said.calls[-1] = (said.calls[-1][0], said.calls[-1][1] + change["partial_json"])
        assert not middle or middle[-1]["type"] == "content_block_stop"
        return said


APIS = [Chat, Responses, Messages]


def ask(server, api=Chat, stream=False, question="Go on.", fields=None, **what):
    """`what` goes to the API's `body`, and `fields` are added as they are."""
    reply = server.request(api.path, {**api.body(question, **what), "stream": stream, **(fields or {})})
    assert reply.status == 200, reply.text
    return api.streamed(reply) if stream else api.whole(reply)
