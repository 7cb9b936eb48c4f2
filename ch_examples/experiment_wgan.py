"""An experiment: a convolutional GAN with a gradient penalty (Gulrajani and others, 2017).

The critic learns to score real images higher than the generator's. With no limit it would just
scale its scores up. So a penalty keeps the slope of its score near 1, at points between real and
drawn images. That slope is a gradient, and so training on the penalty takes a gradient of a
gradient. The gap between the two scores then measures how far the drawn images are from the real
ones. Expect all ten digits, some of them rough, in under 3 minutes.

Exercises: 1. Set PENALTY to 0. What happens to the gap, and to the pictures? 2. Draw with
`generator` in place of `average`.
"""

import copy

import numpy as np

from ch_examples._lesson import Array, Lesson, run
from ch_examples._samples import draw_rows, read
from common.autograd import grad, value_and_grad
from common.build import affine, batch_norm, convolution, transposed_convolution
from common.layers import LeakyRelu, Relu, Reshape, Sigmoid
from common.network import Sequential
from common.optimizer import Adam
from dataset.batches import Batches

NOISE_SIZE, BATCH_SIZE, PENALTY = 24, 48, 10


def make_networks() -> tuple[Sequential, Sequential]:
    generator = [
        affine(NOISE_SIZE, 128), batch_norm(128), Relu(),
        affine(128, 24 * 7 * 7), Reshape(24, 7, 7), batch_norm(24), Relu(),
        transposed_convolution(24, 12, 4, stride=2, pad=1), Relu(),  # 14 x 14
        transposed_convolution(12, 1, 4, stride=2, pad=1), Sigmoid(),  # 28 x 28
    ]  # fmt: skip
    critic = [  # with no batch normalisation, since the penalty is on each image's own slope
        convolution(1, 12, 4, stride=2, pad=1), LeakyRelu(0.2),  # 14 x 14
        convolution(12, 24, 4, stride=2, pad=1), LeakyRelu(0.2),  # 7 x 7
        affine(24 * 7 * 7, 128), LeakyRelu(0.2),
        affine(128, 1),
    ]  # fmt: skip
    return Sequential(generator, dtype=np.float32), Sequential(critic, dtype=np.float32)


def noise(count: int) -> Array:
    return np.random.randn(count, NOISE_SIZE)


def critic_loss(critic: Sequential, real: Array, fake: Array) -> tuple[Array, Array]:
    """The loss, and the gap."""
    share = np.random.rand(len(real), 1, 1, 1).astype(np.float32)
    slope = grad(lambda x: np.sum(critic(x)))(share * real + (1 - share) * fake)  # (N, 1, 28, 28)
    steepness = np.linalg.norm(slope.reshape(len(real), -1), axis=1)
    gap = np.mean(critic(real)) - np.mean(critic(fake))
    return -gap + PENALTY * np.mean((steepness - 1) ** 2), gap


def generator_loss(generator: Sequential, critic: Sequential) -> Array:
    return -np.mean(critic(generator(noise(BATCH_SIZE))))


def train(images: Array, epochs: int, seed: int) -> Sequential:
    """Gives a moving average of the generator, which draws more evenly than any one step's."""
    generator, critic = make_networks()
    for_generator, for_critic = Adam(beta1=0.5, beta2=0.9), Adam(beta1=0.5, beta2=0.9)
    average = copy.deepcopy(generator)
    weights, averages = generator.named_weights(), average.named_weights()
    batches = Batches(images, batch_size=BATCH_SIZE, seed=seed, drop_last=True)
    for epoch in range(epochs):
        for_generator.lr = for_critic.lr = 0.002 * (1 - epoch / epochs)
        gaps = []
        for step, real in enumerate(batches):
            fake = generator(noise(BATCH_SIZE), train_flg=True)
            (_, gap), grads = value_and_grad(critic_loss, has_aux=True)(critic, real, fake)
            for_critic.update(critic.params, grads)
            gaps.append(gap)
            if step % 2:  # the critic should stay ahead
                for_generator.update(generator.params, grad(generator_loss)(generator, critic))
                for name, w in averages.items():
                    w += 0.02 * (weights[name] - w)
        print(f"epoch {epoch + 1}/{epochs}  gap {np.mean(gaps):.2f}", flush=True)
    return average


def main(lesson: Lesson) -> None:
    (x_train, _), _ = lesson.load(flatten=False)
    average = train(x_train, epochs=2 if lesson.quick else 3, seed=lesson.seed)
    if lesson.quick:
        print("A quick run only shows that the code runs. Its pictures are still blots.")
    images = average(noise(200 if lesson.quick else 1000))[:, 0]
    shares = np.bincount(read(images), minlength=10) / len(images)
    print("read as", "  ".join(f"{digit}: {share:.0%}" for digit, share in enumerate(shares)))
    lesson.save(draw_rows(images[:80], "New images, from noise"), "experiment_wgan_samples")


if __name__ == "__main__":
    run(main, __doc__, fashion=False)
