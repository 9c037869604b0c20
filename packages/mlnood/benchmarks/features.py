"""ImageNet ResNet-18 features of the public images, extracted once into the work folder."""

from pathlib import Path

import numpy as np

from assaykit import artifacts

BACKBONE = "timm/resnet18.a1_in1k"
FILES = {"CIFAR-10": "cifar4k.npz", "Fashion-MNIST": "fashion10k.npz"}
PER_CLASS, SIDE = 400, 128


def load(name: str, data: Path, work: Path) -> tuple[np.ndarray, np.ndarray]:
    """Features and labels of the first 400 images of each class."""
    with np.load(data / FILES[name]) as file:
        x, y = file["x"], file["y"]
    rows = np.concatenate([np.flatnonzero(y == label)[:PER_CLASS] for label in range(10)])
    kept = work / f"{Path(FILES[name]).stem}-resnet18-{SIDE}px-{PER_CLASS}.npy"
    if not kept.exists():
        features = _extract(x[rows])
        with artifacts.replacing(kept) as file:
            np.save(file, features)
    return np.load(kept), y[rows]


def _extract(images: np.ndarray) -> np.ndarray:
    import torch
    import torchvision
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = torchvision.models.resnet18()  # timm's ResNet-18 has the same layers and names
    model.load_state_dict(load_file(hf_hub_download(BACKBONE, "model.safetensors")))
    model.fc = torch.nn.Identity()
    model.eval().to(memory_format=torch.channels_last)
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    parts = []
    with torch.inference_mode():
        for batch in torch.from_numpy(images).split(32):
            large = torch.nn.functional.interpolate(batch / 255, SIDE, mode="bicubic")
            pixels = normalise(large.clamp(0, 1).expand(-1, 3, -1, -1))
            parts.append(model(pixels.contiguous(memory_format=torch.channels_last)).numpy())
    return np.concatenate(parts)
