import json
import os
import sys

from openai import OpenAI

client = OpenAI(base_url=os.environ["TURNGATE_URL"], api_key=os.environ["TURNGATE_KEY"])
schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
tools = [{"type": "function", "name": "get_weather", "parameters": schema}]
previous = None

for question in ("What is the weather in Paris?", "Do I need a coat?"):
    items = [{"role": "user", "content": question}]
    while items:
        with client.responses.stream(
            model=os.environ["MODEL"],
            input=items,
            tools=tools,
            reasoning={"effort": "low"},
            previous_response_id=previous,
        ) as stream:
            for event in stream:
                if event.type == "response.reasoning_summary_text.delta":
                    print(event.delta, end="", file=sys.stderr)
                elif event.type == "response.output_text.delta":
                    print(event.delta, end="")
            response = stream.get_final_response()
        previous, items = response.id, []
        for call in response.output:
            if call.type == "function_call":
                output = f"Sunny in {json.loads(call.arguments)['city']}"
                items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
    print()
