"""An experiment: a variational autoencoder (Kingma and Welling, 2014) draws new digits.

The encoder gives each image a small cloud of codes: a mean and a variance. The decoder must draw
the image again from any code in that cloud. A second loss, the KL term, pulls every cloud towards
the standard normal distribution. So afterwards a random code from it decodes to a digit. Expect a
whole loss of about 104 in two minutes, and soft but recognisable digits.

Exercises: 1. Leave out the KL term's gradients. Which picture gets better, and which worse?
2. Set CODE_SIZE to 2, and draw the digits of a grid of codes.
"""

import numpy as np

from ch_examples._lesson import Array, Lesson, run
from common.build import affine
from common.functions import sigmoid
from common.layers import Relu, SigmoidWithLoss
from common.network import Sequential
from common.optimizer import Adam
from dataset import plot
from dataset.batches import Batches

CODE_SIZE = 8


class Sample:
    """From (N, 2 * CODE_SIZE) means and log variances to one random code for each image."""

    def forward(self, x: Array) -> Array:
        self.mean, log_variance = np.split(x, 2, axis=1)
        self.std = np.exp(log_variance / 2)
        self.noise = np.random.randn(*self.mean.shape).astype(x.dtype)
        self.kl = np.sum(self.mean**2 + self.std**2 - 1 - log_variance) / (2 * len(x))
        return self.mean + self.std * self.noise

    def backward(self, dout: Array) -> Array:
        """Each gradient has a part from the decoder, and then a part from the KL term."""
        dmean = dout + self.mean / len(dout)
        dlog_variance = dout * self.noise * self.std / 2 + (self.std**2 - 1) / (2 * len(dout))
        return np.concatenate([dmean, dlog_variance], axis=1)


def main(lesson: Lesson) -> None:
    (x_train, _), (x_test, _) = lesson.load()
    encoder = [affine(784, 512), Relu(), affine(512, 256), Relu(), affine(256, 2 * CODE_SIZE)]
    sample = Sample()
    decoder = Sequential(
        [affine(CODE_SIZE, 256), Relu(), affine(256, 512), Relu(), affine(512, 784)]
    )
    vae = Sequential([*encoder, sample, decoder], loss=SigmoidWithLoss(), dtype=np.float32)

    batches, optimizer = Batches(x_train, batch_size=100, seed=lesson.seed), Adam()
    epochs = 2 if lesson.quick else 15
    for epoch in range(epochs):
        optimizer.lr, losses = 0.002 * (1 - epoch / epochs), []
        for x in batches:
            optimizer.update(vae.params, vae.gradient(x, x))
            losses.append(vae.last_loss + sample.kl)
        print(f"epoch {epoch + 1}/{epochs}  loss {np.mean(losses):.1f}", flush=True)

    drawing = vae.loss(x_test, x_test)
    print(f"test loss {drawing + sample.kl:.1f} = drawing {drawing:.1f} + KL {sample.kl:.1f}")
    # The loss holds the sigmoid, so the network's outputs need it before they are pixels.
    figure = plot.grid(np.concatenate([x_test[:10], sigmoid(vae.predict(x_test[:10]))]))
    figure.suptitle("Test images, and below them the same from their codes")
    lesson.save(figure, "experiment_vae_drawn_again")
    figure = plot.grid(sigmoid(decoder.predict(np.random.randn(60, CODE_SIZE))), count=60)
    figure.suptitle("New images, from random codes")
    lesson.save(figure, "experiment_vae_samples")


if __name__ == "__main__":
    run(main, __doc__)
