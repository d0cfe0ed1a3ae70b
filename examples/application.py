"""An ordinary OpenAI client gets voted JSON, and learns which field to doubt: `python application.py [MODEL]`.

The server is started here so that the example stands alone. `forethought serve` starts the same one.
"""

import sys

from openai import OpenAI
from pydantic import BaseModel

import forethought


class Booking(BaseModel):
    name: str
    people: int


with forethought.serve(sys.argv[1] if len(sys.argv) > 1 else None, port=0, max_branches=5) as server:
    reply = OpenAI(base_url=server.url, api_key="unused").chat.completions.parse(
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
