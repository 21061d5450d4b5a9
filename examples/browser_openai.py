"""Drive the browser from the plain `openai` client, with no Agent.

    python browser_openai.py URL QUESTION

The client reads OPENAI_API_KEY, and OPENAI_BASE_URL for another server. OPENAI_MODEL names the model.
"""

import json
import os
import sys
from urllib.parse import urlsplit

from openai import OpenAI

from toolhand.toolbox import Browser

if len(sys.argv) != 3 or "://" not in sys.argv[1] or "OPENAI_MODEL" not in os.environ:
    sys.exit(__doc__)
url, question = sys.argv[1:]
client = OpenAI()
messages = [{"role": "user", "content": f"Open {url} and answer: {question}"}]

# The site that you name may be a private one; no other may.
with Browser(allow_private=[urlsplit(url).netloc]) as browser:
    # A Chat Completions tool result cannot hold a picture.
    tools = [tool for tool in browser.json_schema() if tool["function"]["name"] != "take_screenshot"]
    for _ in range(20):
        reply = client.chat.completions.create(model=os.environ["OPENAI_MODEL"], messages=messages, tools=tools)
        message = reply.choices[0].message
        if not message.tool_calls:
            print(message.content)
            break
        messages.append(message)
        for call in message.tool_calls:
            try:
                action = browser.find_action(call.function.name)
                result = browser.use(action, **json.loads(call.function.arguments or "{}"))
            except Exception as error:  # the model can often put it right
                result = f"Error: {error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)[:50_000]})
    else:
        sys.exit("The model gave no answer in 20 turns.")
