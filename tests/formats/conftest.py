import warnings

import pytest


@pytest.fixture(autouse=True)
def no_unexpected_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        yield


@pytest.fixture
def few(digits):
    return [array[:count] for array, count in zip(digits, (120, 120, 30, 30))]
