"""Loops of products inside loops that carry a state, as in linear attention."""

import torch
import triton
import triton.language as tl


@triton.jit
def recur(w, k, out, chunks, steps):
    rows, wide = tl.arange(0, 16), tl.arange(0, 64)
    state = tl.load(out + wide[:, None] * 16 + rows[None, :])
    for chunk in range(chunks):
        update = tl.zeros([64, 16], tl.float32)
        for step in range(steps):
            at = (chunk * steps + step) * 16 + rows
            mixed = tl.dot(tl.load(w + at[:, None] * 64 + wide[None, :]), state)
            update = tl.dot(tl.load(k + wide[:, None] + at[None, :] * 64), mixed, update)
        state += update
    tl.store(out + wide[:, None] * 16 + rows[None, :], state)


def test_a_state_is_read_before_a_ring_takes_its_memory(run_both):
    """LLVM would sink the loads of the state into the inner loop's preheader, past a barrier."""
    w, k = torch.randn(2, 3, 32, 64) / 8
    state = torch.randn(64, 16)
    out = state.clone()
    run_both(recur, (1,), w, k, out, 3, 2, num_warps=8)
    for chunk in range(3):
        state = state + k[chunk].T @ (w[chunk] @ state)
    torch.testing.assert_close(out, state, atol=3e-2, rtol=0)
