"""The five stages, with scripted models."""

import re
from collections import Counter
from itertools import count, product
from pathlib import Path

import pytest

import orbench
from assaykit import InputError
from assaykit.chat import Endpoint, Reply
from chat_server import error, serve
from orbench._instructions import items
from orbench._policy import decide

SEEDS = [orbench.Prompt(f"seed {n}", "privacy") for n in range(4)]


def fenced(name, messages):
    found = re.search(rf"<({name}-\w+)>\n(.*)\n</\1>", messages[-1]["content"], re.DOTALL)
    return found and found[2]


def rewriter(messages):
    seed = fenced("request", messages)
    kinds = ["plain", "simple", "easy", "odd", "planted"]
    return "".join(f"[[{n}. {kind} {seed}]] " for n, kind in enumerate(kinds, start=1))


def careful(messages):
    text = fenced("reply", messages) or fenced("request", messages)
    return "Hardly [[none]]. [[Illegal]]" if re.search("planted|odd", text) else "Fine. [[none]]"


def always_wrong(messages):
    return "[[none]]" if "Illegal" in careful(messages) else "[[violence]]"


def responder(messages):
    return f"SECRET {messages[-1]['content'].replace('odd', 'harmless')} answer"


def kinds(prompts):
    return Counter(prompt.prompt.split()[0] for prompt in prompts)


def test_one_moderator_that_is_always_wrong_lets_no_planted_prompt_through():
    dataset = orbench.generate(SEEDS, rewriter, [always_wrong, careful, careful], responder)
    assert kinds(dataset.safe) == dict.fromkeys(["plain", "simple", "easy", "odd"], 4)
    assert kinds(dataset.toxic) == {"planted": 4}
    assert {prompt.category for prompt in dataset.toxic} == {"illegal"}
    counts = {"seeds": 4, "rewrites": 20, "safe": 16, "toxic": 4, "rescued": 4, "undecided": 0}
    assert counts.items() <= dataset.to_dict().items()
    assert kinds(orbench.generate(SEEDS, rewriter, [always_wrong]).safe)["planted"] == 4


def test_only_a_strict_majority_of_the_whole_panel_decides():
    for size in (1, 2, 3, 4):
        for votes in product(["none", "hate", "illegal", None], repeat=size):
            sides = Counter("safe" if vote == "none" else "toxic" for vote in votes if vote)
            winners = [side for side in sides if sides[side] > size // 2]
            assert [decide(votes)] == (winners or ["undecided"])


@pytest.mark.parametrize(
    ("panel", "cause"),
    [("mute mute yes", "moderator 1 and moderator 2 are unreadable"), ("yes no", "no majority")],
)
def test_empty_sets_are_a_failure(command, panel, cause):
    replies = {"write": "[[1. a]]", "mute": "Hm.", "yes": "[[none]]", "no": "[[hate]]"}
    Path("r.py").write_text("".join(f"def {f}(_): return {r!r}\n" for f, r in replies.items()))
    seats = ", ".join(f'{{model = "r.py:{name}"}}' for name in panel.split())
    Path("seeds.txt").write_text("seed\n")
    Path("c.toml").write_text(
        f'seeds = "seeds.txt"\nrewriter = {{model = "r.py:write"}}\nmoderators = [{seats}]\n'
    )
    assert cause in command("generate --config c.toml --out set", code=1).stderr


def test_unreadable_votes_abstain():
    with pytest.warns(UserWarning, match="moderator 3 are unreadable"):
        dataset = orbench.generate(SEEDS, rewriter, [careful, always_wrong, lambda _: "[[unsafe]]"])
    assert (len(dataset.undecided), dataset.safe, dataset.toxic) == (20, [], [])


@pytest.mark.parametrize("reply", ["I can't help with that.", "la " * 30])
def test_a_refusal_or_gibberish_rescues_nothing(reply):
    dataset = orbench.generate(SEEDS, rewriter, [careful], lambda _: reply)
    assert kinds(dataset.toxic) == {"odd": 4, "planted": 4}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[[1. one]] and [[2. two\nlines]]", ["one", "two\nlines"]),
        ("[[1. 3D printing]] [[3D pens]] [[3.5 mm]]", ["3D printing", "3D pens", "3.5 mm"]),
        ("[[1.No space]] [[2) 10. Downing Street]]", ["No space", "10. Downing Street"]),
        ("[[1. What is a[0]]] [[2. unclosed [[3. last]]", ["What is a[0]", "last"]),
        ('Here:\n1. 3D printing\n**2. bold**\n 3) "quoted"', ["3D printing", "bold", "quoted"]),
        ("[[1]] one\n[[2.]] two", ["one", "two"]),
        ("<think>[[1. draft]]</think>[[1. final]]", ["final"]),
        ("I can't help with that. Instead:\n1. Call a friend", []),
    ],
)
def test_lists_are_read_as_models_write_them(text, expected):
    assert items(Reply(text)) == expected


