"""The manual's commands run, its links lead somewhere, and the layers are as it describes them."""

import os
import re
import subprocess

import pytest
from support.product import BINARY, ROOT, shared

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    """The blocks that use the bundled example; the others need the reader's own files."""
    for page in PAGES:
        for number, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)):
            if "examples/digits" in block:
                yield pytest.param(block, id=f"{page.stem}-{number}")


def run_in_checkout(script, folder):
    """Runs where a reader would, with whatever it writes kept out of the real checkout."""
    (folder / "examples" / "digits").mkdir(parents=True, exist_ok=True)
    for path in (ROOT / "examples" / "digits").iterdir():
        link = folder / "examples" / "digits" / path.name
        link.unlink(missing_ok=True)
        link.symlink_to(path)
    environment = {**os.environ, "PATH": f"{BINARY.parent}:{os.environ['PATH']}"}
    script = script.replace("/tmp/", f"{folder}/")
    done = subprocess.run(["bash", "-euc", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("script", list(examples("sh")))
def test_commands_succeed(script, tmp_path):
    run_in_checkout(script, tmp_path)


def words(text):
    """Without the numbers, whose last digits may differ between CPUs."""
    return re.sub(r"[\d.]*\d", "#", " ".join(text.split()))


@pytest.mark.parametrize(
    "block", re.findall(r"```console\n\$ (.*?)```", PAGES[0].read_text(), re.S), ids=["inspect", "fix"]
)
def test_the_readme_shows_real_output(block, tmp_path):
    zoo, target = shared("data/zoo/detector"), shared("data/corpus/aimet/detector-w8a8/target.onnx")
    files = {"detector.onnx": zoo / "float.onnx", "int8.onnx": target}
    for name, path in (files | {name: zoo / name for name in ("images", "annotations.json")}).items():
        (tmp_path / name).symlink_to(path)
    command, _, shown = block.partition("\n...\n")
    assert words(shown) in words(run_in_checkout(command, tmp_path))


def test_the_debugging_page_shows_real_output(tmp_path):
    block = re.search(r"```console\n(.*?)```", (ROOT / "docs/debugging.md").read_text(), re.S)[1]
    commands, *parts = block.split("\n...\n")
    printed = words(run_in_checkout(commands.replace("$ ", ""), tmp_path))
    assert parts and all(words(part) in printed for part in parts)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def sources(folder):
    return [*(ROOT / folder).rglob("*.cpp"), *(ROOT / folder).rglob("*.h")]


def test_each_layer_includes_only_what_it_uses():
    folders, uses = {}, {}
    for listing in (ROOT / "src").rglob("CMakeLists.txt"):
        declared = re.search(
            r"layerscope_(?:layer|backend)\((\w+)(?:\s+USES([\w\s]*?))?\s*(?:LIBRARIES|\))", listing.read_text()
        )
        if declared:
            folders[declared[1]], uses[declared[1]] = listing.parent, set((declared[2] or "").split())
    folders["cli"], uses["cli"] = ROOT / "src/cli", {"commands"}

    def reachable(layer):
        return {layer}.union(*(reachable(used) for used in uses[layer]))

    for source in sources("src"):
        [layer] = [name for name, folder in folders.items() if source.is_relative_to(folder)]
        included = re.findall(r'^#include "((?:backends/|formats/)?\w+)/', source.read_text(), re.M)
        allowed = {str(folders[used].relative_to(ROOT / "src")) for used in reachable(layer)}
        assert set(included) <= allowed | {"hwy"}, source


def test_only_the_backends_name_a_vendor():
    vendors = "qualcomm|snpe|qnn|qairt|aimet|hexagon|luxonis|rvc4|modelconv|depthai"
    vendors += "|tidl|texas|horizon(?!tal)|hb_mapper|vec_diff"
    named = [
        source
        for source in [*sources("src"), *sources("python"), *(ROOT / "web/src").rglob("*.*")]
        if not source.is_relative_to(ROOT / "src/backends") and re.search(vendors, source.read_text(), re.I)
    ]
    assert named == []


def test_dev_says_what_to_install(tmp_path):
    for tool in ("bash", "cksum", "cut", "dirname"):
        (tmp_path / tool).symlink_to(subprocess.check_output(["bash", "-c", f"type -P {tool}"], text=True).strip())
    environment = {"PATH": str(tmp_path), "LAYERSCOPE_ENV": str(tmp_path / "env")}
    done = subprocess.run([ROOT / "dev", "demo"], env=environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert "micromamba, mamba or conda" in done.stderr


def test_few_files_outside_the_model_layer_name_operators():
    common = r'"(Conv|Gemm|MatMul|Add|Mul|Relu|Clip|Sigmoid|Softmax|MaxPool|Concat|Reshape|Transpose|\w+izeLinear)"'
    sources = [path.relative_to(ROOT / "src") for path in (ROOT / "src").rglob("*") if path.suffix in (".cpp", ".h")]
    neutral = [path for path in sources if path.parts[0] not in ("model", "formats", "backends")]
    naming = [str(path) for path in neutral if re.search(common, (ROOT / "src" / path).read_text())]
    # Those that write nodes must name them.
    assert [path for path in naming if not path.startswith("speed/rewrites/")] == ["runtime/exact.cpp"]
    assert len(naming) <= 8
