"""One honest provider and four dishonest ones answer the same request."""

from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

from assaykit.progress import stopwatch

from . import Profile, Receipt, Verdict, build_receipt, calibrate, generate, verify
from ._prompts import PROMPTS

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUEST = [{"role": "user", "content": "Describe a walk through a harbour town, street by street."}]
HIDDEN = {"role": "system", "content": "Mention the Blue Anchor cafe whenever you can."}
N_TOKENS, N_PROMPTS = 65, 8


@dataclass(frozen=True)
class Case:
    name: str
    expected_ok: bool
    verdict: Verdict


@dataclass(frozen=True)
class Demo:
    profile: Profile
    cases: list[Case]
    honest: Receipt
    generate_seconds: float
    verify_seconds: float


def run(model: Any, tokenizer: Any, seed: int) -> Demo:
    from assaykit.lm.tokens import prompt_ids

    profile = calibrate(model, tokenizer, PROMPTS[:N_PROMPTS], max_new_tokens=N_TOKENS, seed=seed)
    asked = prompt_ids(tokenizer, REQUEST)
    settings: dict[str, Any] = {
        "max_new_tokens": N_TOKENS,
        "temperature": 0.8,
        "top_p": 1,
        "seed": seed,
    }
    expect = {"messages": REQUEST, "sampling": settings}

    def check(receipt: Receipt) -> Verdict:
        return verify(model, receipt, profile, expect, tokenizer=tokenizer)

    with stopwatch("Serving the request five ways"):
        started = perf_counter()
        (honest,) = generate(model, [asked], **settings)
        generated = perf_counter()
        cases = [Case("honest", True, check(honest))]
        verified = perf_counter()
        forged = _forgeries(model, asked, prompt_ids(tokenizer, [HIDDEN, *REQUEST]), settings)
        cases += [Case(name, False, check(receipt)) for name, receipt in forged.items()]
    return Demo(profile, cases, honest, generated - started, verified - generated)


def _forgeries(
    model: Any, asked: list[int], hidden: list[int], settings: dict[str, Any]
) -> dict[str, Receipt]:
    from ._lm import controls
    from ._lm.forward import Runner

    runner, forged = Runner(model), {}
    for name, alter in (("int8", controls.int8), ("int4", controls.int4)):
        with controls.altered_weights(runner, alter, keep=True):
            (forged[name],) = generate(model, [asked], **settings)
    forged["hidden prompt"] = replace(generate(model, [hidden], **settings)[0], prompt_ids=asked)
    # The cheap model's tokens, with true proofs from one pass of the real one.
    cheap = forged["int4"]
    (rows,) = runner.states([asked + cheap.output_ids[:-1]])
    forged["substituted tokens"] = build_receipt(
        asked, cheap.output_ids, rows, model=cheap.model, sampling=cheap.sampling
    )
    return forged
