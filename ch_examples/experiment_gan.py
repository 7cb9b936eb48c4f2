"""An experiment: a generative adversarial network (Goodfellow and others, 2014) draws new digits.

Two networks compete. The discriminator learns to tell real images from the generator's. The
generator turns noise into images, and learns from the discriminator's gradient how to be taken for
real. It never sees a real image. Expect recognisable digits in 3 minutes. The losses do not fall
as usual, since each network's task gets harder as the other improves: judge by the pictures.

Exercises: 1. Give the discriminator ten times the learning rate. What happens to the two losses?
2. Draw the images along a straight line between two noise vectors.
"""

import numpy as np

from ch_examples._lesson import Array, Lesson, run
from common.autograd import value_and_grad
from common.build import affine, batch_norm
from common.layers import Dropout, LeakyRelu, Relu, SigmoidWithLoss, Tanh
from common.network import Sequential
from common.optimizer import Adam
from dataset import plot
from dataset.batches import Batches
from dataset.transforms import ToSigned

NOISE_SIZE = 32


def make_networks() -> tuple[Sequential, Sequential]:
    generator = [
        affine(NOISE_SIZE, 256), batch_norm(256), Relu(),
        affine(256, 512), batch_norm(512), Relu(),
        affine(512, 784), Tanh(),  # pixels from -1 to 1
    ]  # fmt: skip
    discriminator = [
        affine(784, 256), LeakyRelu(0.2), Dropout(0.2),
        affine(256, 256), LeakyRelu(0.2), Dropout(0.2),
        affine(256, 1),  # a score for "real"
    ]  # fmt: skip
    return Sequential(generator, dtype=np.float32), Sequential(discriminator, dtype=np.float32)


def noise(count: int) -> Array:
    return np.random.randn(count, NOISE_SIZE)


def discriminator_loss(discriminator: Sequential, real: Array, fake: Array) -> Array:
    """It should say yes to the real images, and no to the others."""
    yes, no = np.ones(len(real)), np.zeros(len(fake))
    return SigmoidWithLoss()(discriminator(np.concatenate([real, fake])), np.concatenate([yes, no]))


def generator_loss(generator: Sequential, discriminator: Sequential, count: int) -> Array:
    """It wants a yes. The gradient flows back through both networks, and trains only the first."""
    scores = discriminator(generator(noise(count)), train_flg=True)  # with its dropout
    return SigmoidWithLoss()(scores, np.ones(count))


def main(lesson: Lesson) -> None:
    (x_train, _), _ = lesson.load()
    generator, discriminator = make_networks()
    for_generator, for_discriminator = Adam(beta1=0.5), Adam(beta1=0.5)
    batches = Batches(x_train, batch_size=100, seed=lesson.seed, transform=ToSigned())
    epochs = 2 if lesson.quick else 15
    for epoch in range(epochs):
        for_generator.lr = for_discriminator.lr = 0.001 * (1 - epoch / epochs)
        losses = []
        for real in batches:
            fake = generator(noise(len(real)), train_flg=True)
            mistakes, grads = value_and_grad(discriminator_loss)(discriminator, real, fake)
            for_discriminator.update(discriminator.params, grads)

            refusals, grads = value_and_grad(generator_loss)(generator, discriminator, len(real))
            for_generator.update(generator.params, grads)
            losses.append((mistakes, refusals))
        means = "discriminator loss {:.3f}  generator loss {:.3f}".format(*np.mean(losses, axis=0))
        print(f"epoch {epoch + 1}/{epochs}  {means}", flush=True)

    if lesson.quick:
        print("A quick run only shows that the code runs. Its pictures are still noise.")
    figure = plot.grid((generator.predict(noise(60)) + 1) / 2, count=60)
    figure.suptitle("New images, from noise")
    lesson.save(figure, "experiment_gan_samples")


if __name__ == "__main__":
    run(main, __doc__)
