"""OpenAI's two APIs, Chat Completions and Responses: reading a request, and writing its reply."""

from forethought.wire.chat import Chat, Foreign, Invalid, read_chat
from forethought.wire.chat_writer import ChatWriter
from forethought.wire.responses import read_responses
from forethought.wire.responses_writer import ResponsesWriter
from forethought.wire.sorting import has_answer
from forethought.wire.writer import Outcome, Writer, Written, written

__all__ = [
    "Chat",
    "Foreign",
    "Invalid",
    "Outcome",
    "Writer",
    "Written",
    "has_answer",
    "read_chat",
    "read_responses",
    "writer_for",
    "written",
]


def writer_for(chat: Chat, reply_id: str, model: str) -> Writer:
    return (ChatWriter if chat.echo is None else ResponsesWriter)(chat, reply_id, model)
