import itertools

import numpy as np
import pytest

from dataset import transforms as T
from dataset.augment import ElasticDistortion, GaussianNoise, RandomAffine
from dataset.checks import check
from dataset.subsets import select_classes
from tests.support import BUNDLED, FASHION, needs_fashion, official


@pytest.fixture(params=["mnist", pytest.param("fashion", marks=needs_fashion)])
def data(request):
    x, t = official(BUNDLED if request.param == "mnist" else FASHION)[2:]
    return x[:3000], t[:3000], T.Standardize.of(request.param)


def test_the_report(digits, capsys):
    assert check(*digits[:2]).ok
    out = capsys.readouterr().out
    assert "(60000, 28, 28) uint8, from 0 to 255" in out and "[5923, 6742," in out
    assert "not scaled yet" in out


def test_no_false_alarm(data):
    x, t, standardize = data
    augments = [
        T.Pad(2),
        T.Resize(12),
        RandomAffine(180, 0.3),
        ElasticDistortion(),
        GaussianNoise(0.5),
    ]
    scalings = [
        T.Flatten(),
        T.ToUnit(),
        T.ToSigned(),
        standardize,
        lambda x: T.Standardize.fit(x)(x),
    ]
    layouts = itertools.cycle([T.Flatten(), T.ToNCHW(), T.ToNHWC(), T.ToThreeChannels()])
    subsets = [(x[:1], t[:1]), (x[:64], t[:64]), (x[:600], np.eye(10)[t[:600]])]
    subsets += [select_classes(x, t, classes) for classes in ([1], [4, 9], [2, 6])]
    for (images, labels), augment, scale in itertools.product(subsets, augments, scalings):
        prepare = T.Compose([augment, scale, next(layouts)])
        report = check(prepare(images, np.random.default_rng(0)), labels, verbose=False)
        assert report.ok, (prepare, report)


def test_each_mistake_is_named_alone(data):
    x, t, standardize = data
    unit, z = x / 255, standardize(x)
    for name, images, labels in [
        ("unscaled", x.astype(np.float32), t),
        ("unscaled", (x - standardize.mean) / standardize.std, t),
        ("scaled twice", unit / 255, t),
        ("scaled twice", standardize(unit / 255), t),
        ("scaled twice", unit.astype(np.uint8), t),
        ("standardised twice", (z - standardize.mean) / standardize.std, t),
        ("standardised twice", 2 * (2 * unit - 1) - 1, t),
        ("NaN", np.where(x == 77, np.nan, unit), t),
        ("blank", x * 0, t),
        ("inverted", 255 - x, t),
        ("inverted", -z, t),
        ("layout", x[:, :, None, :], t),
        ("layout", x.reshape(-1, 784).T, None),
        ("layout", x[0], None),
        ("label shape", x, t[:, None]),
        ("label range", x, t + 1),
        ("label range", x, t / 9),
        ("label range", x, t.astype(str)),
        ("label range", x, np.ones((3000, 10))),
        ("lengths", x, t[1:]),
        ("shuffled apart", x, np.random.default_rng(0).permutation(t)),
        ("no pixels", x[:0], t[:0]),
    ]:
        assert list(check(images, labels, verbose=False).problems) == [name]
    assert "ToNHWC()" in check(x[:, None], t, layout="NHWC").problems["layout"]
    assert check(x[:, None], t + 5, layout="NCHW", class_count=15).ok
