"""Chapter 13, and the end of chapter 9 on which it builds: hints, other designs, and claims."""

import re
from pathlib import Path

import numpy as np
import pytest

nbformat = pytest.importorskip("nbformat")
pytest.importorskip("matplotlib")

from ch_examples.workbook._course.checks import TASKS, TASKS_BY_CHAPTER  # noqa: E402
from ch_examples.workbook._language import speaking  # noqa: E402
from ch_examples.workbook.language_model import (  # noqa: E402
    Monitor,
    bits_per_character,
    read_text,
)
from ch_examples.workbook.tasks import Status, judge  # noqa: E402
from tests.examples.solutions import make_notebook, solution  # noqa: E402
from tests.support import ROOT, put  # noqa: E402

CHAPTER = "ch13_language_model"
CHINESE = re.compile("[\u4e00-\u9fff]")
MASKED = "np.where(is_visible, scores, -1e9)"
COUNTING = "for first, second in zip(tokens[:-1], tokens[1:]):\n        counts[first, second] += 1"
CHANCES = "chances = softmax(scores / temperature)"
DRAWS = "np.array([np.random.choice(len(row), p=row) for row in chances])"
STARTS = "np.random.randint(len(tokens) - length + 1, size=count)"
WINDOWS = "np.array([tokens[start : start + length] for start in starts])"
FIRST_HALF = "x = x + self.attention(self.first_norm(x))"
SECOND_HALF = "x + self.narrow(relu(self.widen(self.second_norm(x))))"
PLACES = "self.places(np.arange(texts.shape[1]))"
BLOCKS = "[CausalBlock(size, heads) for _ in range(depth)]"
HEAD = "self.head(self.norm(x))"
RATE = "optimizer.lr = first_lr * (1 - step / steps)"

