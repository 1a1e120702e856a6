"""Swaps a request's blocks of a paged KV cache out to the host, and back into other blocks."""

import torch

import copyplan

has_gpu = torch.cuda.is_available()
device = "cuda" if has_gpu else "cpu"

# A layer is [keys or values, block, token, head, channel].
layers = [torch.randn(2, 64, 16, 4, 32, device=device).half() for _ in range(8)]
swap = [torch.empty(2, 32, 16, 4, 32, dtype=torch.half, pin_memory=has_gpu) for _ in layers]
blocks, slots, new_blocks = [7, 41, 3], [0, 1, 9], [12, 13, 50]
done = copyplan.copy(swap, layers, dst_index=slots, src_index=blocks, axis=1, non_blocking=True)
done.wait()
copyplan.copy(layers, swap, dst_index=new_blocks, src_index=slots, axis=1)

for layer in layers:
    assert torch.equal(layer[:, new_blocks], layer[:, blocks])
