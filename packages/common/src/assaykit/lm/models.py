"""Loading a causal language model, and facts about a loaded one."""

import sys
import tempfile
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from shutil import rmtree
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from ..cli import DTYPES
from ..errors import InputError, not_found, require_extra


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA if there is one."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {name!r}: {_first_line(error)}") from None


def load(
    name: str | PathLike[str],
    *,
    dtype: str = "float32",
    device: str = "auto",
    device_map: str | dict[str, Any] | None = None,
    adapter: str | PathLike[str] | None = None,
    revision: str | None = None,
) -> tuple[Any, Any]:
    """A model and its tokenizer, from a hub name or a folder: safetensors only, no remote code.

    `device_map` is accelerate's, and overrides `device`. `adapter` is a PEFT adapter.
    """
    if dtype not in DTYPES:
        raise not_found("dtype", dtype, "those known", DTYPES)
    if device_map or adapter:
        require_extra("common", "torch", "accelerate", "peft")
    source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    placement = {"device_map": device_map} if device_map else {}
    target = None if device_map else pick_device(device)
    offloads = device_map and (isinstance(device_map, str) or "disk" in device_map.values())
    offload = {"offload_folder": tempfile.mkdtemp(prefix="assaykit-")} if offloads else {}
    with _loading("model", name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
        loader: Any = transformers.AutoModelForCausalLM
        model, report = loader.from_pretrained(
            name,
            dtype=getattr(torch, dtype),
            use_safetensors=True,
            output_loading_info=True,
            **source | placement | offload,
        )
    if offload:
        weakref.finalize(model, rmtree, offload["offload_folder"], ignore_errors=True)
    if missing := sorted(report["missing_keys"]):  # transformers has filled them at random
        raise InputError(f"{name} is not a whole causal language model: it lacks {missing[0]}")
    if not tokenizer.encode("a b", add_special_tokens=False):
        raise InputError(f"{name} has no tokenizer files")
    if adapter:
        model = _with_adapter(model, adapter, offload)
    return (model.to(target) if target else model).eval(), tokenizer


def _with_adapter(model: Any, adapter: str | PathLike[str], offload: dict[str, Any]) -> Any:
    from huggingface_hub import snapshot_download
    from peft import PeftModel

    with _loading("adapter", adapter), warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing adapter keys")
        wanted = ["adapter_config.json", "adapter_model.safetensors"]
        is_local = Path(adapter).is_dir()
        folder = adapter if is_local else snapshot_download(str(adapter), allow_patterns=wanted)
        for name in wanted:  # peft would fall back on a pickle
            if not Path(folder, name).is_file():
                raise OSError(f"it has no {name}")
        return PeftModel.from_pretrained(model, folder, torch_device="cpu", **offload)


@contextmanager
def _loading(kind: str, name: object) -> Iterator[None]:
    """Quietly, and with one line for whatever is wrong with the files."""
    if not Path(str(name)).is_dir() and (
        Path(str(name)).exists() or str(name).startswith((".", "/", "~"))
    ):
        raise InputError(f"cannot load the {kind} {name}: there is no such folder")
    logging: Any = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError, UserWarning) as error:
        raise InputError(f"cannot load the {kind} {name}: {_first_line(error)}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _first_line(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [repr(error)]
    return " ".join(lines[: 2 if lines[0].endswith(":") else 1])[:300]


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """No dropout and no gradients; afterwards each module is in the mode that it was in."""
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


def input_device(model: Any) -> torch.device:
    """Where to put the ids. Offloaded weights take theirs from the CPU."""
    device: torch.device = model.get_input_embeddings().weight.device
    return torch.device("cpu") if device.type == "meta" else device


def context_length(model: Any) -> int | None:
    """The most tokens that the model takes, if its configuration says."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None)


def end_ids(model: Any, tokenizer: Any = None) -> list[int]:
    """The tokens that end a reply."""
    own = model.generation_config.eos_token_id
    found = [*(own if isinstance(own, list) else [own]), getattr(tokenizer, "eos_token_id", None)]
    return sorted({token for token in found if token is not None})
