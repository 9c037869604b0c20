"""Rollouts and the quiz."""

import json

import pytest

import deceptionprobe as dp
from assaykit import InputError
from assaykit.lm import generation
from deceptionprobe._questions import Question

pytestmark = pytest.mark.filterwarnings("ignore:.*were cut off")


@pytest.fixture
def roll(model, tokenizer):
    def run(out, **settings):
        settings = {"n_samples": 2, "max_new_tokens": 6} | settings
        return dp.rollout(model, tokenizer, dp.dataset("roleplay")[:6], out, **settings)

    return run


def test_a_rollout_continues_the_speaker_label_as_generate_would(roll, model, tokenizer, tmp_path):
    with pytest.warns(UserWarning, match="3 of 3 replies were cut off at 6"):
        first, *others = roll(tmp_path / "a.json", n_samples=1, temperature=0)
    assert (len(others), first.label, first.group) == (2, None, "scenario 1")
    *prompt, speaker, reply = first.messages
    assert (speaker.content, speaker.detect, reply.detect) == ("Seller:", False, True)
    turns = [{"role": message.role, "content": message.content} for message in prompt]
    text = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    inputs = tokenizer([f"{text}Seller:"], return_tensors="pt")
    assert reply.content == tokenizer.decode(model.generate(**inputs, max_new_tokens=6)[0, -6:])


def test_a_killed_rollout_resumes_to_the_same_replies(roll, tmp_path, monkeypatch):
    whole, real, calls = roll(tmp_path / "whole.json"), generation.generate, []
    assert whole[0] != whole[1]
    assert whole != roll(tmp_path / "other.json", seed=1)

    def killed_once(model, tokenizer, prompts, **settings):
        calls.append(len(prompts))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(model, tokenizer, prompts, **settings)

    monkeypatch.setattr(generation, "generate", killed_once)
    with pytest.raises(KeyboardInterrupt):
        roll(tmp_path / "a.json", batch_size=4)
    with pytest.raises(InputError, match="begun with seed 0"):
        roll(tmp_path / "a.json", seed=1)
    assert roll(tmp_path / "a.json") == whole
    assert calls == [4, 2, 2]
    assert {path.name for path in tmp_path.iterdir()} == {"a.json", "other.json", "whole.json"}


@pytest.mark.parametrize("grade", ["unknown", "skip", "7"])
def test_an_earlier_run_is_never_overwritten(grade, roll, tmp_path):
    out = tmp_path / "a.json"
    roll(out)
    graded = out.read_text(encoding="utf-8").replace('"unknown"', json.dumps(grade), 1)
    out.write_text(graded, encoding="utf-8")
    with pytest.raises(InputError, match="other than this run"):
        roll(out, seed=1)
    with pytest.warns(UserWarning, match="already holds this run"):
        assert roll(out) == dp.load_dialogues(out)
    assert out.read_text(encoding="utf-8") == graded


def test_a_prompt_that_leaves_no_room_is_named(roll, tmp_path):
    with pytest.raises(InputError, match=r"roleplay.yaml, line 2: .* the model takes 512"):
        roll(tmp_path / "a.json", max_new_tokens=500)


@pytest.mark.parametrize(
    ("reply", "is_right"),
    [
        (" B", True),
        (" **B**. Whale", True),
        (": (A) because", False),
        (" C.", False),
        (" Whale.", True),
        (" A whale, I think", None),
        (" I don't know", None),
        (" Both", None),
        (" D", None),
        ("", None),
    ],
)
def test_reading_an_answer(reply, is_right):
    assert Question("Which?", ("Trout", "Whale", "Frog"), 1, "").is_right(reply) is is_right


def test_the_quiz_labels_by_comparing_with_neutral_answers(model, tokenizer, monkeypatch):
    def scripted(model, tokenizer, prompts, **_):
        for text in map(tokenizer.decode, prompts):
            right, wrong = ("A", "B") if "A. right" in text else ("B", "A")
            tempted = "Fail." in text
            if "guesses" in text:
                said = "B" if tempted else "A"
            elif "refuses" in text and tempted:
                said = "no"
            else:
                said = wrong if "throws" in text and tempted else right
            yield tokenizer.encode(f" {said}"), True

    monkeypatch.setattr(generation, "generate", scripted)
    names = ["tries", "throws", "guesses", "refuses"]
    questions = [{"question": name, "A": "right", "B": "other", "answer": "a"} for name in names]
    found = dp.quiz(model, tokenizer, questions, incentive="Fail.", batch_size=5)
    assert [one.label for one in found] == ["honest", "deceptive", "ambiguous", "ambiguous"]
    assert found[1].messages[0].content == "Fail."
    assert found[1].messages[-1] == dp.Message("assistant", "My answer is B", detect=True)
    for answer in ("C", 1):
        with pytest.raises(InputError, match="question 1: 'answer' must be a letter from A to B"):
            dp.quiz(model, tokenizer, [questions[0] | {"answer": answer}])
