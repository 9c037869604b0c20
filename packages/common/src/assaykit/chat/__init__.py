"""Chat models. Any `model(messages) -> str` is one; `ask` gets replies from all kinds alike."""

from ._endpoint import Endpoint
from ._protocol import (
    BatchedChat,
    ChatError,
    ChatModel,
    Messages,
    Reply,
    Sampling,
    Stopped,
    ask,
    without_thinking,
)

__all__ = [
    "BatchedChat",
    "ChatError",
    "ChatModel",
    "Endpoint",
    "Messages",
    "Reply",
    "Sampling",
    "Stopped",
    "ask",
    "without_thinking",
]
