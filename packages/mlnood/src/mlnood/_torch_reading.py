"""One pass of a loader through the user's torch models, which are left as they were found."""

import hashlib
import inspect
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import RandomSampler, SubsetRandomSampler, WeightedRandomSampler

from assaykit.errors import InputError, not_found
from assaykit.networks import evaluating
from assaykit.progress import counter

from ._checks import Floats, as_array, kind_of

_LABEL_KEYS = ("labels", "label")


@dataclass(frozen=True)
class Reading:
    logits: dict[str, Floats]  # by concept
    features: Floats
    y: Any  # None if the batches hold no labels

    def rows(self, chosen: Any) -> "Reading":
        logits = {name: array[chosen] for name, array in self.logits.items()}
        return Reading(logits, self.features[chosen], None if self.y is None else self.y[chosen])

    def check_outputs(self, sizes: Mapping[str, int]) -> None:
        """On the fitting rows, of which there are enough to tell a sigmoid from a logit."""
        for name in [name for name in sizes if name in self.logits]:
            logits, last = self.logits[name], self.logits[name][:, -1]
            if logits.shape[1] != sizes[name]:
                raise InputError(
                    f"the model gives {logits.shape[1]} logits for {name!r}, but the table or "
                    f"concepts list {sizes[name]} values: list one for each logit, in their order"
                )
            is_lone = logits.shape[1] == 2 and not logits[:, 0].any()
            if is_lone and 0 <= last.min() <= last.max() <= 1 and (last % 1).any():
                raise InputError(
                    f"the one output for {name!r} always lies in 0 to 1, so as a logit it always "
                    "predicts 1: drop the model's sigmoid, or return torch.logit of it"
                )