SLIPS = [
    ("gradient_function", "backpropagate(f(leaf))", "f(leaf)", "must call backpropagate"),
    ("gradient_function", "f(leaf)", "f(w)", "Wrap w"),
    ("gradient_function", "return gradient", "return gradient(1)", "without calling it"),
    ("gradient_function", "leaf.grad", "leaf", "not a Variable"),
    ("gradient_function", "backpropagate(f(leaf))", "backpropagate(leaf := f(leaf))", "own grad"),
    ("newton_step", "x - ", "x + ", "uphill"),
    ("newton_step", "grad(f)(x) / grad(grad(f))", "f(x) / grad(f)", "zero of f"),
    ("Gated", '("W", "U")', "()", "param_names"),
    ("Gated", '("W", "U")', '("W",)', "param_names"),
    ("Gated", "= W, U", "= U, W", "U the gate"),
    ("Gated", "(AutoLayer)", "", "inherit"),
    ("Gated", "x @ self.U", "x @ self.U.data + 0 * x @ self.U", "cuts the graph"),
    ("Gated", "def formula", "def forward", "not forward"),
    ("autograd_step", "model.params", "model", "not the model"),
    ("autograd_step", "loss, grads =", "grads, loss =", "the loss first"),
    ("autograd_step", "optimizer.update", "print", "did not move"),
    ("autograd_step", "return loss", "return loss_of(model)", "before the update"),
    ("autograd_step", "model(x)", "softmax(model(x))", "softmax itself"),
    ("autograd_step", "return softmax_loss", "softmax_loss", "`return`"),
    (
        "autograd_step",
        "def loss_of(model):\n        return softmax_loss(model(x)",
        "scores = model(x)\n    def loss_of(model):\n        return softmax_loss(scores",
        "inside the function",
    ),
    ("to_tokens", "np.array", "list", "array of integers"),
    ("to_tokens", "in text]", "in text.lower()]", "counts as it is"),
    ("to_tokens", "in text])", "in text]).astype(np.uint8)", "above 255"),
    ("bigram_table", COUNTING, "counts[tokens[:-1], tokens[1:]] += 1", "counted once"),
    ("bigram_table", "[first, second]", "[second, first]", "row is the first"),
    ("bigram_table", ", keepdims=True", "", "its own sum"),
    ("bigram_table", "axis=1", "axis=0", "its own sum"),
    ("bigram_table", "axis=1, keepdims=True", "", "its own sum"),
    ("bigram_table", " + extra", "", "Add `extra`"),
    ("bigram_table", " + extra", " + 1", "Add `extra`"),
    ("inputs_and_targets", ":-1], texts[:, 1:]", "1:], texts[:, :-1]", "inputs come first"),
    ("inputs_and_targets", "[:, ", "[", "drops a whole text"),
    ("next_token_loss", "-np.mean", "np.mean", "minus sign"),
    ("next_token_loss", "np.mean", "np.sum", "N times T"),
    ("sample_tokens", "np.random.choice(len(row), p=row)", "row.argmax()", "Draw anew"),
    ("sample_tokens", "/ temperature", "* temperature", "Divide the scores"),
    (
        "sample_tokens",
        CHANCES,
        "powers = np.exp(scores / temperature); chances = powers / powers.sum(1, keepdims=True)",
        "overflowed",
    ),
    ("sample_tokens", CHANCES, "scores /= temperature; chances = softmax(scores)", "not `/=`"),
    ("sample_tokens", CHANCES, f"np.random.seed(0); {CHANCES}", "no seed"),
    (
        "sample_tokens",
        f"return {DRAWS}",
        f"rng = np.random.default_rng(0); return {DRAWS.replace('np.random', 'rng')}",
        "no seed",
    ),
    ("sample_tokens", DRAWS, f"{DRAWS}.squeeze()", "shape (1,)"),
    ("generate", "return texts", "return texts[:, -count:]", "given tokens too"),
    ("generate", "[:, -1]", "[:, 0]", "last place"),
    ("generate", "-1], temperature", "-1], 1", "pass the temperature"),
    ("generate", "model(texts)", "model(texts[:, -8:])", "whole text"),
    ("causal_weights", "-1e9", "0", "exp(0) is 1"),
    ("causal_weights", f"softmax({MASKED})", "softmax(scores) * is_visible", "add up to 1"),
    ("causal_weights", MASKED, "scores - np.inf * ~is_visible", "NaN"),
    ("causal_weights", "tril", "triu", "hides the past"),
    ("causal_weights", "scores, -1e9", "np.array(scores), -1e9", "not on tensors"),
    ("causal_weights", "where(is_visible", "where(np.tril(scores) != 0", "from the places"),
    ("CausalBlock", "(AutoLayer)", "", "inherit"),
    ("CausalBlock", "x = x + ", "x = ", "shortcut"),
    ("CausalBlock", "return x + ", "return ", "shortcut"),
    ("CausalBlock", "return x + ", "x + ", "`return`"),
    ("CausalBlock", "CausalAttention(size, heads)", "CausalAttention(size, 1)", "Pass `heads` on"),
    ("GPT", "CausalBlock(size, heads)", "CausalBlock(size, 2)", "Pass `heads` on"),
    ("CausalBlock", "relu", "", "activation"),
    ("CausalBlock", SECOND_HALF, "x", "reaches widen.W"),
    ("CausalBlock", "self.second_norm(x)", "self.first_norm(x)", "reaches second_norm"),
    ("CausalBlock", "x = x + ", "y = x + ", "Earlier tokens"),
    ("CausalBlock", "self.attention(", "CausalAttention(x.shape[-1], 2)(", "in __init__"),
    ("CausalBlock", "relu(", "np.random.randn(4 * x.shape[-1]) * relu(", "weights once"),
    ("CausalBlock", "self.second_norm(x)", "self.second_norm(x - x.mean(1)[:, None])", "ahead"),
    ("CausalBlock", "self.second_norm(x)", "self.second_norm(x - x.mean(0))", "the batch"),
    ("CausalBlock", "TimeAffine(size, 4 * size)", "TimeAffine(64, 4 * size)", "raised"),
    ("GPT", f" + {PLACES}", "", "reaches places.W"),
    ("GPT", PLACES, "self.places(texts % 5)", "know the order"),
    ("GPT", PLACES, "self.places.W", "shape (1, 1)"),
    ("GPT", PLACES, "self.places.W[-texts.shape[1] :]", "from the start"),
    ("GPT", "Embedding(context, size)", "np.random.randn(context, size).__getitem__", "param_n"),
    ("GPT", BLOCKS, "[CausalBlock(size, heads)] * depth", "one block many times"),
    ("GPT", "range(depth)", "range(2)", "`depth` blocks"),
    ("GPT", "x = block(x)", "block(x)", "Earlier tokens"),
    ("GPT", "in self.blocks:", "in self.blocks[:1]:", "reaches blocks.1"),
    ("GPT", HEAD, f"softmax({HEAD})", "no softmax"),
    ("GPT", HEAD, f"np.tanh({HEAD})", "does not learn"),
    ("GPT", HEAD, f"{HEAD}[:, -1]", "should have shape"),
    ("GPT", "TimeAffine(size, V)", "TimeAffine(size, size)", "should have shape"),
    ("random_windows", " - length + 1", "", "latest start"),
    ("random_windows", "length + 1", "length + 2", "latest start"),
    ("random_windows", STARTS, f"[{STARTS}[0]] * count", "start for each"),
    ("random_windows", STARTS, "np.random.randint(length, size=count) // 2", "start for each"),
    ("random_windows", "starts = ", "np.random.seed(0); starts = ", "no seed"),
    ("random_windows", WINDOWS, "starts[:, None] + np.arange(length)", "tokens themselves"),
    ("random_windows", WINDOWS, f"{WINDOWS}.T", "shape should be"),
    ("random_windows", WINDOWS, f"{WINDOWS} * 1.0", "array of integers"),
    ("train_gpt", RATE, "pass", "fall to nearly 0"),
    ("train_gpt", RATE, "lr = first_lr * (1 - step / steps)", "fall to nearly 0"),
    ("train_gpt", RATE, "optimizer.lr *= 1 - step / steps", "too fast"),
    ("train_gpt", "first_lr = optimizer.lr", "first_lr = 0.04", "optimizer's own"),
    ("train_gpt", "(1 - step / steps)", "step / steps", "fall to nearly 0"),
    ("train_gpt", "next_batch())", "(texts := texts if step else next_batch()))", "every step"),
    ("train_gpt", "model(inputs), targets", "model(inputs), inputs", "with its targets"),
    ("train_gpt", "model(inputs), targets", "model(targets), inputs", "with its targets"),
    ("train_gpt", "model.params", "model.snapshot()", "model.params"),
    ("train_gpt", "optimizer.update", "print", "called 0 times"),
    ("train_gpt", "range(steps)", "range(1, steps)", "called 29 times"),
    ("train_gpt", "        report(loss)", "    report(loss)", "once in every step"),
]


