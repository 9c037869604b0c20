"""The main job on real digits, with its controls."""

import json

import pytest
from click.testing import CliRunner

import amun
from amun import _demo, _digits_recipe
from amun.cli import main


def test_amun_removes_a_leak_that_fine_tuning_leaves_and_random_labels_overshoot():
    train, test, holdout = map(amun.Rows, _demo.digits(0).values())
    model, (forget, remain) = _digits_recipe.train(train, 1000), train.split(range(100))
    references = amun.train_references(_digits_recipe.train, train + test, n=2)

    def audit(**settings):
        new = amun.unlearn(model, forget, remain, **settings).model
        return amun.audit(new, forget, remain, test, references, original=model)

    tuned, control = audit(holdout=holdout), audit(method="finetune", lr=0.05)
    leak = tuned.original_auc - 0.5
    assert leak > 0.15
    assert abs(tuned.auc_forget_test - 0.5) < 0.75 * leak  # wide: the tuned rate varies by CPU
    assert tuned.test_acc > control.test_acc - 0.06
    assert (control.verdict, control.auc_forget_test - 0.5 > 0.8 * leak) == ("still_leaks", True)
    assert audit(method="random_labels", lr=0.03).verdict in ("over_forgotten", "damaged")


def test_the_demo_judges_the_means_and_keeps_each_seeds_verdict(world):
    sets = world.forget, world.remain, world.test, world.references
    leaky, clean = (
        amun.audit(model, *sets, original=world.model).to_dict()
        for model in (world.model, world.retrained)
    )
    mean = _demo.average([leaky, clean], leaky["test_acc"])
    ends = leaky["auc_lira_ci"][0], clean["auc_lira_ci"][0]
    assert mean["auc_lira_ci"][0] == pytest.approx(sum(ends) / 2)
    assert (mean["verdict"], mean["verdicts"]) == ("still_leaks", ["still_leaks", "not_detected"])
    assert _demo.average([clean, clean], clean["test_acc"])["verdict"] == "not_detected"
    assert _demo.average([clean], clean["test_acc"] + 0.06)["verdict"] == "damaged"


@pytest.mark.slow
def test_the_demo_meets_its_targets(tmp_path):
    arguments = ["demo", "--json", "--html", str(tmp_path / "page.html")]
    methods = json.loads(CliRunner().invoke(main, arguments).stdout)["methods"]
    before, ideal, after = (
        methods[name]["auc_forget_test"] for name in ("original", "retrain", "amun")
    )
    assert before >= 0.72
    assert ideal == pytest.approx(0.5, abs=0.06)
    assert before - after >= 0.7 * (before - ideal)
    assert methods["amun"]["test_acc"] >= methods["original"]["test_acc"] - 0.035
