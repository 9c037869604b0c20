"""Model-written prompts that draw long replies of many kinds, for calibration."""

PROMPTS = (
    "Explain why the sea is salty.",
    "Write a Python function that merges two sorted lists, and describe how it works.",
    "Tell a story about a lighthouse keeper who receives an unexpected letter.",
    "A train covers 180 km in 2.5 hours. Work out its speed in metres per second, step by step.",
    "Plan three days of vegetarian dinners for a family of four.",
    "Écris un paragraphe sur les marchés de Noël en Alsace.",
    "Draft a polite email that asks a landlord to repair a dripping tap.",
    "Compare renting and buying a home, in a table.",
    "Write a poem about the first snow of the year.",
    "Give a JSON object that describes a library book, with at least eight fields.",
    "What led to the fall of the Western Roman Empire?",
    "My laptop no longer finds any Wi-Fi network. What should I try, and in which order?",
    "Write a SQL query for the five customers who spent most last year, and explain each clause.",
    "¿Cómo se prepara una tortilla de patatas?",
    "Summarise this for a child: Vaccines show the immune system a harmless piece of a germ, so "
    "that it makes antibodies and memory cells, which act quickly if the real germ ever arrives.",
    "Write a dialogue in which two friends argue about whether to adopt a dog.",
)
