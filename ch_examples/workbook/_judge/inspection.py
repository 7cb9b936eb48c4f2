"""What an answer is built on: other tasks, or a library's version of the very thing to write."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_LIBRARIES = ("common", "dataset", "mnist", "scipy")
_CHAPTER_5S_LOOP = "ch_examples.workbook._loop"
_OTHER_NAMES = {  # what those libraries call a task's answer, besides its own name
    "squared_distances": ["cdist"],
    "sigmoid": ["expit", "Sigmoid"],
    "relu": ["Relu"],
    "softmax": ["log_softmax", "SoftmaxWithLoss"],
    "one_hot": ["as_targets"],
    "log_softmax": ["logsumexp"],
    "Network": ["Sequential"],
    "gradient_error": ["check_layer"],
    "parse_idx": ["read_idx"],
    "squared_error": ["sum_squared_error", "SquaredError"],
    "cross_entropy": ["cross_entropy_error"],
    "numerical_gradient": ["numerical_gradient_2d", "approx_fprime"],
    "mini_batches": ["Batches"],
    "BatchNorm": ["BatchNormalization", "batch_norm"],
    "Adam": ["AdamW"],
    "Affine": ["affine"],
    "he_weights": ["affine"],
    "slide_filter": ["correlate", "correlate2d", "convolve", "convolve2d", "Convolution"],
    "convolve": ["correlate", "correlate2d", "convolve2d", "Convolution"],
    "Convolution": ["convolve", "convolution"],
    "Pooling": ["max_pool"],
    "topological_order": ["graph_of"],
    "run_rnn": ["RNN"],
    "run_lstm": ["LSTM"],
    "clip_gradients": ["clip_grads"],
    "self_attention": ["SelfAttention"],
    "layer_norm": ["LayerNorm"],
    "next_token_loss": ["softmax_loss", "SoftmaxWithLoss", "cross_entropy_error"],
}


def borrowed_from(task_name: str, answer: Any) -> str | None:
    """The library's own answer, such as "common.layers.Relu", if this one is or uses it."""
    reached = _reached(answer)
    used = {id(thing) for thing in reached}
    # By their file too, which stays the same if a library's file is run under another name.
    functions = [thing for thing in reached if isinstance(thing, FunctionType)]
    sources = {(f.__code__.co_filename, f.__qualname__.partition(".")[0]) for f in functions}
    for module_name in sorted(filter(_is_library, list(sys.modules))):
        members = getattr(sys.modules[module_name], "__dict__", {})
        for name in names_for(task_name):
            theirs = members.get(name)
            is_used = id(theirs) in used or (members.get("__file__"), name) in sources
            if callable(theirs) and is_used and not _is_numpys(theirs):
                return f"{getattr(theirs, '__module__', None) or module_name}.{name}"
    return None


def names_for(task_name: str) -> list[str]:
    """What a library may call the task's answer."""
    return [task_name, *_OTHER_NAMES.get(task_name, [])]


def variables_of(answer: Any) -> list[str]:
    """The names in the answer's code, and in that of the reader's functions that it uses."""
    functions = [f for f in _reached(answer) if isinstance(f, FunctionType) and _is_own(f)]
    return sorted({name for function in functions for name in _names_in(function.__code__)})


def helpers_of(answer: Any) -> dict[str, Any]:
    """The reader's other functions and classes that the answer uses, by name, and no methods."""
    things = [thing for thing in _reached(answer) if isinstance(thing, (FunctionType, type))]
    return {
        thing.__name__: thing
        for thing in things
        if thing is not answer and _is_own(thing) and "." not in thing.__qualname__
    }


def place_of(error: BaseException) -> tuple[str, str]:
    """The last function and line of the reader's own code that ran, not one deep in a library."""
    if place := vars(error).get("remote_place"):  # it was raised in another process
        return place
    frames = list(traceback.walk_tb(error.__traceback__))
    packages = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in frames]
    libraries = ("numpy", "torch", "common", "ch_examples")
    own = [n for n, name in enumerate(packages) if name not in libraries]
    last = traceback.extract_tb(error.__traceback__)[own[-1] if own else -1]
    return last.name, last.line or ""


def _reached(answer: Any) -> list[Any]:
    """The answer and all that its code names, through the reader's own code but not beyond."""
    found, waiting = {}, [answer]
    while waiting:
        thing = waiting.pop()
        if id(thing) not in found:
            found[id(thing)] = thing
            waiting += _parts(thing)
    return list(found.values())


def _parts(thing: Any) -> Iterator[Any]:
    if isinstance(thing, functools.partial):
        yield thing.func
    elif isinstance(thing, (MethodType, staticmethod, classmethod)):
        yield thing.__func__
        yield getattr(thing, "__self__", None)
    elif isinstance(thing, type):
        yield from thing.__bases__
        yield from vars(thing).values() if _is_own(thing) else ()
    elif isinstance(thing, FunctionType):
        if _is_own(thing):
            yield from _named_in(thing)
        elif "." in thing.__qualname__:  # a method, such as Relu.forward, stands for its class
            yield thing.__globals__.get(thing.__qualname__.partition(".")[0])
    else:
        yield type(thing)


def _named_in(function: FunctionType) -> Iterator[Any]:
    names = _names_in(function.__code__)
    yield from function.__defaults__ or ()
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # a variable that was never set
            continue
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    values += [sys.modules[name] for name in names if name in sys.modules and _is_library(name)]
    opened = set()
    while values:
        value = values.pop()
        if not isinstance(value, ModuleType):
            yield value
        elif _is_library(value.__name__) and value.__name__ not in opened:  # as in layers.Relu
            opened.add(value.__name__)
            values += [vars(value)[name] for name in names if name in vars(value)]


def _names_in(code: CodeType) -> set[str]:
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)


def _package_of(thing: Any) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


@functools.cache  # every check asks this of every module
def _is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in _LIBRARIES or module_name == _CHAPTER_5S_LOOP


def _is_numpys(thing: Any) -> bool:
    """SciPy's modules import NumPy's functions, which anyone may use."""
    return getattr(sys.modules["numpy"], getattr(thing, "__name__", ""), None) is thing


def _is_own(thing: Any) -> bool:
    return _package_of(thing) not in (*_LIBRARIES, "numpy", "ch_examples", "matplotlib", "typing")
