"""Loads one tensor-parallel rank's shard of each weight in a safetensors file."""

import json
import mmap
import tempfile
from pathlib import Path

import torch
from safetensors.torch import save_file

import copyplan

DTYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}


def mapped_tensors(path: Path) -> dict[str, torch.Tensor]:
    """Views of the file. Nothing is read until it is copied."""
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    body = torch.frombuffer(data, dtype=torch.uint8, offset=start)
    return {
        name: body[slice(*entry["data_offsets"])].view(DTYPES[entry["dtype"]]).view(entry["shape"])
        for name, entry in header.items()
    }


def load_columns(path: Path, rank: int, ranks: int, device: str) -> dict[str, torch.Tensor]:
    stored = {name: whole.chunk(ranks, -1)[rank] for name, whole in mapped_tensors(path).items()}
    loaded = [torch.empty(part.shape, dtype=part.dtype, device=device) for part in stored.values()]
    copyplan.copy(loaded, list(stored.values()))
    return dict(zip(stored, loaded, strict=True))


def main() -> None:
    weights = {f"layer{i}": torch.randn(256, 512).bfloat16() for i in range(4)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.safetensors"
        save_file(weights, path)
        shards = load_columns(path, 1, 4, "cuda" if torch.cuda.is_available() else "cpu")
    assert all(torch.equal(shards[name].cpu(), weights[name][:, 128:256]) for name in weights)


if __name__ == "__main__":
    main()