@pytest.mark.parametrize(("task", "old", "new", "words"), SLIPS, ids=[slip[0] for slip in SLIPS])
def test_each_slip_gets_its_own_hint(task, old, new, words):
    answer = solution(task, old, new)
    status, message = judge(TASKS[task], answer, seed=0)
    assert status is Status.FAILED and words in message, message
    with speaking("zh"):
        verdict = judge(TASKS[task], answer, seed=1)
    assert verdict.status is Status.FAILED and CHINESE.search(verdict.message.splitlines()[0])


def test_no_hint_is_left_untried():
    later = [task for task in TASKS_BY_CHAPTER["ch09_autograd"] if task.edition >= 4]
    for task in [*later, *TASKS_BY_CHAPTER[CHAPTER]]:
        tried = [slip[3] for slip in SLIPS if slip[0] == task.name]
        for hint in [*task.slips, *task.error_slips]:
            assert any(words in hint.en for words in tried), hint


OTHER_STYLES = [
    ("newton_step", "grad(f)(x) / ", "value_and_grad(f)(x)[1] / "),
    ("Gated", "sigmoid(x @ self.U)", "1 / (1 + np.exp(-x @ self.U))"),
    ("autograd_step", "value_and_grad(loss_of)(model)", "loss_of(model), grad(loss_of)(model)"),
    ("bigram_table", COUNTING, "np.add.at(counts, (tokens[:-1], tokens[1:]), 1)"),
    ("next_token_loss", "log_softmax(scores)", "np.log(softmax(scores) + 1e-7)"),
    (
        "next_token_loss",
        "np.mean(rows[np.arange(len(rows)), targets.ravel()])",
        "np.sum(log_softmax(scores) * np.eye(scores.shape[-1])[targets]) / targets.size",
    ),
    ("sample_tokens", DRAWS, "(chances.cumsum(1) > np.random.rand(len(chances), 1)).argmax(1)"),
    ("sample_tokens", "np.random.choice", "np.random.default_rng().choice"),
    (
        "sample_tokens",
        DRAWS,
        "(scores / temperature + np.random.gumbel(size=scores.shape)).argmax(1)",
    ),
    ("generate", "np.column_stack([texts, drawn])", "np.hstack([texts, drawn[:, None]])"),
    ("causal_weights", "-1e9", "-np.inf"),
    ("causal_weights", MASKED, "scores - 1e9 * ~is_visible"),
    ("CausalBlock", "relu", "np.tanh"),
    ("CausalBlock", "4 * size", "size"),
    ("CausalBlock", "self.second_norm = LayerNorm(size)", "self.second_norm = self.first_norm"),
    ("GPT", f" + {PLACES}", " + self.places.W[: texts.shape[1]]"),
    ("GPT", HEAD, f"log_softmax({HEAD})"),
    ("random_windows", "length + 1", "length"),
    ("random_windows", "np.random.randint", "np.random.default_rng().integers"),
    ("random_windows", WINDOWS, "tokens[starts[:, None] + np.arange(length)]"),
    ("train_gpt", "(1 - step / steps)", "(1 - (step + 1) / steps)"),
    ("train_gpt", "(1 - step / steps)", "(1 + np.cos(np.pi * step / steps)) / 2"),
    ("train_gpt", "(1 - step / steps)", "min((step + 1) / 3, 1 - step / steps)"),
    ("train_gpt", RATE, "optimizer.lr -= first_lr / steps"),
    ("train_gpt", RATE, f"from common.optimizer import clip_grads; clip_grads(grads, 0.1); {RATE}"),
]


