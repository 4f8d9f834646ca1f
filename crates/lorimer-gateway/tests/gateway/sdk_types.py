"""Checks request bodies against the SDKs' types. An unknown field is a fault, as it is to the providers."""

import base64
import collections.abc
import json
import sys
import types
import typing

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google.genai import types as google
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import NotRequired, Required, get_args, get_origin, get_type_hints, is_typeddict


def faults(value, kind, path="body"):
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, typing.Annotated):
        return faults(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        # Those of the member that got furthest say the most.
        found = [faults(value, member, path) for member in arguments]
        return min(found, key=lambda them: (bool(them), -max(map(len, them), default=0)))
    if origin is typing.Literal:
        return [] if value in arguments else [f"{path} is {value!r}"]
    if is_typeddict(kind):
        if not isinstance(value, dict):
            return [f"{path} is no object"]
        hints = get_type_hints(kind, include_extras=True)
        required = [name for name, hint in hints.items() if get_origin(hint) is Required]
        found = [f"{path} lacks {name}" for name in required if name not in value]
        for name, field in value.items():
            known = name in hints
            found += faults(field, hints[name], f"{path}.{name}") if known else [f"{path}.{name} is unknown"]
        return found
    if origin in (dict, collections.abc.Mapping):
        return [] if isinstance(value, dict) else [f"{path} is no object"]
    if origin is not None:
        if not isinstance(value, list):
            return [f"{path} is no list"]
        return [
            it for place, item in enumerate(value) for it in faults(item, arguments[0], f"{path}[{place}]")
        ]
    if kind is typing.Any or isinstance(value, (int, float) if kind is float else kind):
        return []
    return [f"{path} is no {kind.__name__}"]


def gemini_faults(body):
    for part in (part for turn in body["contents"] for part in turn["parts"]):
        # The scripted provider's signatures are plain text, and Google's are base64.
        if "thoughtSignature" in part:
            part["thoughtSignature"] = base64.b64encode(part["thoughtSignature"].encode()).decode()
    models = {
        "contents": google.Content,
        "systemInstruction": google.Content,
        "tools": google.Tool,
        "toolConfig": google.ToolConfig,
        "generationConfig": google.GenerationConfig,
    }
    try:
        for field, value in body.items():
            for item in value if isinstance(value, list) else [value]:
                models[field].model_validate_json(json.dumps(item))
    except (KeyError, ValueError) as error:
        return [str(error)]
    return []


def faults_of(protocol, body):
    if protocol == "Gemini":
        return gemini_faults(body)
    kinds = {
        "Chat": CompletionCreateParamsStreaming,
        "Responses": ResponseCreateParamsStreaming,
        "Messages": MessageCreateParamsStreaming,
    }
    return faults(body, kinds[protocol])


with open(sys.argv[1]) as file:
    requests = json.load(file)
for request in requests:
    found = faults_of(**request)
    assert not found, f"{found} in {json.dumps(request)}"
    # The check must be able to fail, deep in a body too.
    turns = next(
        request["body"][name] for name in ("messages", "input", "contents") if name in request["body"]
    )
    turns[-1]["invented"] = 1
    assert faults_of(**request), request
print(len(requests), "requests fit")
