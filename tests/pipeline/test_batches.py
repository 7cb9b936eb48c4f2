import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dataset.augment import GaussianNoise, RandomAffine
from dataset.batches import Batches
from dataset.formats import map_idx, write_idx
from dataset.subsets import select_classes, split_validation, stratified_sample
from dataset.transforms import Compose, Standardize, ToUnit


@given(st.integers(0, 50), st.integers(1, 12), st.booleans(), st.booleans(), st.integers(1, 4))
def test_shards_cover_an_epoch_once(count, size, shuffle, drop_last, world):
    ids, seen = np.arange(count), []
    for rank in range(world):
        batches = Batches(ids, ids, size, shuffle=shuffle, drop_last=drop_last, shard=(rank, world))
        epoch = list(batches)
        full, rest = divmod(count // world, size)
        assert [len(t) for _, t in epoch] == [size] * full + [rest] * (rest > 0 and not drop_last)
        assert len(batches) == len(epoch) and all(np.array_equal(x, t) for x, t in epoch)
        seen += [int(label) for _, t in epoch for label in t]
    assert len(seen) == len(set(seen))
    assert shuffle or world > 1 or seen == sorted(seen)


def test_a_batch_depends_on_seed_epoch_and_index_alone(digits):
    def make(seed=5):
        transform = Compose([RandomAffine(10, 0.1), Compose([GaussianNoise()]), ToUnit()])
        return Batches(digits[0][:100], digits[1][:100], 16, seed=seed, transform=transform)

    batches = make()
    epochs = [list(batches) for _ in range(3)]
    other = pickle.loads(pickle.dumps(make()))
    for epoch, index in [(2, 6), (0, 3), (2, 0), (1, 1), (0, 3)]:
        for got, want in zip(other.batch(epoch, index), epochs[epoch][index]):
            assert_array_equal(got, want)
    other.epoch = 2
    assert_array_equal(next(iter(other))[0], epochs[2][0][0])
    assert not np.array_equal(epochs[0][0][1], epochs[1][0][1])
    assert not np.array_equal(make(6).batch(0, 0)[1], epochs[0][0][1])
    unseeded = make(None)
    assert_array_equal(make(unseeded.seed).batch(0, 0)[0], unseeded.batch(0, 0)[0])


def test_augmentation_differs_between_batches_epochs_and_shards():
    x = np.zeros((8, 4, 4), np.uint8)
    shards = [Batches(x, np.zeros(8), 2, transform=GaussianNoise(), shard=(r, 2)) for r in (0, 1)]
    assert len({x.tobytes() for batches in shards * 2 for x, _ in batches}) == 8


def test_label_types_and_fresh_arrays(digits):
    x, t = digits[0][:8], digits[1][:8]
    for labels in (t, t[:, None], t.astype(float), t.tolist()):
        images, got = Batches(x, labels, shuffle=False, transform=lambda x: x).batch(0, 0)
        assert got.dtype == np.int64 and got.tolist() == t.tolist()
        assert images.dtype == np.uint8 and images.flags.writeable
    got = Batches(x, np.eye(10)[t]).batch(0, 0)[1]
    assert (got.dtype, got.shape) == (np.float32, (8, 10))


def test_a_mapped_set_streams(digits):
    write_idx("images", digits[0])
    batches = Batches(map_idx("images"), digits[1], transform=Standardize.of("mnist"))
    tracemalloc.start()
    counts = [sum(len(t) for _, t in batches) for _ in range(2)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts == [60000] * 2 and peak < 8 * 60000 + 4 * (64 * 784 * 4)
    for_a_worker = pickle.dumps(batches)
    assert len(for_a_worker) < 100_000
    assert_array_equal(pickle.loads(for_a_worker).batch(3, 3)[0], batches.batch(3, 3)[0])


def test_mistakes():
    x = np.zeros((4, 4))
    for make, words in [
        (lambda: Batches(x, x[1:]), "4 images, but got 3"),
        (lambda: Batches(x, 2), "batch_size=2"),
        (lambda: Batches(x, x, 0), "batch_size"),
        (lambda: Batches(x, x, shard=(2, 2)), "rank < world"),
        (lambda: Batches(x, x, transform=ToUnit), r"such as ToUnit\(\)"),
        (lambda: Batches(x, x).batch(0, 1), "0 to 0"),
    ]:
        with pytest.raises((ValueError, TypeError, IndexError), match=words):
            make()


@pytest.mark.parametrize(("size", "count"), [(0.1, 6000), (77, 77), (1, 1)])
def test_splits_are_stratified_and_seeded(digits, size, count):
    ids, t = np.arange(60000), digits[1]
    (train, t_train), (held, t_held) = split_validation(ids, t, size, seed=1)
    assert len(held) == count and sorted([*train, *held]) == ids.tolist()
    assert np.array_equal(t[train], t_train) and np.array_equal(t[held], t_held)
    assert np.abs(np.bincount(t_held, minlength=10) - np.bincount(t) * count / 60000).max() < 1
    assert_array_equal(stratified_sample(ids, np.eye(10)[t], size, seed=1)[0], held)
    assert not np.array_equal(stratified_sample(ids, t, size, seed=2)[0], held)


def test_select_classes(digits):
    x, t = digits[2:]
    chosen = (t == 7) | (t == 3)
    assert_array_equal(select_classes(x, t, [7, 3])[1], t[chosen])
    images, labels = select_classes(x, t, [7, 3], relabel=True)
    assert np.array_equal(images, x[chosen]) and np.array_equal(labels, t[chosen] == 3)
    assert_array_equal(select_classes(x, np.eye(10)[t], [7, 3], relabel=True)[1], np.eye(2)[labels])
    with pytest.raises(ValueError, match="10"):
        select_classes(x, t, [1, 10])
    with pytest.raises(ValueError, match="count up to 10000"):
        stratified_sample(x, t, 10001)
