"""Strategies behind OpenAI's Chat Completions and Responses APIs."""

from forethought.server.access import KEY_VARIABLE
from forethought.server.listening import Server, bind
from forethought.server.offers import Limits, Offers, offered
from forethought.server.service import Service

__all__ = ["KEY_VARIABLE", "Limits", "Offers", "Server", "Service", "bind", "offered"]
