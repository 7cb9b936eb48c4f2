"""Chapter 15: sound answers pass, unsound ones get a true hint, and without torch it waits."""

import re

import pytest

nbformat = pytest.importorskip("nbformat")

from ch_examples.workbook._course.checks import TASKS, TASKS_BY_CHAPTER  # noqa: E402
from ch_examples.workbook._language import speaking  # noqa: E402
from ch_examples.workbook.tasks import Status, judge  # noqa: E402
from tests.examples.solutions import make_notebook, solution  # noqa: E402
from tests.support import ROOT  # noqa: E402

CHAPTER = "ch15_pytorch"
NAMES = [task.name for task in TASKS_BY_CHAPTER[CHAPTER]]

BY_HAND = "for p in model.parameters(): p.data -= 0.1 * p.grad"
SHARE = "(answers == t).float().mean().item()"
MEAN_OF_BATCHES = "float(np.mean([b.float().mean() for b in (answers == t).split(256)]))"
LAST = "self.last(self.dropout(x.flatten(1)))"
STEP = "losses.append(torch_step(model, optimizer, x, t))"
LOAD_OPTIMIZER = 'optimizer.load_state_dict(saved["optimizer"])'
SLIPS = [
    ("as_tensors", ", dtype=torch.int64", "", "give dtype="),
    ("as_tensors", "tensor(x,", "tensor(x.reshape(len(x), -1),", "The shape should be"),
    ("two_layer_loss", "(hidden @ W2 + b2,", "((hidden @ W2 + b2).softmax(1),", "taken twice"),
    ("two_layer_loss", "torch.relu", "", "ReLU between"),
    ("two_layer_loss", "b2, t)", "b2, t).item()", "no .item()"),
    ("to_linear", "W.T", "W", "Transpose W"),
    ("to_linear", "tensor(b, dtype=torch.float32)", "from_numpy(b).float()", "shares its memory"),
    ("torch_step", "optimizer.zero_grad()", "", "old gradient"),
    ("torch_step", "optimizer.step()", "optimizer.zero_grad(); optimizer.step()", "did not move"),
    ("torch_step", "optimizer.step()", BY_HAND, "Leave the update to the optimizer"),
    ("torch_step", "model(x)", "model.eval()(x)", "dropout would be off"),
    ("torch_step", "model(x)", "model(x.flatten(1))", "not flattened"),
    ("torch_step", ".item()", "", "plain number"),
    ("torch_accuracy", "model.eval()", "", "dropout would be on"),
    ("torch_accuracy", "model.eval()", "model.eval", "dropout would be on"),
    ("torch_accuracy", "model.eval()", "model.training = False", "dropout would be on"),
    ("torch_accuracy", "torch.no_grad", "torch.enable_grad", "was recorded"),
    ("torch_accuracy", "model.train()", "", "left in inference mode"),
    ("torch_accuracy", "model.train()", "model.training = True", "left in inference mode"),
    ("torch_accuracy", SHARE, MEAN_OF_BATCHES, "divide once"),
    ("DigitNet", "(nn.Module)", "", "inherit from nn.Module"),
    ("DigitNet", "super().__init__()", "", "before Module.__init__"),
    ("DigitNet", "16 * 4 * 4", "16 * 7 * 7", "cannot be multiplied"),
    ("DigitNet", "4, 10)", "4, 9)", "of shape (16, 10)"),
    ("DigitNet", LAST, f"{LAST}.squeeze()", "of shape (1, 10)"),
    ("DigitNet", "return ", "", "`return`"),
    ("DigitNet", "self.last(", "nn.Linear(256, 10)(", "would never learn"),
    ("DigitNet", "= nn.Linear(16 * 4 * 4, 10)", "= nn.Linear(256, 10).forward", "nn.ModuleList"),
    ("DigitNet", "x.flatten(1)", "x.detach().flatten(1)", "No gradient reaches conv1.weight"),
    ("DigitNet", "self.dropout(", "F.dropout(", "does not know the model's mode"),
    ("DigitNet", "x.flatten(1)", "x.flatten(1) - x.mean()", "other images of its batch"),
    ("DigitNet", LAST, f"{LAST}.softmax(1)", "Return the raw scores"),
    ("DigitNet", LAST, f"{LAST}.relu()", "no activation after the last"),
    ("DigitNet", LAST, f"{LAST}.tanh()", "cannot learn 16 images"),
    ("DigitNet", "F.relu(F.max_pool2d", "(F.avg_pool2d", "is linear"),
    ("make_loader", ", shuffle=True", "", "shuffles only if you ask"),
    ("make_loader", "=batch_size", "=100", "should have [2, 1] samples"),
    ("make_loader", "shuffle=True", "shuffle=True, drop_last=True", "should have [2, 1] samples"),
    ("make_loader", "*as_tensors(x, t)", "torch.tensor(x), torch.tensor(t)", "float32 images"),
    ("make_loader", "as_tensors(x, t)", "as_tensors(x / 255, t)", "unchanged"),
    ("make_loader", "as_tensors(x, t)", "as_tensors(np.random.permutation(x), t)", "its own label"),
    ("make_loader", "TensorDataset(*as_tensors(x, t))", "as_tensors(x, t)[1]", "a pair of"),
    ("make_loader", "shuffle=True)", "shuffle=True).__iter__()", "DataLoader itself"),
    ("torch_train", "model.train()", "", "Call model.train() first"),
    ("torch_train", "range(epochs)", "range(1)", "from 9 batches in all, but got 3"),
    ("torch_train", "losses = []", "losses, loader = [], iter(loader)", "but got 3"),
    ("torch_train", "losses = []", "losses, loader = [], list(loader)", "anew in each epoch"),
    ("torch_train", STEP, f"{STEP}; optimizer.step()", "once for each batch"),
    ("torch_train", "x, t))", "x, t.flip(0)))", "its own labels"),
    ("torch_train", "return losses", "return losses[-1]", "every step"),
    ("torch_train", "return losses", "return list(torch.tensor(losses))", "plain numbers"),
    ("Checkpoint", "model.state_dict()", "model", "not the model or the optimizer itself"),
    ("Checkpoint", "}, self.path)", '}, self.path + ".pt")', "no file at self.path"),
    ("Checkpoint", 'model.load_state_dict(saved["model"])', "model = saved", "saved values"),
    (
        "Checkpoint",
        "model.state_dict()",
        "model.state_dict() | {'1.running_var': torch.ones(3)}",
        "Save all of",
    ),
    ("Checkpoint", LOAD_OPTIMIZER, "pass", "the optimizer is not"),
    ("Checkpoint", 'saved["model"]', 'saved["model"], assign=True', "still updates the old"),
]


