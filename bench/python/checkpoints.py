"""Loading a safetensors file, and planning the load of a sharded checkpoint."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import torch
from load_shard import load_columns
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from timing import Cases, Result, Way, race
from torch.distributed.checkpoint import metadata
from torch.distributed.checkpoint.planner_helpers import create_read_items_for_chunk_list

import copyplan


@functools.cache
def model_folder() -> tempfile.TemporaryDirectory[str]:
    """It has a file of 4 GB, which writing leaves in the page cache."""
    folder = tempfile.TemporaryDirectory()
    shapes = [(4096, 4096)] * 4 + [(14336, 4096)] * 2 + [(4096, 14336)]
    weights = {
        f"layer{layer}.weight{number}": torch.randn(shape, device="cuda").bfloat16().cpu()
        for layer in range(8)
        for number, shape in enumerate(shapes)
    }
    save_file(weights, Path(folder.name) / "model.safetensors")
    return folder


def loading_case(ranks: int) -> Result:
    """Opens the file, and loads the last of `ranks` shards of each weight's columns."""
    path = Path(model_folder().name) / "model.safetensors"

    def by_slices() -> dict[str, torch.Tensor]:
        with safe_open(path, "pt", device="cuda") as file:
            slices = {name: file.get_slice(name) for name in file.keys()}
            return {
                name: whole[:, whole.get_shape()[1] // ranks * (ranks - 1) :].contiguous()
                for name, whole in slices.items()
            }

    baseline = "load_file" if ranks == 1 else "get_slice"
    theirs = by_slices if ranks > 1 else functools.partial(load_file, path, "cuda")
    ours = functools.partial(load_columns, path, ranks - 1, ranks, "cuda")
    expected, found = theirs(), ours()
    if not all(torch.equal(found[name], expected[name]) for name in expected):
        raise SystemExit("the loaded weights are wrong")
    del expected, found
    seconds = race({"ours": ours, baseline: theirs})
    return seconds["ours"], {"safetensors": (baseline, seconds[baseline])}


def planning_case(shards: int) -> Result:
    """Row shards to column shards, each on a GPU of its own. Both sides build their arguments."""
    side = 16 * shards
    rows = [((16, side), (16 * i, 0)) for i in range(shards)]
    columns = [((side, 16), (0, 16 * i)) for i in range(shards)]

    def ours() -> Any:
        dst, src = (
            [
                copyplan.Shard.described(*shard, element_bytes=4, memory=f"gpu{i}")
                for i, shard in enumerate(layout)
            ]
            for layout in (columns, rows)
        )
        return copyplan.plan_reshard(dst, src)

    def theirs() -> list[Any]:
        wanted, stored = (
            [
                metadata.ChunkStorageMetadata(torch.Size(at), torch.Size(shape))
                for shape, at in layout
            ]
            for layout in (columns, rows)
        )
        whole = metadata.TensorStorageMetadata(
            metadata.TensorProperties(), torch.Size((side, side)), stored
        )
        return list(create_read_items_for_chunk_list("weight", whole, wanted))

    results: dict[str, Any] = {}
    ways: dict[str, Way] = {
        "ours": lambda: results.update(ours=ours()["bytes"].sum()),
        "planner": lambda: results.update(theirs=len(theirs())),
    }
    seconds = race(ways)
    if results != {"ours": 4 * side * side, "theirs": shards * shards}:
        raise SystemExit("a plan is wrong")
    return seconds["ours"], {"planning": ("planner", seconds["planner"])}


def loading_cases() -> Cases:
    return {
        "safetensors, 4 GB, whole": functools.partial(loading_case, 1),
        "safetensors, 4 GB, an eighth of the columns": functools.partial(loading_case, 8),
    }


def planning_cases() -> Cases:
    return {"planning 512 row shards to 512 column shards": functools.partial(planning_case, 512)}
