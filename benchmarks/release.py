"""A training step beside another checkout's: python -m benchmarks.release OTHER_CHECKOUT

Each side runs in a process of its own, and they take turns. The targets are for release 802e8e7.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measure import report

# For each line that it is sent, this prints the shortest of some steps' times.
_WORKER = """
import sys, time
if sys.argv[1] == "True":
    sys.modules["threadpoolctl"] = None
import numpy as np
from ch_examples import ch10_recurrent, ch11_attention, ch13_language_model as ch13
from ch_examples import ch14_diffusion as ch14
from ch_examples.ch09_autograd import TwoLayers
from common.convnets import DeepConvNet, SimpleConvNet
from common.functions import softmax_loss
from common.multi_layer_net import MultiLayerNet
from common.network import Sequential
from common.optimizer import Adam
from mnist import load_mnist
(x, t), _ = load_mnist(flatten=False, cache=False)
x, t, texts = x[:100], t[:100], np.random.randint(138, size=(100, 37))
u_net = Sequential([ch14.UNet()], loss=ch14.mean_square, dtype="f4")
network, x, t = {
    "MLP": (MultiLayerNet(784, [100, 100], 10, dtype="f4"), x, t),
    "MLP, loss function": (MultiLayerNet(784, [100, 100], 10, dtype="f4", loss=softmax_loss), x, t),
    "MLP as a formula": (Sequential([TwoLayers()], dtype="f4"), x.reshape(100, -1), t),
    "SimpleConvNet": (SimpleConvNet(dtype="f4"), x, t),
    "DeepConvNet": (DeepConvNet(dtype="f4"), x, t),
    "LSTM": (ch10_recurrent.make_network(), x[:, 0], t),
    "Transformer": (ch11_attention.make_network(), x, t),
    "GPT": (Sequential([ch13.GPT(138, 36)], dtype="f4"), texts[:, :-1], texts[:, 1:]),
    "U-Net": (u_net, ch14.add_noise(x, t), x),
}[sys.argv[2]]
optimizer = Adam(1e-5)  # so that the one batch is not learned by heart
for _ in sys.stdin:
    times = []
    while len(times) < 4 or sum(times) < 0.1:
        start = time.perf_counter()
        optimizer.update(network.params, network.gradient(x, t))
        times.append(time.perf_counter() - start)
    print(min(times), flush=True)
"""
CASES = [  # the network, whether it has NumPy alone, and the target
    *[(name, False, 1.05) for name in ("MLP", "MLP, loss function", "MLP as a formula")],
    *[(name, False, 1.05) for name in ("SimpleConvNet", "DeepConvNet", "LSTM", "Transformer")],
    ("GPT", False, 0.95),
    ("U-Net", False, 0.95),
    ("MLP", True, 1.05),
]


def step_seconds(checkouts: list[Path], network: str, alone: bool) -> list[float]:
    command = [sys.executable, "-c", _WORKER, str(alone), network]
    pipe, times = subprocess.PIPE, [list[float]() for _ in checkouts]
    with ExitStack() as stack:
        workers = [
            stack.enter_context(subprocess.Popen(command, cwd=path, stdin=pipe, stdout=pipe))
            for path in checkouts
        ]
        for _ in range(15):
            for worker, record in zip(workers, times):
                assert worker.stdin and worker.stdout
                time.sleep(0.15)  # until the other side's threads have stopped spinning
                worker.stdin.write(b"\n")
                worker.stdin.flush()
                record.append(float(worker.stdout.readline()))
    return list(map(statistics.median, times))


def main(other: Path) -> None:
    for network, alone, target in CASES:
        ours, theirs = step_seconds([Path(__file__).parents[1], other], network, alone)
        work = f"{network}{', NumPy alone' * alone}"
        report(work, ours, theirs, "ms", at_most=target)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
