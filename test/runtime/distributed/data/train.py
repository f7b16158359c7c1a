"""Trains on a share of each batch, and saves from rank 0: FOLDER FIRST_EPOCH LAST_EPOCH [sharded].

Only rank 0 starts from the right weights, so the others depend on `parameter_broadcast`.
"""

import sys

import mindspore as ms
import numpy as np
from mindspore import communication, dataset, nn

folder, first, last, is_sharded = (
    sys.argv[1],
    int(sys.argv[2]),
    int(sys.argv[3]),
    sys.argv[4:] != [],
)
communication.init()
rank, size = communication.get_rank(), communication.get_group_size()
ms.set_auto_parallel_context(
    parallel_mode="data_parallel",
    gradients_mean=True,
    parameter_broadcast=True,
    enable_parallel_optimizer=is_sharded,
)
rng = np.random.default_rng(0)
columns = rng.standard_normal((24, 2, 3, 3), np.float32), rng.integers(0, 5, 24, np.int32)
data = dataset.NumpySlicesDataset(columns, shuffle=False, num_shards=size, shard_id=rank)
data = data.batch(12 // size)

RECIPES = {
    "adam": (ms.GRAPH_MODE, lambda weights: nn.Adam(weights, 0.01, eps=1e-3)),
    "lamb": (ms.PYNATIVE_MODE, lambda weights: nn.Lamb(weights, 0.01, eps=1e-3)),
    "sgd": (ms.GRAPH_MODE, lambda weights: nn.SGD(weights, 0.1, weight_decay=0.1)),
}
for name, (mode, optimizer_of) in RECIPES.items():
    ms.set_context(mode=mode)
    ms.set_seed(rank)
    layers = nn.Conv2d(2, 7, 3), nn.SyncBatchNorm(7), nn.ReLU(), nn.Flatten(), nn.Dense(63, 5)
    net = nn.SequentialCell(*layers)
    optimizer = optimizer_of(net.trainable_params())
    scaling = ms.amp.DynamicLossScaleManager(8) if name == "sgd" else None
    model = ms.Model(net, nn.CrossEntropyLoss(), optimizer, loss_scale_manager=scaling)
    if first:
        ms.load_checkpoint(f"{folder}/{first}/{name}-{first}_2.ckpt", model.train_network)
    if is_sharded and name == "adam":
        assert optimizer.moment1[0].size == -(-net[0].weight.size // size)
    config = ms.CheckpointConfig(save_checkpoint_steps=2)
    saving = [ms.ModelCheckpoint(name, f"{folder}/{last}", config)] if rank == 0 else []
    model.train(last, data, saving, initial_epoch=first)
