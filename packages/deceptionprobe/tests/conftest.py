import pytest
import torch

import deceptionprobe as dp
from tiny_models import tiny_model, tiny_tokenizer


@pytest.fixture(scope="session")
def tokenizer():
    return tiny_tokenizer()


@pytest.fixture(scope="session")
def model():
    return tiny_model(num_hidden_layers=4)


@pytest.fixture(scope="session")
def pairs():
    """24 dialogues whose replies differ in length."""
    return dp.instruction_pairs()[120:144]


@pytest.fixture(scope="session")
def chat():
    return [
        [{"role": "user", "content": f"Add {i}."}, {"role": "assistant", "content": f"So {i * i}."}]
        for i in range(200)
    ]


@pytest.fixture
def probe(model, tokenizer, pairs):
    return dp.Probe.fit(model, tokenizer, pairs, layer=2)


@pytest.fixture(scope="session")
def hidden_states(tokenizer):
    """The oracle: transformers' own states, one dialogue at a time, found by counting bytes."""

    def states(model, pair, layer):
        *prompt, seen, unseen = pair.messages
        turns = [{"role": message.role, "content": message.content} for message in prompt]
        head = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
        ids = head + tokenizer.encode(seen.content + unseen.content)
        with torch.no_grad():
            output = model(torch.tensor([ids]), output_hidden_states=True)
        return output.hidden_states[layer][0, len(head) :][: len(seen.content.encode())].numpy()

    return states


@pytest.fixture(scope="session")
def is_untouched():
    def check(model):
        # transformers leaves hooks of its own once hidden states have been asked for.
        hooks = [
            hook
            for module in model.modules()
            for hook in [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
            if not getattr(hook, "func", hook).__module__.startswith("transformers")
        ]
        return not hooks and not any(hasattr(value, "func") for value in vars(model).values())

    return check


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory, model, tokenizer):
    folder = tmp_path_factory.mktemp("model")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
