"""One conversation with a calculator, in all four call styles: plain, streamed, async, and async streamed."""

import asyncio
import os

from arithmetic import add, multiply

from toolhand import Agent

agent = Agent(os.environ.get("TOOLHAND_MODEL", "local"), tools=[add, multiply])
chat = agent.conversation()

result = chat.run("What is 2123 * 215123?")
print(result.text)
for source in result.sources:
    print("  from", source.name, source.arguments)

for text in chat.stream("Now add 1 to that."):
    print(text, end="", flush=True)
print()


async def main():
    print(await chat.arun("What is 121 * 3?"))

    async for text in chat.astream("Now add 42 to that."):
        print(text, end="", flush=True)
    print()


asyncio.run(main())
