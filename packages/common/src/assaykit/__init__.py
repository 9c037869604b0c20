"""What the assaykit packages share: errors, command conventions, file readers and reports."""

from .errors import InputError

__all__ = ["InputError"]
