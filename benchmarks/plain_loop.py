"""The yardstick: the plainest agent that the SDK allows, with one tool and no safeguards."""

import sys
from pathlib import Path

from google import genai
from google.genai import types

path = types.Schema(type=types.Type.STRING)
parameters = types.Schema(type=types.Type.OBJECT, properties={"path": path})
tool = types.Tool(
    function_declarations=[types.FunctionDeclaration(name="read", parameters=parameters)]
)
settings = types.GenerateContentConfig(system_instruction="You are a coding agent.", tools=[tool])

client = genai.Client()
messages = [types.Content(role="user", parts=[types.Part(text=sys.argv[1])])]
for _ in range(20):
    response = client.models.generate_content(
        model="gemini-2.5-flash", contents=list(messages), config=settings
    )
    if not response.function_calls:
        print(response.text)
        break
    assert response.candidates and response.candidates[0].content
    results = [
        types.Part.from_function_response(
            id=call.id,
            name="read",
            response={"result": Path((call.args or {})["path"]).read_text()},
        )
        for call in response.function_calls
    ]
    messages += [response.candidates[0].content, types.Content(role="user", parts=results)]
