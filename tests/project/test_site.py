"""The manual as a site: its reference can be pasted, it has the course, and it knows Chinese."""

import ast
import json
import re
from html import unescape

import numpy as np
import pytest

import mnist
from ch_examples.workbook._course.checks import TASKS_BY_CHAPTER
from tests.project.test_docs import docstring_examples, text_of
from tests.support import ROOT, run_python

CHAPTERS = sorted(ROOT.glob("ch_examples/workbook/_course/chapters/ch*.md"))
ANSWER = re.compile(r"# SOLUTION\n(.*?)# (?:STARTER|END)\n", re.S)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    for library in ("sphinx", "myst_parser", "furo", "math_core"):
        pytest.importorskip(library)
    folder = tmp_path_factory.mktemp("site")
    run_python("-m", "sphinx", "-q", "-W", ROOT / "docs", folder)
    return folder


def article(path):
    html = path.read_text(encoding="utf-8")
    return html[html.index("<article") : html.index("</article>")]


@pytest.fixture(scope="module")
def page(site):
    return article(site / "reference.html")


def plain(html):
    return " ".join(unescape(re.sub("<[^>]*>", "", html)).replace("¶", "").split())


@pytest.fixture(scope="module")
def headings(page):
    """The line that starts each entry, by the entry's full name."""
    found = re.findall(r'<dt class="sig sig-object py" id="(.*?)">(.*?)</dt>', page, re.S)
    return {name: plain(html) for name, html in found}


@pytest.mark.slow
def test_every_signature_is_python_that_names_its_arguments(headings):
    signatures = [text[text.index("(") :] for text in headings.values() if re.search(r"\w\(", text)]
    assert len(signatures) > 200
    for signature in signatures:
        ast.parse(f"def entry{signature}: ...")
        assert not re.search(r"\*args|\b_", signature)
    for framework, start in (("torch", "(root=None, train=True"), ("paddle", "(image_path=None")):
        adapter = f"dataset.adapters.{framework}"
        assert start in headings[f"{adapter}.FashionMNIST"].replace("( ", "(")
        assert "(x, t, transform=None" in headings[f"{adapter}.ArrayDataset"]


@pytest.mark.slow
def test_a_variable_shows_a_number_but_no_table_or_folder(headings):
    assert headings["mnist.train_num"] == "mnist.train_num = 60000"
    for name in ("mnist.DATASETS", "mnist.dataset_dir", "mnist.save_file"):
        assert headings[name] == name


@pytest.mark.slow
def test_a_propertys_sentence_stays_whole(page):
    assert "Where torchvision keeps the four files: under root" in plain(page)
    assert "Type:" not in plain(page)


@pytest.mark.slow
def test_examples_are_code_with_straight_quotes(page):
    assert not re.search("[\u2018\u2019\u201c\u201d\u2026]", page)
    assert "<blockquote" not in page  # what becomes of indented lines without Example::
    for html in re.findall("<p>(.*?)</p>", page, re.S):
        assert not re.match(
            r"from \S+ import|for .* in .*:|\w+ = [\w.]+\(.*\)( *#.*)?$", plain(html)
        )
    shown = {plain(html) for html in re.findall("<pre>(.*?)</pre>", page, re.S)}
    assert len(shown) > 10
    assert shown == {" ".join(code.split()) for _, code in docstring_examples()}  # which are run


def public_names(path):
    """Read from the source, since an adapter cannot be imported without its framework."""
    tree = ast.parse(path.read_bytes())
    for node in tree.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return ast.literal_eval(node.value)
    defined = [n.name for n in tree.body if isinstance(n, (ast.FunctionDef, ast.ClassDef))]
    return [name for name in defined if not name.startswith("_")]


@pytest.mark.slow
def test_every_public_name_has_an_entry(headings):
    patterns = ["mnist.py", "common/[a-z]*.py", "dataset/**/*.py", "ch_examples/workbook/*.py"]
    shown_in_autograd = ("common.tensor", "common.gradient_rules")
    wanted = {f"common.network.Sequential.{name}" for name in ("freeze", "unfreeze")}
    wanted |= {f"dataset.adapters.keras.{name}" for name in ("mnist", "fashion_mnist")}
    for path in (path for pattern in patterns for path in ROOT.glob(pattern)):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        if "._" not in module and module not in (*shown_in_autograd, "dataset.mnist"):
            wanted |= {f"{module}.{name}" for name in public_names(path)}
    assert wanted - headings.keys() == {"mnist.gzip", "mnist.np", "mnist.os", "mnist.pickle"}


