"""An experiment: MAML (Finn, Abbeel and Levine, 2017) learns to learn from ten points.

Each task is a sine wave with a height and a shift of its own. Three networks get ten points of a
new wave, and ten steps of gradient descent on them. They differ only in their first weights:

    plain training   random weights
    fine-tuning      weights that were trained to fit all the earlier waves at once
    MAML             weights that were trained to fit each earlier wave after a step on its points

The last two see the same number of earlier waves. MAML's loss has a gradient step inside it, so its
own gradient is a second derivative. Expect its error to be the lowest, in about 2 minutes.

Exercises: 1. Put stop_gradient around the gradients in `after_a_step`. How much is lost?
2. Test on waves of twice the frequency. What has MAML really learned?
"""

import numpy as np

from ch_examples._lesson import Array, Lesson, mean_and_spread, panels, run
from common.autograd import functional_call, grad
from common.build import affine
from common.layers import Relu
from common.network import Sequential
from common.optimizer import Adam

SHOTS, WAVES_IN_A_STEP, STEPS, INNER_RATE = 10, 4, 10, 0.01
LINE = np.linspace(-5, 5, 100)[:, None]
Params = dict[str, Array]


class Wave:
    def __init__(self) -> None:
        self.height, self.shift = np.random.uniform(0.1, 5), np.random.uniform(0, np.pi)

    def at(self, x: Array) -> tuple[Array, Array]:
        return x, self.height * np.sin(x + self.shift)

    def points(self) -> tuple[Array, Array]:
        return self.at(np.random.uniform(-5, 5, (SHOTS, 1)))


def error(params: Params, model: Sequential, x: Array, y: Array) -> Array:
    return np.mean((functional_call(model, params, x / 3) - y) ** 2)


def after_a_step(
    params: Params, model: Sequential, points: tuple[Array, ...], rate: float
) -> Params:
    grads = grad(error)(params, model, *points)
    return {key: params[key] - rate * grads[key] for key in params}


def error_as_it_is(model: Sequential, wave: Wave) -> Array:
    return error(model.params, model, *map(np.concatenate, zip(wave.points(), wave.points())))


def error_after_a_step(model: Sequential, wave: Wave) -> Array:
    return error(
        after_a_step(model.params, model, wave.points(), INNER_RATE), model, *wave.points()
    )


METHODS = {"plain training": None, "fine-tuning": error_as_it_is, "MAML": error_after_a_step}


def first_weights(method: str, steps: int) -> Sequential:
    model = Sequential([affine(1, 40), Relu(), affine(40, 40), Relu(), affine(40, 1)])
    optimizer, loss = Adam(), METHODS[method]
    if loss is None:
        return model
    for step in range(steps):
        optimizer.lr, waves = 0.01 * (1 - step / steps), [Wave() for _ in range(WAVES_IN_A_STEP)]
        grads = grad(lambda model, waves: sum(loss(model, wave) for wave in waves))(model, waves)
        optimizer.update(model.params, grads)
    return model


def adapted(model: Sequential, points: tuple[Array, ...], rate: float) -> Params:
    params = dict(model.params)
    for _ in range(STEPS):
        params = after_a_step(params, model, points, rate)
    return params


def mean_error(model: Sequential, waves: list[Wave], rate: float) -> float:
    with np.errstate(all="ignore"):  # too high a rate flies off
        errors = [error(adapted(model, w.points(), rate), model, *w.at(LINE)) for w in waves]
    return float(np.nan_to_num(np.mean(errors), nan=np.inf))


def main(lesson: Lesson) -> None:
    steps, count = (500, 8) if lesson.quick else (1000, 40)
    validation, test = ([Wave() for _ in range(count)] for _ in range(2))
    shown = max(test, key=lambda wave: wave.height)
    points = shown.points()
    figure, (axes,) = panels()
    axes.plot(*shown.at(LINE), "k:", label="a new wave")
    axes.plot(*points, "ko", label="its ten points")
    for method in METHODS:
        errors = []
        for seed in lesson.each_seed(1 if lesson.quick else 3):
            np.random.seed(seed + 1000)  # so that the earlier waves are not the test's
            model = first_weights(method, steps)
            rate = min([0.003, 0.01, 0.03], key=lambda rate: mean_error(model, validation, rate))
            errors.append(mean_error(model, test, rate))
        print(f"{method}: squared error {mean_and_spread(errors, '.2f')}", flush=True)
        axes.plot(
            LINE, functional_call(model, adapted(model, points, rate), LINE / 3), label=method
        )
    axes.set(title=f"After {STEPS} steps on ten points", xlabel="x", ylabel="y")
    axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    lesson.save(figure, "experiment_maml")


if __name__ == "__main__":
    run(main, __doc__, fashion=False, compares=True)
