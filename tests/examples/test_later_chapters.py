"""Chapters 12 and 16: what their text claims, their hints, the broken runs and the milestones."""

import copy
import re

import numpy as np
import pytest

nbformat = pytest.importorskip("nbformat")

from ch_examples import workbook as in_a_notebook  # noqa: E402
from ch_examples.workbook._course.checks import TASKS, TASKS_BY_CHAPTER  # noqa: E402
from ch_examples.workbook._course.unmarked import (  # noqa: E402
    HINTS,
    verdict_on_case,
    verdict_on_milestone,
)
from ch_examples.workbook._language import speaking  # noqa: E402
from ch_examples.workbook.tasks import Status, judge  # noqa: E402
from dataset.augment import ElasticDistortion, GaussianNoise, RandomAffine  # noqa: E402
from tests.examples.solutions import make_notebook, solution  # noqa: E402
from tests.support import ROOT  # noqa: E402

LATER = ["ch12_debugging", "ch16_project"]
CASES = [f"case_{n}" for n in range(1, 7)]
MILESTONES = ["split", "baseline", "network", "mistakes", "augmentation", "seeds", "test"]


def in_a_kernel(chapter, language, seed, claims, monkeypatch):
    """The solved notebook's text, and how many figures it drew. `claims` is run after it."""
    nbclient = pytest.importorskip("nbclient")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND")
    seeding = f"import numpy; numpy.random.seed({seed})"
    seeding += f"\nimport torch; _ = torch.manual_seed({seed})" * ("pytorch" in chapter)
    notebook, code = make_notebook(chapter, True, language), nbformat.v4.new_code_cell
    notebook.cells = [code(seeding), *notebook.cells, code(claims)]
    nbclient.NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    texts = [o.get("text") or o.get("data", {}).get("text/plain", "") + "\n" for o in outputs]
    return "".join(texts), sum("image/png" in output.get("data", {}) for output in outputs)


FIGURES = dict(zip(LATER, [2, 4]))
UNMARKED = {"ch12_debugging": CASES, "ch16_project": MILESTONES}
CLAIMS = {
    "ch16_project": 'assert np.mean(results["augmented"]) > np.mean(results["plain"]) > 0.75\n'
    'assert networks["plain"][0].accuracy(x_train, t_train) > 0.99',
}
RUNS = [(chapter, *run) for chapter in LATER for run in [("en", 0), ("zh", 1)]]


@pytest.mark.slow
@pytest.mark.longest
@pytest.mark.parametrize(("chapter", "language", "seed"), RUNS)
def test_a_solved_chapter_shows_what_its_text_claims(chapter, language, seed, monkeypatch):
    text, figures = in_a_kernel(chapter, language, seed, CLAIMS.get(chapter, ""), monkeypatch)
    passed = re.findall(r"^(\w+): (?:passed|通过)$", text, re.M)
    assert passed == [task.name for task in TASKS_BY_CHAPTER[chapter]] + UNMARKED.get(chapter, [])
    assert figures == FIGURES[chapter] and "Warning" not in text
    assert ("✓" in text) == bool(TASKS_BY_CHAPTER[chapter])