@pytest.fixture(scope="module")
def index(site):
    script = (site / "searchindex.js").read_text(encoding="utf-8")
    return json.loads(script[script.index("(") + 1 : script.rindex(")")])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("document", "words"),
    [
        ("zh", "镜像 证书 文件夹 环境变量 缓存"),
        ("readme_zh", "练习册"),
        ("course/zh/ch04_learning", "交叉熵"),
        ("loader", "mirror"),
    ],
)
def test_the_search_index_has_chinese_and_english_words(index, document, words):
    for word in words.split():
        found = [index[part].get(word, []) for part in ("terms", "titleterms")]
        assert index["docnames"].index(document) in np.hstack(found), word


@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", "zh"])
def test_each_chapter_is_a_page_with_its_tasks_pictures_and_formulas(site, language):
    assert len(CHAPTERS) == 16
    contents, formulas = article(site / "course" / language / "index.html"), 0
    for chapter in CHAPTERS:
        path = site / "course" / language / f"{chapter.stem}.html"
        source, html = chapter.read_text(encoding="utf-8"), article(path)
        assert f'href="{path.name}"' in contents
        assert ('lang="zh-Hans"' in path.read_text(encoding="utf-8")) == (language == "zh")
        assert re.findall("(?m)^# (.*)", source)[language == "zh"] in plain(html)
        for task in TASKS_BY_CHAPTER[chapter.stem]:
            assert re.search(rf"(def|class) {task.name}\b", plain(html))
        pictures = [path.parent / name for name in re.findall('<img [^>]*src="(.*?)"', html)]
        originals = [chapter.parent / name for name in re.findall(r"\]\((.*\.png)\)", source)]
        assert {p.read_bytes() for p in pictures} == {p.read_bytes() for p in originals}
        prose = plain(re.sub(r"<(pre|code|math)\b.*?</\1>", "", html, flags=re.S))
        assert not re.search(r"[$`\\]|\*\*|\|\|", prose), f"markup shows in {chapter.name}"
        formulas += html.count("<math")
    assert formulas > 300


@pytest.mark.slow
def test_no_page_fetches_anything_from_another_site(site):
    for path in site.rglob("*.html"):
        fetched = r'<(?:script|link|img)\b[^>]*(?:src|href)="(?:https?:)?//[^"]*'
        assert re.findall(fetched, path.read_text(encoding="utf-8")) == [], path.name


@pytest.mark.slow
def test_no_line_of_a_solution_is_in_the_site(site):
    """But for those, such as `return x`, that are also in what a reader is meant to see."""
    course = "".join(chapter.read_text(encoding="utf-8") for chapter in CHAPTERS)
    guides = [text_of(page) for page in (*ROOT.glob("docs/*.md"), "README.zh.md")]
    public = " ".join(" ".join([ANSWER.sub("", course), *guides]).split())
    lines = "".join(ANSWER.findall(course)).splitlines()
    secrets = {
        code for line in lines if (code := " ".join(line.split("#")[0].split())) not in public
    }
    assert len(secrets) > 300
    copies = [*site.glob("_sources/**/*.txt"), *site.glob(".doctrees/**/*.md")]
    assert len(copies) > 4 * len(CHAPTERS)
    texts = {path: " ".join(path.read_text(encoding="utf-8").split()) for path in copies}
    texts |= {path: plain(path.read_text(encoding="utf-8")) for path in site.rglob("*.html")}
    assert [(p.name, line) for p, text in texts.items() for line in secrets if line in text] == []


def test_the_loaders_header_names_its_sections_in_order():
    source = (ROOT / "mnist.py").read_text(encoding="utf-8")
    sections = re.findall("(?m)^# =+ (.*?) =+$", source)
    named = re.findall('"(.*?)"', " ".join(mnist.__doc__.split()))
    assert named == sections[1:-1]  # the others are the settings, and `python mnist.py`
