"""The commands. Each reads its files, calls the API and prints."""
