"""The experiment of frameworks_numpy, in torch's usual loop. Expect 98% or more in 2 epochs.

Exercises: 1. Take out zero_grad. What does torch do with gradients that common does not?
2. Give the loader num_workers=2. Do the losses change?
"""

from dataset.adapters.torch import loader  # first, as it says how to install torch

# isort: split
import torch
from torch import nn

from ch_examples._lesson import run
from ch_examples.frameworks_numpy import Experiment, Result, report
from common.exchange import to_torch


def train(experiment: Experiment) -> Result:
    model = nn.Sequential(
        nn.Conv2d(1, 16, 5), nn.MaxPool2d(2), nn.ReLU(),
        nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU(),
        nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, 10),
    )  # fmt: skip
    model.load_state_dict(to_torch(experiment.network).state_dict())  # NumPy's initial weights

    optimizer = torch.optim.SGD(model.parameters(), experiment.learning_rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, experiment.steps)
    batches, losses = loader(experiment.batches), []
    for epoch in range(1, experiment.epochs + 1):
        for x, t in batches:
            optimizer.zero_grad()
            loss = nn.CrossEntropyLoss()(model(x), t)
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        print(f"epoch {epoch}/{experiment.epochs}  loss {sum(losses[-20:]) / 20:.4f}", flush=True)

    with torch.no_grad():
        right = sum(
            (model(x).argmax(1) == t).sum().item() for x, t in loader(experiment.test_batches)
        )
    return losses, right / experiment.test_batches.sample_count


if __name__ == "__main__":
    run(lambda lesson: report(lesson, "torch", train), __doc__)
