import json
import os
import sys

from openai import OpenAI

client = OpenAI(base_url=os.environ["TURNGATE_URL"], api_key=os.environ["TURNGATE_KEY"])
schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
tools = [{"type": "function", "function": {"name": "get_weather", "parameters": schema}}]
messages = []

for question in ("What is the weather in Paris?", "Do I need a coat?"):
    messages.append({"role": "user", "content": question})
    while messages[-1]["role"] != "assistant":
        with client.chat.completions.stream(
            model=os.environ["MODEL"], messages=messages, tools=tools, reasoning_effort="low"
        ) as stream:
            for event in stream:
                if event.type == "chunk" and event.chunk.choices:
                    delta = event.chunk.choices[0].delta
                    print(getattr(delta, "reasoning_content", ""), end="", file=sys.stderr)
                    print(delta.content or "", end="")
            message = stream.get_final_completion().choices[0].message
        messages.append(message.to_dict())
        for call in message.tool_calls or []:
            city = json.loads(call.function.arguments)["city"]
            messages.append({"role": "tool", "tool_call_id": call.id, "content": f"Sunny in {city}"})
    print()