@pytest.mark.parametrize(("task", "old", "new", "words"), SLIPS, ids=[slip[0] for slip in SLIPS])
def test_each_slip_gets_its_own_hint(task, old, new, words):
    answer = solution(task, old, new)
    for seed in range(1 if task == "DigitNet" else 3):
        status, message = judge(TASKS[task], answer, seed)
        assert status is Status.FAILED and words in message, message
    with speaking("zh"):
        assert re.search("[\u4e00-\u9fff]", judge(TASKS[task], answer, 0).message.splitlines()[0])


def test_no_hint_is_left_untried():
    for task in TASKS_BY_CHAPTER[CHAPTER]:
        tried = [slip[3] for slip in SLIPS if slip[0] == task.name]
        for hint in [*task.slips, *task.error_slips]:
            assert any(words in hint.en for words in tried), hint


@pytest.mark.parametrize(
    ("task", "old", "new"),
    [
        ("torch_step", "optimizer.zero_grad()", "model.zero_grad()"),
        ("torch_step", "model(x)", "model.train().forward(x)"),
        ("torch_accuracy", "torch.no_grad", "torch.inference_mode"),
        ("torch_accuracy", ".float().mean().item()", ".numpy().mean()"),
        ("torch_accuracy", "model(x)", "torch.cat([model(part) for part in x.split(256)])"),
        (
            "to_linear",
            "layer.weight = nn.Parameter(torch.tensor(W.T, dtype=torch.float32))",
            "layer.weight.data.copy_(torch.from_numpy(W).T)",
        ),
        ("DigitNet", LAST, f"F.log_softmax({LAST}, dim=1)"),
        ("DigitNet", "self.dropout(x.flatten(1))", "F.dropout(x.flatten(1), 0.5, self.training)"),
        ("make_loader", "TensorDataset(*as_tensors(x, t))", "list(zip(*as_tensors(x, t)))"),
        ("torch_train", STEP, f"{STEP}; torch_accuracy(model, x, t)"),
        ("torch_train", "return losses", "model.eval(); return np.array(losses)"),
        ("Checkpoint", '"model"', '"weights"'),
        ("Checkpoint", "weights_only=True", 'map_location="cpu"'),
        ("Checkpoint", LOAD_OPTIMIZER, f"{LOAD_OPTIMIZER}; return model.eval()"),
    ],
)
def test_a_right_answer_in_another_style_passes(task, old, new):
    status, message = judge(TASKS[task], solution(task, old, new), seed=0)
    assert status is Status.PASSED, message


