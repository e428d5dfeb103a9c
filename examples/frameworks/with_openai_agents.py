"""Let an agent of the OpenAI Agents SDK play one role of a run: python with_openai_agents.py RUN AGENT MODEL"""

import asyncio
import sys

from agents import Agent, Runner, function_tool

import counterpoint


async def play(run, name, model):
    async with run.async_agent(name) as seat:
        agent = Agent(name=name, instructions=seat.prompt, model=model, tools=[*map(function_tool, seat.tools())])
        await Runner.run(agent, "Begin.", max_turns=200)


if __name__ == "__main__":
    with counterpoint.open_run(sys.argv[1]) as run:
        asyncio.run(play(run, *sys.argv[2:]))