SLIPS = [
    ("first_loss", "-np.log", "np.log", "sign is wrong"),
    ("first_loss", "np.log", "np.log2", "natural logarithm"),
    ("first_loss", "-np.log(1 / class_count)", "1 / class_count", "the probability"),
    ("overfit_batch", "optimizer.update(network.params, grads)", "pass", "never changes"),
    (
        "overfit_batch",
        "losses.append(network.last_loss)\n        optimizer.update(network.params, grads)",
        "optimizer.update(network.params, grads); losses.append(network.loss(x, t))",
        "after each step",
    ),
    (
        "overfit_batch",
        "for _ in range(steps):\n        grads = network.gradient(x, t)\n",
        "grads = network.gradient(x, t)\n    for _ in range(steps):\n",
        "anew inside the loop",
    ),
    ("overfit_batch", "optimizer.update", "SGD(optimizer.lr).update", "plain SGD"),
    ("gradient_sizes", "(grad**2))", "(grad**2) + 1e-8)", "add nothing"),
    ("gradient_sizes", "(grad**2))", "(grad**2)).round(4)", "round nothing"),
    ("dead_share", "== 0", "< 0.01", "tiny is alive"),
    ("confusion_matrix", ", int)", ", t.dtype)", "of type int"),
    ("count_leaked", "row.tobytes()", "row[:20].tobytes()", "whole rows, exactly"),
    ("count_leaked", "row.tobytes()", "row.round(2).tobytes()", "whole rows, exactly"),
    ("gradient_sizes", "np.sqrt", "", "root is missing"),
    ("gradient_sizes", "np.mean", "np.sum", "not their sum"),
    ("gradient_sizes", "(grad**2)", "(grad) ** 2", "Square first"),
    ("dead_share", ".max(axis=0)", "", "share of zeros"),
    ("dead_share", "axis=0", "axis=1", "not a row"),
    ("confusion_matrix", "[label, answer]", "[answer, label]", "row is the label"),
    ("confusion_matrix", "+= 1", "= 1", "counted once"),
    ("count_leaked", "(x_train, x_val)", "(x_val, x_train)", "rows of x_val"),
    ("count_leaked", "in x_val)", "in np.unique(x_val, axis=0))", "counts twice"),
    ("count_leaked", "row.tobytes() in seen", "row in x_train", "whole rows"),
]


@pytest.mark.parametrize(("task", "old", "new", "words"), SLIPS, ids=[slip[0] for slip in SLIPS])
def test_each_slip_gets_its_own_hint(task, old, new, words):
    answer = solution(task, old, new)
    for seed in range(3):
        status, message = judge(TASKS[task], answer, seed)
        assert status is Status.FAILED and words in message, message
    with speaking("zh"):
        assert re.search("[\u4e00-\u9fff]", judge(TASKS[task], answer, 0).message.splitlines()[0])


def test_no_hint_is_left_untried():
    for task in [task for name in LATER for task in TASKS_BY_CHAPTER[name]]:
        tried = [slip[3] for slip in SLIPS if slip[0] == task.name]
        for hint in [*task.slips, *task.error_slips]:
            assert any(words in hint.en for words in tried), hint


@pytest.mark.parametrize(
    ("task", "old", "new"),
    [
        ("dead_share", "h.max(axis=0) == 0", "np.all(h <= 0, axis=0)"),
    ],
)
def test_a_right_answer_in_another_style_passes(task, old, new):
    status, message = judge(TASKS[task], solution(task, old, new), seed=0)
    assert status is Status.PASSED, message


def run_cells(cells, namespace):
    for cell in cells:
        exec(cell.source, namespace)
    return namespace


def cells_of(chapter, solved, tag=None):
    cells = [cell for cell in make_notebook(chapter, solved).cells if cell.cell_type == "code"]
    return [cell for cell in cells if cell.metadata.get("tags", [None]) == [tag]]


@pytest.fixture
def clinic(monkeypatch):
    """Chapter 12 with its instruments written, and its cases still broken."""
    namespace = run_cells(cells_of(LATER[0], True), {"__name__": "notebook"})
    monkeypatch.setattr(in_a_notebook, "passed", lambda *_: False)
    monkeypatch.setattr(in_a_notebook, "mended", lambda _: None)
    cells = cells_of(LATER[0], False, "demo") + cells_of(LATER[0], False, "open")
    return run_cells(cells, namespace)


