"""The commands, and what they share. Nothing heavy is imported until one runs."""
