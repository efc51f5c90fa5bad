"""`torch.compile(backend="heddle")` under DDP and FSDP, in two processes over gloo."""

import copy

import pytest
import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.nn.parallel import DistributedDataParallel

import heddle

RANKS = 2


class Block(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.up, self.inner, self.down = nn.Linear(16, 32), inner, nn.Linear(32, 16)

    def forward(self, x):
        return x + self.down(self.inner(nn.functional.gelu(self.up(x))))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Block(nn.LayerNorm(32)), Block(nn.Tanh())

    def forward(self, x):
        return self.second(self.first(x))


def sharded(model):
    mesh = init_device_mesh("cpu", (RANKS,))
    fully_shard(model.first, mesh=mesh)
    return fully_shard(model, mesh=mesh)


WRAPPERS = {
    # Buckets this small make Dynamo split the graph, so that gradients travel early.
    "ddp": lambda model: DistributedDataParallel(model, bucket_cap_mb=0.002),
    "fully_shard": sharded,
    "fsdp": lambda model: FullyShardedDataParallel(
        model, device_id=torch.device("cpu"), use_orig_params=True
    ),
}


def losses_of(model, x, y):
    optimiser, losses = torch.optim.SGD(model.parameters(), 0.1), []
    for _ in range(3):
        optimiser.zero_grad()
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def train(rank, wrapper, store):
    distributed._DEFAULT_FIRST_BUCKET_BYTES = 1024
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    model = Model()
    x, y = torch.randn(2, 16 * RANKS, 16)
    wanted = losses_of(copy.deepcopy(model), x, y)
    compiled = torch.compile(WRAPPERS[wrapper](model), backend="heddle")
    losses = losses_of(compiled, x.chunk(RANKS)[rank], y.chunk(RANKS)[rank])
    distributed.all_reduce(losses)
    torch.testing.assert_close(losses / RANKS, wanted)
    with heddle.torch.report() as report:
        compiled(x.chunk(RANKS)[rank]).sum().backward()
    assert report.kernels, report
    assert not {"aten.mm", "aten.addmm", "aten.gelu"} & report.pytorch_ops.keys(), report
    distributed.destroy_process_group()


@pytest.mark.thorough
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_two_ranks_train_as_one_process_does(wrapper, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train, (wrapper, tmp_path / "store"), RANKS)