@pytest.mark.slow
@pytest.mark.parametrize(
    "layers",
    [
        "nn.Flatten(), nn.Linear(784, 32), nn.Sigmoid(), nn.Linear(32, 10)",
        "nn.Conv2d(1, 4, 3, 2), nn.GELU(), nn.Flatten(), nn.LazyLinear(10)",
        "nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 32, 5, 3), nn.ReLU(), "
        "nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)",
        "nn.Flatten(), nn.Linear(784, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Dropout(0.5), "
        "nn.Linear(64, 10)",
    ],
    ids=["dense", "lazy", "pooled", "normalised"],
)
def test_a_model_of_another_design_passes(layers):
    names = solution("as_tensors").__globals__
    source = f"""
class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([{layers}])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x
"""
    exec(source, names)
    status, message = judge(TASKS["DigitNet"], names["Own"], seed=0)
    assert status is Status.PASSED, message


def outputs_of(notebook, first, last, monkeypatch):
    """With a cell before and a cell after it. An error in any cell fails the test."""
    nbclient = pytest.importorskip("nbclient")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND")
    code = nbformat.v4.new_code_cell
    notebook.cells = [code(first), *notebook.cells, code(last)]
    nbclient.NotebookClient(notebook, timeout=900).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    texts = [o.get("text") or o.get("data", {}).get("text/plain", "") + "\n" for o in outputs]
    return "".join(texts), [output.get("data", {}) for output in outputs]


SEEDING = "import numpy, torch; numpy.random.seed(0); _ = torch.manual_seed(0)"
CLAIMS = """
assert gap < 1e-6 and np.allclose(our_losses, their_losses, atol=0.005)
for pair in [(model.eval(), optimizer), (new_model.eval(), new_optimizer)]:
    torch_step(*pair, *as_tensors(train[0][:100], train[1][:100]))
assert all(map(torch.equal, model.parameters(), new_model.parameters()))
"""


@pytest.mark.slow
@pytest.mark.longest
@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_solved_chapter_shows_what_its_text_claims(language, monkeypatch):
    pytest.importorskip("torch")
    notebook = make_notebook(CHAPTER, True, language)
    for cell in notebook.cells if language == "zh" else ():
        cell.source = re.sub(r"STEPS = \d+", "STEPS = 20", cell.source)
        cell.source = cell.source.replace("(*train, 200)", "(*(a[:2000] for a in train), 200)")
    text, shown = outputs_of(notebook, SEEDING, CLAIMS, monkeypatch)
    assert re.findall(r"^(\w+): (?:passed|通过)$", text, re.M) == NAMES and "Warning" not in text
    assert sum("image/png" in data for data in shown) == 2
    ours, theirs, trained, new, loaded = map(float, re.findall(r"([\d.]+)%", text))
    assert abs(ours - theirs) < 0.2 and new < 25 and loaded == trained, text
    assert language == "zh" or (90 < ours < 92.5 and trained > 97), text


@pytest.mark.slow
@pytest.mark.parametrize(("solved", "language"), [(False, "en"), (True, "zh")])
def test_without_torch_every_cell_waits(solved, language, monkeypatch):
    hiding = "import sys; sys.modules['torch'] = None"
    text, shown = outputs_of(make_notebook(CHAPTER, solved, language), hiding, "", monkeypatch)
    cards = [data["text/html"] for data in shown if "text/html" in data]
    assert len(cards) == len(NAMES)
    assert all("○" in card and "%pip install torch" in card for card in cards)
    assert text.count("%pip install torch") == 1 + len(NAMES) + 3 * solved  # the questions too