@pytest.mark.parametrize(("task", "old", "new"), OTHER_STYLES, ids=[s[0] for s in OTHER_STYLES])
def test_a_right_answer_in_another_style_passes(task, old, new):
    status, message = judge(TASKS[task], solution(task, old, new), seed=0)
    assert status is Status.PASSED, message


DESIGNS = {
    "norms after, and sine waves for places": """
class CausalBlock(AutoLayer):
    def __init__(self, size, heads):
        self.attention = CausalAttention(size, heads)
        self.norms = [LayerNorm(size), LayerNorm(size)]
        self.up, self.down = TimeAffine(size, 2 * size), TimeAffine(2 * size, size)
    def formula(self, x):
        x = self.norms[0](x + self.attention(x))
        return self.norms[1](x + self.down(relu(self.up(x))))
class GPT(AutoLayer):
    def __init__(self, V, context, size, heads, depth):
        angles = np.arange(context)[:, None] / 100 ** (np.arange(0, size, 2) / size)
        self.waves = np.hstack([np.sin(angles), np.cos(angles)])
        self.tokens, self.head = Embedding(V, size), TimeAffine(size, V)
        self.blocks = Sequential([CausalBlock(size, heads) for _ in range(depth)])
    def formula(self, texts):
        return self.head(self.blocks(self.tokens(texts) + self.waves[: texts.shape[1]]))
""",
    "bare arrays, a gate, outputs that start at zero, and a tied head": """
def rms(x):
    return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-5)
class CausalBlock(AutoLayer):
    param_names = ("A", "B", "C")
    def __init__(self, size, heads):
        self.attention = CausalAttention(size, heads)
        self.attention.Wo *= 0
        self.A, self.B = [np.random.randn(size, 3 * size) / np.sqrt(size) for _ in "AB"]
        self.C = np.zeros((3 * size, size))
    def formula(self, x):
        h = rms(x)
        return x + self.attention(h) + (h @ self.A * np.tanh(h @ self.B)) @ self.C
class GPT(AutoLayer):
    param_names = ("E", "P")
    def __init__(self, V, context, size, heads, depth):
        self.E, self.P = 0.02 * np.random.randn(V, size), np.zeros((context, size))
        self.blocks = {n: CausalBlock(size, heads) for n in range(depth)}
    def formula(self, texts):
        x = self.E[texts] + self.P[: texts.shape[1]]
        for block in self.blocks.values():
            x = block(x)
        return rms(x) @ self.E.T
""",
    "the library's attention, dropout, and the head made first": """
from common.layers import Dropout, Relu
from common.sequence_layers import Residual, SelfAttention
class CausalBlock(AutoLayer):
    def __init__(self, size, heads):
        self.mix = Residual(LayerNorm(size), SelfAttention(size, heads, causal=True))
        body = TimeAffine(size, 4 * size), Relu(), TimeAffine(4 * size, size), Dropout(0.1)
        self.work = Residual(LayerNorm(size), *body)
    def formula(self, x):
        return self.work(self.mix(x))
class GPT(AutoLayer):
    def __init__(self, V, context, size, heads, depth):
        self.head, self.norm = TimeAffine(size, V), LayerNorm(size)
        self.blocks = [CausalBlock(size, heads) for _ in range(depth)]
        self.tokens, self.places = Embedding(V, size), Embedding(context, size)
    def formula(self, texts):
        x = self.tokens(texts) + self.places(np.indices(texts.shape)[1])
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))
""",
}


