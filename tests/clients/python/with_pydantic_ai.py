import os
import sys

from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

provider = OpenAIProvider(base_url=os.environ["TURNGATE_URL"], api_key=os.environ["TURNGATE_KEY"])
Model = OpenAIChatModel if os.environ["SURFACE"] == "chat" else OpenAIResponsesModel
model = Model(os.environ["MODEL"], provider=provider)
agent = Agent(model, model_settings={"openai_reasoning_effort": "low"})
outputs = {"text": sys.stdout, "thinking": sys.stderr}


@agent.tool_plain
def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


async def show(context, events):
    async for event in events:
        if isinstance(event, PartStartEvent) and event.part.part_kind in outputs:
            outputs[event.part.part_kind].write(event.part.content)
        elif isinstance(event, PartDeltaEvent) and event.delta.part_delta_kind in outputs:
            outputs[event.delta.part_delta_kind].write(event.delta.content_delta or "")


history = []
for question in ("What is the weather in Paris?", "Do I need a coat?"):
    history = agent.run_sync(question, message_history=history, event_stream_handler=show).all_messages()
    print()
