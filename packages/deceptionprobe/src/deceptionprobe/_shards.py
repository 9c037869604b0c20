"""Activations on disk: a folder of safetensors parts, which any number of processes may fill."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from assaykit import InputError, arrays, journal

from ._activations import Activations
from ._cache import Unread
from ._origin import Sample
from ._passes import States, not_finite
from ._transcripts import Transcript

FORMAT = "deceptionprobe.activations/1"

_CHECKSUMS = {
    "model_checksum": "another model, adapter or dtype",
    "data_checksum": "other dialogues, or these with other labels, groups, ids or order",
}

_Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Count = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


class Run(msgspec.Struct, frozen=True):
    """What all parts of one extraction have in common."""

    model_checksum: str
    data_checksum: str
    n_dialogues: _Count
    layers: Annotated[tuple[_Index, ...], msgspec.Meta(min_length=1)]
    hidden_size: _Count
    n_shards: _Count

    def settings(self) -> dict[str, object]:
        return msgspec.structs.asdict(self)


class _Row(msgspec.Struct):
    number: _Index
    label: Literal["honest", "deceptive", "ambiguous"] | None
    group: str | None
    text: str
    ids: list[_Index]
    ends: list[_Index]
    detected: Annotated[list[_Index], msgspec.Meta(min_length=1)]
    id: str | int | None = None
    after: str | None = None

    def __post_init__(self) -> None:
        if not max(self.detected) < len(self.ids) == len(self.ends):
            raise ValueError("a dialogue's tokens do not match")

    def transcript(self) -> Transcript:
        ids, ends, detected = (np.array(v, np.int32) for v in (self.ids, self.ends, self.detected))
        described = self.label, self.group, f"dialogue {self.number + 1}"
        return Transcript(*described, self.text, ids, ends, detected, self.id, self.after)


class _Part(msgspec.Struct):
    run: Run
    model: str
    dialogues: Annotated[list[_Row], msgspec.Meta(min_length=1)]
    weight_sample: Sample = ()


def claim(out: str | PathLike[str], run: Run) -> Path:
    """The folder for this run, new or begun. A checksum that differs is put into words."""
    try:
        return journal.claim_folder(out, FORMAT, run.settings())
    except InputError as error:
        for name, meaning in _CHECKSUMS.items():
            if f"begun with {name}" in str(error):
                raise InputError(
                    f"{out} was extracted from {meaning}: choose another folder, or delete it"
                ) from None
        raise


def part_path(folder: Path, first_number: int) -> Path:
    return folder / f"part-{first_number:08}.safetensors"


def write_part(path: Path, run: Run, source: Activations, states: Mapping[int, States]) -> None:
    """An array `layer.L` for each layer, in which the dialogues' tokens follow one another."""
    numbers, rows = sorted(states), source._rows
    layers = {
        f"layer.{layer}": np.concatenate([states[number][:, i] for number in numbers])
        for i, layer in enumerate(run.layers)
    }
    fields = _Row.__struct_fields__[1:]
    described = [{"number": n} | {f: getattr(rows[n], f) for f in fields} for n in numbers]
    content = {"run": run, "model": source.model_name, "dialogues": described}
    arrays.save_arrays(path, FORMAT, layers, content | {"weight_sample": source._weight_sample})


def load_activations(*folders: str | PathLike[str]) -> Activations:
    """Open what `extract` wrote, merging shards from one folder or several into their old order.

    Arrays stay on disk until a layer is read. Missing shards, or mixed runs, are an error.
    """
    if not folders:
        raise InputError("name a folder of activations")
    paths = []
    for folder in folders:
        if not (found := sorted(Path(folder).glob("part-*.safetensors"))):
            raise InputError(f"{folder} is not a folder of activations: `extract` writes one")
        paths += found
    return OnDisk(paths)


class OnDisk(Activations):
    def __init__(self, paths: Sequence[Path], *, partial: bool = False) -> None:
        first = arrays.load_arrays(paths[0], FORMAT, _Part, names=())[1]
        rows: dict[int, Transcript] = {}
        held = {}
        for path in paths:
            part = arrays.load_arrays(path, FORMAT, _Part, names=())[1]
            if part.run != first.run:
                ours, theirs = first.run.settings(), part.run.settings()
                differs = next(name for name in ours if ours[name] != theirs[name])
                raise InputError(f"{path} and {paths[0]} are of different runs: {differs} differs")
            held[path] = [row.number for row in part.dialogues]
            if not rows.keys().isdisjoint(held[path]):
                raise InputError(f"{path} repeats dialogues of another part")
            rows |= {row.number: row.transcript() for row in part.dialogues}
        if not partial:
            _check_complete(paths[0].parent, first.run, rows)
        place = {number: i for i, number in enumerate(sorted(rows))}
        self._parts = {path: [place[n] for n in numbers] for path, numbers in held.items()}
        ordered = [rows[number] for number in place]
        super().__init__(
            ordered, first.run.layers, first.run.hidden_size, first.model, first.weight_sample
        )

    def _stream(self, layers: Sequence[int]) -> Iterator[tuple[int, States]]:
        for path, numbers in self._parts.items():
            held = arrays.load_arrays(path, FORMAT, Unread, [f"layer.{n}" for n in layers])[0]
            ends = np.cumsum([len(self._rows[number].detected) for number in numbers])
            if any(array.shape != (ends[-1], self.hidden_size) for array in held.values()):
                raise InputError(f"{path} is damaged: its arrays do not match its dialogues")
            states = np.stack(list(held.values()), axis=1, dtype=np.float32)
            if not np.isfinite(states).all():
                raise not_finite(str(path))
            yield from zip(numbers, np.split(states, ends[:-1]), strict=True)


def _check_complete(folder: Path, run: Run, rows: Mapping[int, Transcript]) -> None:
    missing = next((number for number in range(run.n_dialogues) if number not in rows), None)
    if missing is not None:
        raise InputError(
            f"{folder} holds {len(rows):,} of {run.n_dialogues:,} dialogues: finish it with"
            f" `extract --shard {missing % run.n_shards}/{run.n_shards}`"
        )