class Reader:
    def __init__(self, model: Any, layer: str, predictors: Mapping[str, Any], target: str) -> None:
        for module in (model, *predictors.values()):
            if not isinstance(module, torch.nn.Module):
                raise InputError(f"a model must be a torch.nn.Module, not {kind_of(module)}")
        layers = dict(model.named_modules())
        if not isinstance(layer, str) or layer not in layers:
            raise not_found("layer", str(layer)[:60], "the model", list(layers)[:0:-1])
        self.model, self.predictors, self.target = model, dict(predictors), target
        self.layer_name, self.layer = layer, layers[layer]

    def read(self, loader: Iterable[Any]) -> Reading:
        if not isinstance(loader, Iterable) or isinstance(loader, str | torch.Tensor | np.ndarray):
            raise InputError(f"a loader must give batches; got {kind_of(loader)}")
        if isinstance(loader, torch.utils.data.Dataset):
            raise InputError("this is a Dataset: wrap it in a DataLoader, to give batches")
        if _is_one_batch(loader):
            raise InputError("this is one batch, not a loader: pass [batch]")
        logits, features, labels = defaultdict(list), [], []
        with self._watching() as calls, counter("Reading", unit="row") as bar:
            for batch in loader:
                inputs, y = _unpack(batch)
                calls.clear()
                outputs = _by_concept(_call(self.model, inputs), self.target)
                if self.target not in outputs:
                    raise not_found("concept", self.target, "the model's output", list(outputs))
                features.append(as_array(self._features(calls, outputs[self.target]), "features"))
                for name, predictor in self.predictors.items():
                    outputs |= _by_concept(_call(predictor, inputs), name)
                for name, output in outputs.items():
                    logits[name].append(_two_columns(as_array(output, name)))
                labels.append(None if y is None else as_array(y, "the labels"))
                bar.update(len(features[-1]))
        if not features:
            raise InputError("the loader gave no batches; is it an iterator that was used up?")
        known = [y for y in labels if y is not None and y.ndim == 1]
        return Reading(
            {name: np.concatenate(parts) for name, parts in logits.items()},
            np.concatenate(features),
            np.concatenate(known) if len(known) == len(labels) else None,
        )

    def last_layer(self, reading: Reading) -> dict[str, Floats]:
        """`weight` and `bias` of the linear layer that turns these features into the logits."""
        features, logits = reading.features[:64], reading.logits[self.target][:64]
        shape = logits.shape[1], features.shape[1]
        for module in self.model.modules():
            if isinstance(module, torch.nn.Linear) and module.weight.shape == shape:
                weight = as_array(module.weight, "weight")
                bias = np.zeros(shape[0]) if module.bias is None else as_array(module.bias, "bias")
                if np.abs(features @ weight.T + bias - logits).max() <= 0.02 * np.abs(logits).max():
                    return {"weight": weight, "bias": bias}
        raise InputError(
            f"this base detector needs the last linear layer, but none turns {self.layer_name!r} "
            "into the model's logits: name that layer, and have the model return raw logits"
        )

    def fingerprint(self) -> str:
        """Of the content of all weights, wherever they lie."""
        found = hashlib.sha256()
        for name, module in [("", self.model), *sorted(self.predictors.items())]:
            found.update(name.encode())
            for value in module.state_dict().values():
                if isinstance(value, torch.Tensor):
                    flat = value.dequantize() if value.is_quantized else value
                    found.update(flat.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        return found.hexdigest()

    def _features(self, calls: list[tuple[Any, Any]], logits: torch.Tensor) -> torch.Tensor:
        if len(calls) != 1:
            raise InputError(f"layer {self.layer_name!r} ran {len(calls)} times, not once, a batch")
        given, output = calls[0]
        output = output[0] if isinstance(output, tuple | list | Mapping) else output
        # The layer that makes the logits has the features as its input.
        features: torch.Tensor = given[0] if given and output.shape == logits.shape else output
        if features.ndim == 3:  # (rows, tokens, width)
            return features.mean(dim=1)
        return features.flatten(2).mean(dim=2) if features.ndim > 3 else features

    @contextmanager
    def _watching(self) -> Iterator[list[tuple[Any, Any]]]:
        calls: list[tuple[Any, Any]] = []

        def keep(_: Any, given: Any, output: Any) -> None:
            # A copy, since a later layer may work in place.
            calls.append((given, output.clone() if isinstance(output, torch.Tensor) else output))

        models = torch.nn.ModuleList([self.model, *self.predictors.values()])
        with evaluating(models), self.layer.register_forward_hook(keep):
            yield calls


def warn_if_shuffled(loader: Any) -> None:
    sampler = getattr(getattr(loader, "batch_sampler", None), "sampler", None)
    if isinstance(sampler, RandomSampler | SubsetRandomSampler | WeightedRandomSampler):
        message = "the loader shuffles, so results are not in the data's order: use shuffle=False"
        warnings.warn(message, stacklevel=4)


def _is_one_batch(loader: Any) -> bool:
    """Batches have equally many axes; the inputs and labels of one batch do not."""
    if isinstance(loader, list | tuple) and all(map(torch.is_tensor, loader)):
        return len({part.ndim for part in loader}) > 1
    return isinstance(loader, Mapping)


def _unpack(batch: Any) -> tuple[Any, Any]:
    if isinstance(batch, Mapping):
        named = {key: value for key, value in batch.items() if key not in _LABEL_KEYS}
        return named, next((batch[key] for key in _LABEL_KEYS if key in batch), None)
    inputs, y, *_ = (*batch, None, None) if isinstance(batch, tuple | list) else (batch, None)
    if not isinstance(inputs, torch.Tensor | Mapping):
        raise InputError(f"a batch must be inputs or (inputs, labels); got {kind_of(inputs)}")
    return inputs, y


def _call(model: Any, inputs: Any) -> Any:
    device = next(model.parameters(), torch.empty(0)).device
    if not isinstance(inputs, Mapping):
        return model(inputs.to(device))
    tensors = {key: value.to(device) for key, value in inputs.items() if torch.is_tensor(value)}
    if _takes(model, **inputs):
        return model(**{**inputs, **tensors})
    if len(tensors) == 1 and _takes(model, *tensors.values()):
        return model(*tensors.values())
    raise InputError(
        f"the model's forward does not take a batch with the keys {list(inputs)}: "
        "name them as its arguments, or have the loader give (inputs, labels)"
    )


def _takes(model: Any, /, *args: Any, **kwargs: Any) -> bool:
    try:
        inspect.signature(model.forward).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:  # a compiled model may have no signature
        pass
    return True


def _by_concept(output: Any, name: str) -> dict[str, torch.Tensor]:
    output = getattr(output, "logits", output)
    if isinstance(output, torch.Tensor):
        return {name: output}
    if not isinstance(output, Mapping):
        raise InputError(
            f"a model must return logits or {{concept: logits}}, not {kind_of(output)}"
        )
    return {key: value for key, value in output.items() if isinstance(value, torch.Tensor)}


def _two_columns(logits: Floats) -> Floats:
    """A lone logit is that of value 1."""
    if logits.ndim == 1 or logits.shape[1:] == (1,):
        return np.pad(logits.reshape(-1, 1), ((0, 0), (1, 0)))
    return logits