@pytest.mark.parametrize("design", DESIGNS)
def test_another_sound_design_passes(design):
    names = solution("to_tokens").__globals__
    exec(DESIGNS[design], names)
    for task in ("CausalBlock", "GPT"):
        status, message = judge(TASKS[task], names[task], seed=0)
        assert status is Status.PASSED, message


def test_a_paragraph_is_kept_once_however_it_is_indented():
    paragraphs = [f"Paragraph {n} says\nlittle." for n in range(200)]
    again = ["  " + paragraph.replace("\n", " ") for paragraph in paragraphs[:50]]
    windows_text = "\n\n".join(again + paragraphs).replace("\n", "\r\n")
    put(Path("book.txt"), windows_text.encode("utf-8-sig"))
    assert read_text("book.txt") == "\n\n".join(paragraphs)
    found = [" ".join(paragraph.split()) for paragraph in read_text().split("\n\n")]
    assert len(found) == len(set(found)) > 1000


def test_only_the_rarest_characters_of_a_large_vocabulary_are_lost():
    characters = "".join(map(chr, range(0x4E00, 0x4E00 + 3000)))
    put(Path("书.txt"), (characters + characters[-1499:]).encode())
    assert read_text("书.txt") == "□" * 1501 + 2 * characters[-1499:]


@pytest.mark.parametrize(
    ("content", "words"),
    [("汉字".encode("gbk") * 2000, "UTF-8"), (b"Again.\n\n" * 1000, "at least 2000")],
    ids=["gbk", "short"],
)
def test_a_file_that_will_not_do_is_refused(content, words):
    with pytest.raises(ValueError, match=words):
        read_text(put(Path("book.txt"), content))