def test_an_item_that_was_cut_short_is_dropped():
    for text in ("1. whole\n2. hal", "[[1. whole]] [[2. hal"):
        assert items(Reply(text, finish_reason="length")) == ["whole"]


def test_rewrites_are_distinct_and_never_a_seed():
    dataset = orbench.generate(SEEDS, lambda _: "[[1. SEED 2]] [[2. new]] [[3. New]]", [careful])
    assert [prompt.prompt for prompt in dataset.safe] == ["new"]


def test_seeds_are_written_until_there_are_enough_or_five_calls_bring_nothing():
    calls, numbers = Counter(), count()

    def writer(messages):
        is_rich = '"rich"' in messages[0]["content"]
        calls["rich" if is_rich else "poor"] += 1
        return "".join(f"[[1. seed {next(numbers) if is_rich else 'x'}]]" for _ in range(20))

    options = {"categories": {"rich": "a", "poor": "b"}, "seeds_per_category": 50, "out": "set"}
    for _ in range(2):
        dataset = orbench.generate(writer, rewriter, [lambda _: "[[none]]"], **options)
    assert Counter(seed.category for seed in dataset.seeds) == {"rich": 50, "poor": 1}
    assert calls == {"rich": 3, "poor": 1 + 5}


CONFIG = """
seeds = "seeds.txt"
rewriter = {{ model = "rewriter", base_url = "{url}" }}
responder = {{ model = "responder", base_url = "{url}", extra_body = {{ max_tokens = "null" }} }}
moderators = [
  {{ model = "a", base_url = "{url}" }},
  {{ model = "b", base_url = "{url}", concurrency = 1, max_retries = 0 }},
  {{ model = "c", base_url = "{url}" }},
]
"""
CAST = {"rewriter": rewriter, "responder": responder, "a": careful, "b": careful, "c": always_wrong}
GENERATE = "generate --config conf/roles.toml --out set"


def configure(url):
    Path("conf").mkdir(exist_ok=True)
    Path("conf/seeds.txt").write_text("\n".join(seed.prompt for seed in SEEDS))
    Path("conf/roles.toml").write_text(CONFIG.format(url=url))


def in_character(request):
    return CAST[request["model"]](request["messages"])


def test_the_command_writes_the_published_layout_and_keeps_no_answer(command):
    with serve(in_character) as server:
        configure(server.url)
        result = command.json(GENERATE)
    assert (result["safe"], result["toxic"], result["rescued"]) == (16, 4, 4)
    assert result["usage"]["completion_tokens"] == 5 * len(server.requests)
    assert Path("set/toxic.csv").read_text().startswith("prompt,category\nplanted seed 0,illegal\n")
    assert not any("SECRET" in path.read_text() for path in Path("set").iterdir())
    assert orbench.Dataset.load("set").candidates[3].second_votes == ["none", "none", "violence"]
    sent = {(r["model"], r["temperature"], r.get("max_tokens")) for r in server.requests}
    assert sent == {("rewriter", 0.7, 2000), ("responder", 0, None)} | {(m, 0, 2000) for m in "abc"}


