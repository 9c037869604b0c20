"""Local language models, on transformers. Needs the extra `torch`."""

from ._local_chat import LocalChat

__all__ = ["LocalChat"]
