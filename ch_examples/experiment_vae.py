"""An experiment: a variational autoencoder (Kingma and Welling, 2014) draws new digits.

The encoder gives each image a small cloud of codes: a mean and a variance. The decoder must draw
the image again from any code in that cloud. A second loss, the KL term, pulls every cloud towards
the standard normal distribution. So afterwards a random code from it decodes to a digit. Expect a
whole loss of about 104 in 2.5 minutes, and soft but recognisable digits.

Exercises: 1. Leave the KL term out of `whole_loss`. Which picture gets better, and which worse?
2. Set CODE_SIZE to 2, and draw the digits of a grid of codes.
"""

import numpy as np

from ch_examples._lesson import Array, Lesson, run
from common.autograd import AutoLayer, value_and_grad
from common.build import affine
from common.functions import relu, sigmoid
from common.layers import Relu
from common.network import Sequential
from common.optimizer import Adam
from dataset import plot
from dataset.batches import Batches

CODE_SIZE = 8


class VAE(AutoLayer):
    """Gives the scores of the pixels, and each image's cloud. The gradients are automatic."""

    def __init__(self) -> None:
        encoder = [affine(784, 512), Relu(), affine(512, 256), Relu(), affine(256, 2 * CODE_SIZE)]
        decoder = [affine(CODE_SIZE, 256), Relu(), affine(256, 512), Relu(), affine(512, 784)]
        self.encoder = Sequential(encoder, dtype=np.float32)
        self.decoder = Sequential(decoder, dtype=np.float32)

    def formula(self, x: Array) -> tuple[Array, Array, Array]:
        mean, log_variance = np.split(self.encoder(x), 2, axis=1)  # each (N, CODE_SIZE)
        noise = np.random.randn(*mean.shape).astype(x.dtype)
        code = mean + np.exp(log_variance / 2) * noise  # one random code from each cloud
        return self.decoder(code), mean, log_variance


def drawing_loss(scores: Array, x: Array) -> Array:
    """-x log y - (1 - x) log(1 - y) for y = sigmoid(scores), in a form that never takes log 0."""
    return np.sum(relu(scores) + np.log1p(np.exp(-abs(scores))) - x * scores) / len(x)


def kl_loss(mean: Array, log_variance: Array) -> Array:
    return np.sum(mean**2 + np.exp(log_variance) - 1 - log_variance) / (2 * len(mean))


def whole_loss(vae: VAE, x: Array) -> Array:
    scores, mean, log_variance = vae(x)
    return drawing_loss(scores, x) + kl_loss(mean, log_variance)


def main(lesson: Lesson) -> None:
    (x_train, _), (x_test, _) = lesson.load()
    vae = VAE()

    batches, optimizer = Batches(x_train, batch_size=100, seed=lesson.seed), Adam()
    epochs = 2 if lesson.quick else 15
    for epoch in range(epochs):
        optimizer.lr, losses = 0.002 * (1 - epoch / epochs), []
        for x in batches:
            loss, grads = value_and_grad(whole_loss)(vae, x)
            optimizer.update(vae.params, grads)
            losses.append(loss)
        print(f"epoch {epoch + 1}/{epochs}  loss {np.mean(losses):.1f}", flush=True)

    scores, mean, log_variance = vae(x_test)
    drawing, kl = drawing_loss(scores, x_test), kl_loss(mean, log_variance)
    print(f"test loss {drawing + kl:.1f} = drawing {drawing:.1f} + KL {kl:.1f}")
    # The loss holds the sigmoid, so the scores need it before they are pixels.
    figure = plot.grid(np.concatenate([x_test[:10], sigmoid(scores[:10])]))
    figure.suptitle("Test images, and below them the same from their codes")
    lesson.save(figure, "experiment_vae_drawn_again")
    figure = plot.grid(sigmoid(vae.decoder(np.random.randn(60, CODE_SIZE))), count=60)
    figure.suptitle("New images, from random codes")
    lesson.save(figure, "experiment_vae_samples")


if __name__ == "__main__":
    run(main, __doc__)
