"""Finding the answer that a reply commits to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Extraction:
    value: str | None
    abstained: str | None = None


def extract(text: str, choices: Sequence[str] = (), *, truncated: bool = False) -> Extraction:
    if truncated:
        return Extraction(None, "truncated")
    text = text.rpartition("</think>")[2].strip()
    if not text:
        return Extraction(None, "empty")
    found = re.findall(r"\\boxed\{((?:[^{}]|\{[^{}]*\})+)\}", text)
    found = found or re.findall(r"(?i)(?:answer is:?|answer:|####)\s*\$?(.+?)\.?$", text, re.M)
    found = found or re.findall(r"-?\d+(?:,\d{3})*(?:\.\d+)?", text)
    if not found:
        return Extraction(None, "no answer found")
    return Extraction(found[-1].strip("() ") if choices else found[-1])