def readings(clinic, case):
    found = []
    clinic["passed"] = lambda *_: True
    clinic["print"] = lambda _, text: found.append(re.findall(r"(?<![W\d])[\d.]+", str(text)))
    clinic["examine"](clinic[case])
    names = ["pixels", "first", "gradients", "batch", "dead"]
    names += ["answers", "changed", "leaked", "accuracy"]
    return {name: np.array(numbers, float) for name, numbers in zip(names, found)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_each_broken_run_shows_the_symptom_that_its_text_gives(clinic, seed):
    np.random.seed(seed)
    well, *cases = [readings(clinic, case) for case in ["healthy", *CASES]]
    shuffled, scaled, hasty, dead, dropping, leaky = cases
    assert 2.2 < well["first"][0] < 2.7 and well["gradients"].max() < 10 * well["gradients"].min()
    assert (
        well["batch"][1] < 0.1 and well["dead"][1] < 15 and well["changed"] == well["leaked"] == 0
    )
    assert well["accuracy"][0] - 4 > well["accuracy"][1] > 87
    assert shuffled["batch"][1] < 0.1 and shuffled["accuracy"][1] < 17
    assert 0 < scaled["gradients"][0] < well["gradients"][0] / 100 and scaled["batch"][1] > 1.8
    assert hasty["batch"][0] > 2 * hasty["first"][0] and hasty["dead"][0] < 15 < hasty["dead"][1]
    assert not dead["gradients"].any() and dead["answers"].max() == 1000
    assert dead["first"][0] == dead["first"][1]
    assert dropping["changed"] > 20 and dropping["batch"][1] < 0.1
    assert leaky["leaked"] == 1000 and leaky["accuracy"][1] > well["accuracy"][1] + 4


@pytest.mark.slow
def test_only_a_run_whose_cause_is_gone_is_mended(clinic):
    statuses = [verdict_on_case(clinic[case]).status for case in ["healthy", *CASES]]
    assert statuses == [Status.PASSED] + [Status.UNWRITTEN] * 6
    assert "It raised ZeroDivisionError" in verdict_on_case(lambda: 1 / 0).message


SCALED_BACK_IN_THE_WEIGHTS = "network.params['W1'] *= 255; return network, Adam(0.002)"


def case_with(clinic, case, old, new):
    (source,) = [c.source for c in cells_of(LATER[0], False, "open") if f"def {case}" in c.source]
    assert old in source
    exec(source.replace(old, new), clinic)
    return clinic[case]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "old", "new", "words"),
    [
        ("case_2", "return network, SGD(lr=0.2)", SCALED_BACK_IN_THE_WEIGHTS, "It reads"),
        ("case_3", "Adam(lr=0.2)", "Adam(0.01); x, x_val = x / 10, x_val / 10", "pixels' ranges"),
        ("case_2", "/ 255", "* 255", "first loss"),
        ("case_4", "-2.0", "2.0", "first loss"),
        ("case_4", "bias=-2.0)", "); network.layers[0].b[:32] = -9", "dead before"),
        ("case_5", "network.forward(x)", "network.forward(np.random.seed(0) or x)", "at inference"),
        ("case_6", "x[-1000:], t[-1000:]", "images[2000:2020], labels[2000:2020]", "too few"),
        ("case_6", "x[-1000:]", "0.99 * x[-1000:]", "cannot be trusted"),
    ],
)
def test_hiding_a_symptom_does_not_mend_a_case(clinic, case, old, new, words):
    status, message = verdict_on_case(case_with(clinic, case, old, new))
    assert status is not Status.PASSED and words in message, message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("case_2", "/ 255", "/ 0.5"),
        ("case_3", "Adam(lr=0.2)", "Adam()"),
        ("case_4", "-2.0", "0.1"),
        ("case_6", "x[-1000:], t[-1000:]", "images[-5000:], labels[-5000:]"),
    ],
)
def test_another_cure_mends_a_case_too(clinic, case, old, new):
    status, message = verdict_on_case(case_with(clinic, case, old, new))
    assert status is Status.PASSED, message


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The solved project's names, with shorter runs."""
    cells = [c for c in make_notebook(LATER[-1], True).cells if c.cell_type == "code"]
    for cell in cells:
        cell.source = re.sub(r"(?m)^(plot\.|milestone).*", "", cell.source)
        cell.source = cell.source.replace("epochs=16", "epochs=4")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("project"))
        names = run_cells(cells, {"__name__": "notebook"})

    def drilled_on(x, t):
        np.random.seed(0)
        network, optimizer = copy.deepcopy(names["networks"]["plain"][0]), names["Adam"](0.003)
        for _ in range(4):
            in_a_notebook.train_epoch(network, optimizer, x, t, 50)
        return network

    return names | {"drilled_on": drilled_on, "deepcopy": copy.deepcopy}


