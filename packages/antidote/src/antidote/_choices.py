"""Names and defaults that the command's help needs, without loading torch."""

GRADIENT_METHODS = ("gradient", "gradient-refusal")
BASELINES = ("magnitude", "random", "scale")
METHODS = ("wanda", *GRADIENT_METHODS, *BASELINES)
TASK_METRICS = ("auto", "match", "loss", "divergence")

RATIOS = (0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2)
# Shrinking by a few percent does nothing, so a fair search of `scale` needs a grid of its own.
SCALE_RATIOS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)

BATCH_SIZE = 8
MAX_NEW_TOKENS = 64

DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The unwanted examples, the learning rate and the epochs.
STRENGTHS = {"mild": (8, 1e-3, 5), "strong": (16, 2e-3, 3)}
