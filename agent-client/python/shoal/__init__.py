"""Agents and orchestrators for the Shoal message broker. Times are in seconds, and threads may share any object."""

from .member import Member
from .records import Completion, Entry, Message, Output, Publication, ShoalError, Task
from .roles import Agent, Orchestrator

__all__ = [
    "Agent",
    "Completion",
    "Entry",
    "Member",
    "Message",
    "Orchestrator",
    "Output",
    "Publication",
    "ShoalError",
    "Task",
]