def names_at(milestone, project):
    """`worst` is of the first network, and not of the last."""
    first = {"network": project["networks"]["plain"][0]}
    return project | (first if milestone == "mistakes" else {})


SCORES, SHIFT = "network.predict(x_val[wrong])", "np.random.randint(-14, 15)"
HALF = "np.random.rand(len(x), 1, 1, 1) < 0.5"


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("split", "x_val, t_val = x_train[:600], t_train[:600]", "That is a leak"),
        ("split", "t_train = np.roll(t_train, 1)", "one order for both"),
        ("split", "x_test, t_test = x_test[:100], t_test[:100]", "under a tenth"),
        ("split", "x_val, t_val = x_val[t_val < 9], t_val[t_val < 9]", "digits are missing"),
        ("split", "x_train = augment(x_train)", "not in x"),
        ("split", "t_val = np.eye(10)[t_val]", "a label for each"),
        ("baseline", "baseline = lambda images: np.ones(len(images))", "one answer for all"),
        ("baseline", "baseline = lambda images: t_val", "seen the validation set"),
        ("baseline", "baseline = lambda images: 3", "a label for each"),
        ("baseline", "baseline = lambda images: images[0, 0, 99]", "It raised IndexError"),
        ("network", "network = new_network()", "does not beat"),
        ("network", "network = drilled_on(x, t)", "knows the images of x_val"),
        ("mistakes", "worst = worst[::-1]", "smallest first"),
        ("mistakes", "worst = worst[:10][::-1]", "smallest first"),
        ("mistakes", "worst = wrong", "order of x_val"),
        ("mistakes", f"worst = wrong[np.argsort(-{SCORES}.max(1))]", "not by the scores"),
        ("mistakes", "worst = wrong[np.argsort(chances[wrong, t_val[wrong]])]", "true label"),
        ("mistakes", "worst = np.roll(worst, 1)", "^`worst` should have the surest first"),
        ("mistakes", "worst = worst[:3]", "the 10 surest"),
        ("mistakes", "worst = np.flatnonzero(answers == t_val)", "only indices"),
        ("augmentation", "augment = lambda x: np.roll(x, 1, -1)", "same images"),
        ("augmentation", "augment = lambda x: np.add(x, 0.1, out=x)", "Return a copy"),
        ("augmentation", "augment = lambda x: x[:, 0]", "the shape"),
        ("augmentation", "augment = np.random.permutation", "still the same digits"),
        ("augmentation", f"augment = lambda x: np.where({HALF}, x, x[..., ::-1])", "mirrors"),
        ("augmentation", f"augment = lambda x: np.where({HALF}, x, x[:, :, ::-1])", "mirrors"),
        ("augmentation", f"augment = lambda x: np.where({HALF}, x, x.swapaxes(2, 3))", "far round"),
        ("augmentation", f"augment = lambda x: np.roll(x, {SHIFT}, 3)", "over a quarter"),
        ("augmentation", f"augment = lambda x: np.roll(x, {SHIFT}, 2)", "over a quarter"),
        ("augmentation", "augment = lambda x: 255 * RandomAffine(10)(x)", "from 0 to 1"),
        ("test", "reloaded = None", "returns nothing"),
        ("seeds", "results = {'a': [0.8], 'b': [0.9]}", "at least 3"),
        ("seeds", "results = {'a': [0.8, 0.7, 0.9]}", "two kinds"),
        ("seeds", "results = {'a': [0.8] * 3, 'b': [0.9] * 3}", "same result"),
        ("seeds", "results = {'a': [0.7, 0.8, 0.9], 'b': [0.8] * 3}", "same result"),
        ("seeds", "results = dict.fromkeys('ab', [0.7, 0.8, 0.9])", "reach the training"),
        ("seeds", "results = {'a': [0.97, 0.98, 1], 'b': [0.96, 0.97, 1]}", "far from all"),
        ("test", "x_test, t_test = x_val, t_val", "That is a leak"),
        ("test", "network = new_network(); reloaded = deepcopy(network)", "than guessing"),
        ("test", "network = drilled_on(x, t); reloaded = deepcopy(network)", "images of x_test"),
        ("test", "reloaded = network", "very layers"),
        ("test", "reloaded = new_network()", "answers otherwise"),
    ],
)
@pytest.mark.slow
def test_a_milestone_finds_unsound_work(project, name, change, words):
    names = names_at(name, project)
    exec(change, names)
    status, message = verdict_on_milestone(name, names)
    assert status is Status.FAILED and re.search(words, message), message


