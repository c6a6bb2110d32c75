import asyncio
import os
import sys

from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    function_tool,
)
from openai import AsyncOpenAI

client = AsyncOpenAI(base_url=os.environ["TURNGATE_URL"], api_key=os.environ["TURNGATE_KEY"])
Model = OpenAIChatCompletionsModel if os.environ["SURFACE"] == "chat" else OpenAIResponsesModel


@function_tool
def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


async def main():
    model, settings = Model(os.environ["MODEL"], client), ModelSettings(reasoning={"effort": "low"})
    agent = Agent("Forecaster", model=model, model_settings=settings, tools=[get_weather])
    history = []
    for question in ("What is the weather in Paris?", "Do I need a coat?"):
        run = Runner.run_streamed(agent, [*history, {"role": "user", "content": question}])
        async for event in run.stream_events():
            kind = event.data.type if event.type == "raw_response_event" else None
            if kind == "response.reasoning_summary_text.delta":
                print(event.data.delta, end="", file=sys.stderr)
            elif kind == "response.output_text.delta":
                print(event.data.delta, end="")
        history = run.to_input_list()
        print()


asyncio.run(main())
