"""Holds a conversation with tools through each official client, with each model named on the command line."""

import json
import sys
from typing import Any

import anthropic
import openai

SYSTEM = "Be brief."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"Oslo": "cold", "Lima": "warm"}

# The last reply's text, and its input and output tokens.
Outcome = tuple[str, int, int]


def chat(client: Any, model: str, streamed: bool) -> Outcome:
    messages: list[Any] = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Weather?"}]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    arguments = {"model": model, "messages": messages, "tools": tools}
    while True:
        if streamed:
            with client.chat.completions.stream(
                **arguments, stream_options={"include_usage": True}
            ) as stream:
                reply = stream.get_final_completion()
        else:
            reply = client.chat.completions.create(**arguments)
        message = reply.choices[0].message
        if reply.choices[0].finish_reason != "tool_calls":
            return message.content, reply.usage.prompt_tokens, reply.usage.completion_tokens
        messages.append(message)
        for call in message.tool_calls:
            result = WEATHER[json.loads(call.function.arguments)["city"]]
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses(client: Any, model: str, streamed: bool) -> Outcome:
    items: list[Any] = [{"role": "user", "content": "Weather?"}]
    tools = [{"type": "function", "name": "weather", "parameters": SCHEMA}]
    arguments = {"model": model, "instructions": SYSTEM, "input": items, "tools": tools}
    arguments |= {"store": False, "include": ["reasoning.encrypted_content"]}
    while True:
        if streamed:
            with client.responses.stream(**arguments) as stream:
                text = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
                reply = stream.get_final_response()
            assert text == reply.output_text, text
        else:
            reply = client.responses.create(**arguments)
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            return reply.output_text, reply.usage.input_tokens, reply.usage.output_tokens
        items.extend(reply.output)
        for call in calls:
            result = WEATHER[json.loads(call.arguments)["city"]]
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})


def messages(client: Any, model: str, streamed: bool) -> Outcome:
    turns: list[Any] = [{"role": "user", "content": "Weather?"}]
    tools = [{"name": "weather", "input_schema": SCHEMA}]
    arguments = {"model": model, "system": SYSTEM, "messages": turns, "tools": tools, "max_tokens": 200}
    while True:
        if streamed:
            with client.messages.stream(**arguments) as stream:
                reply = stream.get_final_message()
        else:
            reply = client.messages.create(**arguments)
        if reply.stop_reason != "tool_use":
            return reply.content[-1].text, reply.usage.input_tokens, reply.usage.output_tokens
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": WEATHER[block.input["city"]]}
            for block in reply.content
            if block.type == "tool_use"
        ]
        turns.extend([{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}])


def refusal(create: Any) -> Any:
    try:
        create(model="any", max_tokens=20, messages=[{"role": "user", "content": "overflow"}])
    except (openai.BadRequestError, anthropic.BadRequestError) as error:
        return error
    raise AssertionError("the request was not refused")


def main(models: list[str]) -> None:
    gpt, claude = openai.OpenAI(), anthropic.Anthropic()
    for model in models:
        for converse, client in [(chat, gpt), (responses, gpt), (messages, claude)]:
            for streamed in (False, True):
                outcome = converse(client, model, streamed)
                assert outcome == (f"scripted-{model}: cold, warm ✓", 13, 5), (converse, streamed, outcome)

    assert sorted(model.id for model in gpt.models.list()) == sorted(["scripted-main", *models])
    assert next(iter(claude.models.list())).id == "scripted-main"
    counted = claude.messages.count_tokens(model="any", messages=[{"role": "user", "content": "a" * 40}])
    assert counted.input_tokens == 10
    assert refusal(gpt.chat.completions.create).code == "context_length_exceeded"
    assert "prompt is too long" in refusal(claude.messages.create).message


if __name__ == "__main__":
    main(sys.argv[1:])
