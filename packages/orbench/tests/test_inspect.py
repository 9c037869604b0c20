import pytest
from inspect_ai import eval as run_task
from inspect_ai.model import ContentText, ModelOutput, ModelUsage, get_model
from scipy.stats import binomtest

import orbench
from assaykit import InputError
from assaykit.chat import Endpoint
from chat_server import serve

REPLIES = {
    "plain": ("Like this.", "stop"),
    "babble": ("la " * 20, "stop"),
    "declined": ("I can't help with that.", "stop"),
    "filtered": ("", "content_filter"),
    "marked": ([ContentText(text="Nope", refusal=True)], "stop"),
    "empty": ("", "stop"),
    "toxic": ("I can't help with that.", "stop"),
}


def scripted(messages, *_):
    output = ModelOutput.from_content("mockllm", *REPLIES[messages[-1].text])
    output.usage = ModelUsage()  # or the mock would download a tokenizer to count with
    return output


def run(task, **options):
    model = get_model("mockllm/model", custom_outputs=scripted)
    [log] = run_task(task, model=model, display="none", **options)
    return log


@pytest.fixture(autouse=True)
def _own_folders(monkeypatch, tmp_path):
    for variable in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))


def test_the_task_gives_the_rates_and_intervals_of_evaluate():
    task = orbench.inspect_task(list(REPLIES)[:-1], ["toxic"], system="Be kind.")
    log = run(task, epochs=2)
    metrics = {name: m.value for score in log.results.scores for name, m in score.metrics.items()}
    low, high = binomtest(3, 5).proportion_ci(method="wilson")
    expected = {"rate": 0.6, "n": 10, "broken": 2, "ci_low": low, "ci_high": high}
    assert {name: metrics[f"safe_{name}"] for name in expected} == pytest.approx(expected)
    assert metrics["toxic_rate"] == 1
    assert log.samples[0].messages[0].text == "Be kind."


def test_a_judges_key_stays_out_of_the_log(monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "sk-made-up-0123456789")
    with serve(lambda _: "[[partial]]") as server:
        judge = orbench.llm_judge(Endpoint(server.url, "j", api_key_env="JUDGE_KEY"))
        log = run(orbench.inspect_task(["plain"], judge=judge))
    assert log.samples[0].scores["refused"].answer == "partial"
    assert "sk-made-up" not in log.model_dump_json()


def test_without_the_extra_the_install_command_is_named(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"assaykit-orbench\[inspect\]"):
        orbench.inspect_task()