def test_bits_count_each_character_once():
    rng = np.random.default_rng(0)
    table, tokens = rng.dirichlet(np.ones(5), 5), rng.integers(5, size=8 * 123 + 1)
    bits = bits_per_character(lambda texts: np.log(table[texts]), tokens, context=8)
    assert bits == pytest.approx(-np.log2(table[tokens[:-1], tokens[1:]]).mean())


@pytest.mark.parametrize(("steps", "lines"), [(9, 9), (25, 10)])
def test_the_monitor_reports_up_to_the_last_step(steps, lines, capsys):
    monitor = Monitor(lambda texts: np.zeros((*texts.shape, 4)), np.arange(200) % 4, 32, steps)
    for _ in range(steps):
        monitor(np.log(8))
    printed = capsys.readouterr().out.splitlines()
    assert len(printed) == lines
    assert printed[-1] == f"step {steps:4}: 3.00 bits in training, 2.00 on unseen text"


def run_in_a_kernel(language, changes, claims, monkeypatch):
    nbclient = pytest.importorskip("nbclient")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND")
    notebook, code = make_notebook(CHAPTER, True, language), nbformat.v4.new_code_cell
    for old, new in changes.items():
        (cell,) = [cell for cell in notebook.cells if old in cell.source]
        cell.source = cell.source.replace(old, new)
    notebook.cells = [code("import numpy; numpy.random.seed(0)"), *notebook.cells, code(claims)]
    nbclient.NotebookClient(notebook, timeout=900).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "".join(o.get("text") or o.data.get("text/plain", "") + "\n" for o in outputs)
    passed = re.findall(r"^(\w+): (?:passed|通过)$", text, re.M)
    assert passed == [task.name for task in TASKS_BY_CHAPTER[CHAPTER]] and "✓" in text
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    assert not any(output.get("name") == "stderr" for output in outputs)


CLAIMS = """
import re
assert 6.5 < blind < 7.5 and 3.35 < baseline < 3.65
assert abs(np.mean(losses[-50:]) - 3 * np.log(10) / 8) < 0.02 and share > 0.97
assert 1.35 < np.mean(losses[30:60]) < 1.55
assert not {*map(bytes, hidden)} & {*map(bytes, seen)}
assert 100_000 < sum(weight.size for weight in model.params.values()) < 130_000
assert 2 < steps * 32 * CONTEXT / len(training) < 5.5
assert monitor.curves["training"][-1] < bits < 2.2

def written_by(model, temperature):
    openings = training[:20].reshape(4, 5)
    tokens = generate(lambda texts: model(texts[:, -CONTEXT:]), openings, 200, temperature)
    return re.findall("[a-z]{3,}", to_text(tokens.ravel(), vocabulary))

known = set(re.findall("[a-z]+", text))
cold, warm, hot = [written_by(model, temperature) for temperature in (0.2, 0.7, 2)]
table_words = written_by(bigram_model, 1)
real = [np.mean([word in known for word in words]) for words in (table_words, warm, hot)]
assert real[0] < 0.3 and real[1] > 0.7 and real[2] < 0.5, real
assert len(set(cold)) / len(cold) < len(set(warm)) / len(warm)
"""


@pytest.mark.slow
@pytest.mark.longest
def test_the_solved_chapter_shows_what_its_text_claims(monkeypatch):
    run_in_a_kernel("en", {}, CLAIMS, monkeypatch)


@pytest.mark.slow
@pytest.mark.longest
def test_the_chinese_chapter_learns_from_a_short_chinese_file(monkeypatch):
    notebooks = [make_notebook(name, False, "zh") for name in list(TASKS_BY_CHAPTER)[:4]]
    prose = [c.source for n in notebooks for c in n.cells if c.cell_type == "markdown"]
    put(Path("书.txt"), re.sub(r"!\[.*", "", "\n\n".join(prose)).encode())
    changes = {"text = read_text()": 'text = read_text("书.txt")', "STEPS = 700": "STEPS = 20"}
    claims = "assert len(vocabulary) > 500 and steps < 200 and bits < baseline < blind"
    run_in_a_kernel("zh", changes, claims, monkeypatch)
