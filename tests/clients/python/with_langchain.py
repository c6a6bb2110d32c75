import os
import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

model = ChatOpenAI(
    base_url=os.environ["TURNGATE_URL"],
    api_key=os.environ["TURNGATE_KEY"],
    model=os.environ["MODEL"],
    use_responses_api=os.environ["SURFACE"] == "responses",
    reasoning_effort="low",
)


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


agent = create_agent(model, [get_weather], checkpointer=InMemorySaver())
thread = {"configurable": {"thread_id": "1"}}

for question in ("What is the weather in Paris?", "Do I need a coat?"):
    for chunk, source in agent.stream({"messages": [question]}, thread, stream_mode="messages"):
        if source["langgraph_node"] == "model":
            for block in chunk.content_blocks:
                print(block.get("reasoning", ""), end="", file=sys.stderr)
            print(chunk.text, end="")
    print()
