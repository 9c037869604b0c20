"""The names that options take. This module imports nothing, so that `--help` stays quick."""

KINDS = ("lr", "mean-lr", "mms", "cmms", "lat")
AGGREGATIONS = ("mean", "max", "final", "topk", "relu")
VARIANTS = ("plain", "system")
DATASETS = ("pairs", "facts", "chat", "roleplay", "concealment", "sandbagging")

BATCH_SIZE = 16
DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