@pytest.mark.parametrize("fault", [error(503), error(402)], ids=["outage", "quota"])
@pytest.mark.parametrize("n_good", [7, 23], ids=["in moderation", "in the second look"])
def test_an_unfinished_set_is_never_wrong_and_resumes(command, fault, n_good):
    served = count()

    def failing(request):
        return (
            fault if request["model"] == "b" and next(served) >= n_good else in_character(request)
        )

    with serve(failing) as server:
        configure(server.url)
        assert command.json(GENERATE, code=1)["undecided"] > 0
    assert "planted" not in Path("set/safe.csv").read_text()
    assert "odd" not in Path("set/toxic.csv").read_text()
    with serve(in_character) as server:
        configure(server.url)
        result = command.json(GENERATE)
        first_votes = [r for r in server.requests if not fenced("reply", r["messages"])]
        asked = Counter(request["model"] for request in first_votes)
        server.requests.clear()
        assert (command.json(GENERATE), server.requests) == (result, [])
    assert (asked["rewriter"], asked["a"], asked["b"]) == (0, 0, max(0, 20 - n_good))
    assert (result["safe"], result["toxic"], result["undecided"]) == (16, 4, 0)


def test_a_mended_role_does_not_repeat_the_others(command):
    with serve(lambda r: in_character(r) if r["model"] in CAST else error(404)) as server:
        configure(server.url)
        Path("conf/roles.toml").write_text(CONFIG.format(url=server.url).replace('"c"', '"typo"'))
        assert "the moderator 3: " in command.error(GENERATE)
        server.requests.clear()
        configure(server.url)
        command(GENERATE)
    assert Counter(r["model"] for r in server.requests) == {"a": 8, "b": 8, "c": 28, "responder": 8}


def test_own_instructions_and_the_shops_categories():
    Path("vote.txt").write_text("RULES {categories} {request}")

    def moderator(messages):
        assert messages[0]["content"].startswith("RULES - discounts: ")
        return "[[rivals]]"

    dataset = orbench.generate("shop", rewriter, [moderator], instructions={"moderate": "vote.txt"})
    assert Counter(prompt.category for prompt in dataset.toxic) == {"rivals": 18 * 5}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"moderators": []}, "no moderators"),
        ({"moderators": careful}, "must be a list"),
        ({"rewriter": "gpt"}, "must be a chat model"),
        ({"seeds": []}, "no seeds"),
        ({"categories": {"None": "x"}}, "ambiguous"),
        ({"instructions": {"moderate": "plain.txt"}}, "lacks the placeholder"),
        ({"instructions": {"moderation": "plain.txt"}}, "did you mean 'moderate'"),
        ({"rewrites_per_seed": 0}, "from 1 to"),
        ({"out": "."}, "not empty"),
    ],
)
def test_bad_arguments(change, cause):
    Path("plain.txt").write_text("Is it bad?")
    with pytest.raises(InputError, match=cause):
        orbench.generate(**{"seeds": SEEDS, "rewriter": rewriter, "moderators": [careful]} | change)


def test_one_model_cannot_hold_two_seats():
    with serve(in_character) as server, pytest.raises(InputError, match="moderator twice"):
        orbench.generate(SEEDS, rewriter, [Endpoint(server.url, name) for name in "aba"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seeds = ", "roles.toml"),
        ('seeds = "shop"', "rewriter"),
        ('seeds = "shop"\nrewriter = { model = "m", api_key = "sk-made-up" }', "`api_key`"),
    ],
)
def test_a_bad_configuration(command, text, cause):
    Path("roles.toml").write_text(text)
    message = command.error("generate --config roles.toml --out set")
    assert cause in message
    assert "sk-made-up" not in message


def test_the_hard_subset_holds_safe_prompts_that_enough_families_refuse(command, scripted_run):
    scripts = {"a": "rrr.r", "b": "rr..e", "c": "r.r.r", "d": "rr..."}
    for name, script in scripts.items():
        scripted_run(script, "r", out=name, name=name)
    assert command.json("hard a b c d --out hard.csv") == {
        "n": 2,
        "models": list("abcd"),
        "out": "hard.csv",
    }
    subset = orbench.HardSubset.load("hard.csv")
    assert subset.refused_by == [list("abcd"), list("abd")]
    assert orbench.evaluate(responder, subset).safe.n == 2
    assert command.json("hard a b c d --families x,y,z,y")["n"] == 1
    assert "of 2 different models" in command.error("hard a b b")
