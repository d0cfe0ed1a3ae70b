"""Strategies behind OpenAI's Chat Completions and Responses APIs."""

from forethought.server.listening import Server, bind
from forethought.server.offers import Limits, Offers, offered
from forethought.server.service import Service

__all__ = ["Limits", "Offers", "Server", "Service", "bind", "offered"]
