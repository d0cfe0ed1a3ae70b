"""An ordinary OpenAI client that gets voted JSON, and learns which field to doubt.

Start `forethought serve`, and then run `python application.py [BASE_URL]`.
"""

import sys

from openai import OpenAI
from pydantic import BaseModel


class Booking(BaseModel):
    name: str
    people: int


client = OpenAI(base_url=sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000/v1", api_key="unused")
reply = client.chat.completions.parse(
    model="gpt-4.1-mini",  # any name will do: the request goes to the server's model
    messages=[
        {"role": "system", "content": "Give the booking's name and its number of people, as JSON."},
        {"role": "user", "content": "A table for me and my two sons, under Okafor."},
    ],
    response_format=Booking,
)

print(reply.choices[0].message.parsed)
for field, share in reply.forethought["field_agreement"].items():
    print(f"{field}: {share:.0%} of the branches agree" + ("" if share >= 0.8 else ", so ask the guest"))
print("The branches are at", reply.forethought["trace_url"])
