"""DSPy and Instructor, each pointed at a running `forethought serve`. Give them an environment of their own:

    pip install dspy instructor
    python examples/clients/dspy_and_instructor.py http://127.0.0.1:8000/v1

The model must be able to follow DSPy's format and to call a tool.
"""

import os
import sys

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or DSPy's client downloads a list of prices

import dspy
import instructor
from openai import OpenAI
from pydantic import BaseModel

TEXT = "Send it to Boston, 02134."


class Address(BaseModel):
    city: str
    zip: str


def main(url: str) -> None:
    key = os.environ.get("FORETHOUGHT_API_KEY", "unused")
    for mode in (instructor.Mode.TOOLS, instructor.Mode.JSON):
        client = instructor.from_openai(OpenAI(base_url=url, api_key=key), mode=mode)
        address, reply = client.chat.completions.create_with_completion(
            model="gpt-4o", messages=[{"role": "user", "content": TEXT}], response_model=Address
        )
        print(f"Instructor, {mode.name}: {address!r}, agreement {reply.forethought['confidence']}")

    model = dspy.LM("openai/gpt-4o", api_base=url, api_key=key, cache=False)
    for adapter in (dspy.ChatAdapter(), dspy.JSONAdapter()):
        with dspy.context(lm=model, adapter=adapter):
            found = dspy.Predict("text -> city, zip")(text=TEXT)
        print(f"DSPy, {type(adapter).__name__}: {found.city}, {found.zip}")


if __name__ == "__main__":
    main(sys.argv[1])
