"""Recurrences that walk packed sequences a chunk at a time. Tensors are [token, head, feature]."""

import triton
import triton.language as tl


@triton.jit
def mamba_scan(x, dt, rates, b, c, y, starts, H: tl.constexpr, GROUPS: tl.constexpr, D: tl.constexpr,
               STATE: tl.constexpr, CHUNK: tl.constexpr):
    """Mamba 2: h = exp(rate * dt) * h + dt * b.T @ x, and y = c @ h."""
    head, sequence = tl.program_id(0), tl.program_id(1)
    start, end = tl.load(starts + sequence), tl.load(starts + sequence + 1)
    rate = tl.load(rates + head)
    i = tl.arange(0, CHUNK)
    h = tl.zeros((STATE, D), tl.float32)
    for t0 in range(start, end, CHUNK):
        t = t0 + i
        ok = t[:, None] < end
        own = (t[:, None] * H + head) * D + tl.arange(0, D)[None, :]
        shared = (t[:, None] * GROUPS + head // (H // GROUPS)) * STATE + tl.arange(0, STATE)[None, :]
        tx = tl.load(x + own, ok, other=0.0)
        tb, tc = tl.load(b + shared, ok, other=0.0), tl.load(c + shared, ok, other=0.0)
        step = tl.load(dt + t * H + head, t < end, other=0.0)
        g, total = tl.cumsum(step * rate, 0), tl.sum(step * rate, 0)
        weights = tl.where(i[None, :] <= i[:, None], tl.exp(g[:, None] - g[None, :]) * step[None, :], 0.0)
        carried = tl.dot(tc, h.to(tx.dtype)) * tl.exp(g)[:, None]
        tl.store(y + own, tl.dot((tl.dot(tc, tl.trans(tb)) * weights).to(tx.dtype), tx, carried), ok)
        h = tl.dot(tl.trans(tb), (tx * (tl.exp(total - g) * step)[:, None]).to(tx.dtype), h * tl.exp(total))


@triton.jit
def delta_states(k, w, u, gates, states, corrected, starts, first_chunks, H: tl.constexpr, D: tl.constexpr,
                 BV: tl.constexpr, CHUNK: tl.constexpr):
    """The gated delta rule. It stores the state h before each chunk, and u - w @ h."""
    head, sequence = tl.program_id(1), tl.program_id(2)
    start, end = tl.load(starts + sequence), tl.load(starts + sequence + 1)
    d, columns = tl.arange(0, D), tl.program_id(0) * BV + tl.arange(0, BV)
    state = states + ((tl.load(first_chunks + sequence) * H + head) * D + d[:, None]) * D + columns[None, :]
    h = tl.zeros((D, BV), tl.float32)
    for t0 in range(start, end, CHUNK):
        t = t0 + tl.arange(0, CHUNK)
        rows, ok = (t[:, None] * H + head) * D, t[:, None] < end
        rounded = h.to(k.dtype.element_ty)
        tl.store(state, rounded)
        state += H * D * D
        tw = tl.load(w + rows + d[None, :], ok, other=0.0)
        tv = tl.load(u + rows + columns[None, :], ok, other=0.0) - tl.dot(tw, rounded)
        tl.store(corrected + rows + columns[None, :], tv, ok)
        g = tl.load(gates + t * H + head, t < end, other=0.0)
        last = tl.load(gates + (tl.minimum(t0 + CHUNK, end) - 1) * H + head)
        tk = tl.load(k + rows + d[None, :], ok, other=0.0)
        h = tl.dot(tl.trans(tk), (tv * tl.exp2(last - g)[:, None]).to(tk.dtype), h * tl.exp2(last))