@pytest.mark.slow
@pytest.mark.parametrize("name", MILESTONES)
def test_a_milestone_passes_sound_work_and_has_hints(project, name):
    status, message = verdict_on_milestone(name, names_at(name, project))
    assert status is Status.PASSED and HINTS[name], message


@pytest.mark.slow
def test_augmentation_does_not_help_a_short_run(project):
    assert np.mean(project["results"]["augmented"]) < np.mean(project["results"]["plain"]) + 0.01


@pytest.mark.slow
def test_on_other_data_a_leak_shows_against_the_validation_set(project):
    names = project | {name: 0.9 * project[name] for name in ("x_train", "x_val", "x_test")}
    assert verdict_on_milestone("test", names).status is Status.PASSED
    network = project["drilled_on"](names["x_test"], names["t_test"])
    names |= {"network": network, "reloaded": copy.deepcopy(network)}
    assert "images of x_test" in verdict_on_milestone("test", names).message


@pytest.mark.slow
def test_strong_changes_are_not_taken_for_mirroring(project):
    for augment in (RandomAffine(30, 0.15, (0.8, 1.1)), ElasticDistortion(), GaussianNoise(0.3)):
        verdict = verdict_on_milestone("augmentation", {**project, "augment": augment})
        assert not re.search("mirrors|quarter|pixels run|raised", verdict.message)


@pytest.mark.slow
def test_a_second_model_on_the_test_set_is_remarked_on(project):
    def remark(seed):
        network = project["networks"]["plain"][seed]
        names = {"network": network, "reloaded": copy.deepcopy(network)}
        names |= {"x_test": project["x_test"][1:], "t_test": project["t_test"][1:]}
        return verdict_on_milestone("test", project | names).message

    assert ["2 models" in remark(seed) for seed in (0, 0, 1)] == [False, False, True]


@pytest.mark.slow
def test_a_difference_within_the_seeds_own_is_no_win(project):
    def remark(second):
        results = {"a": [0.8, 0.83, 0.86], "b": second}
        return verdict_on_milestone("seeds", project | {"results": results})

    assert "a: 83.0% ± 3.0%" in remark([0.82, 0.84, 0.86]).message
    assert "claim no winner" in remark([0.82, 0.84, 0.86]).message
    assert "Each run of 'b' beats" in remark([0.87, 0.88, 0.89]).message


def test_the_project_starts_from_empty_cells_and_each_milestone_says_what_it_needs(capsys):
    cells = cells_of(LATER[-1], False, "open")
    assert {cell.source for cell in cells[::2]} == {"# Your code."}
    run_cells(cells_of(LATER[-1], False) + cells, {})
    text = capsys.readouterr().out
    assert re.findall(r"(\w+): not written yet\nIt needs these names", text) == MILESTONES
    with pytest.raises(ValueError, match="The milestones are split"):
        in_a_notebook.milestone("spilt", {})


def test_the_project_takes_photographs_of_ones_own_digits(digits):
    Image = pytest.importorskip("PIL.Image")
    x, t = digits[2].reshape(-1, 28, 28), digits[3]
    for digit in range(10):
        row = np.hstack(np.pad(x[t == digit][:4], [(0, 0), (14, 14), (14, 14)]))
        Image.fromarray(255 - row).resize((3 * row.shape[1], 3 * len(row))).save(f"{digit}.jpg")
    cells = cells_of(LATER[-1], False)
    cells[-1].source = cells[-1].source.replace("PHOTOS = False", "PHOTOS = True")
    names = run_cells(cells, {})
    assert names["x"].shape == (40, 1, 28, 28) and 0.5 < names["x"].max() <= 1
    assert names["t"].tolist() == sorted(list(range(10)) * 4)
