"""Local language models, on transformers. Needs the extra `torch`."""
