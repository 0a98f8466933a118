"""Imports point the way that docs/format.md says."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "streamlm").rglob("*.py")
}


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            named = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in FILES else node.module for name in named)


IMPORTS = {module: set(imports_of(file)) for module, file in FILES.items()}
IMPORTS["streamlm.model"].remove("streamlm.server")


def test_no_import_points_up_the_table():
    section = (ROOT / "docs/format.md").read_text(encoding="utf-8").split("## Layers")[1].split("\n## ")[0]
    listed = re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)))
    assert {f"streamlm.{name}" for name in listed} <= FILES.keys()
    layers = ["__main__", *listed]
    layers.insert(layers.index("model"), "")  # the package itself

    def depth(module):
        name = [*module.split("."), ""][1]
        return layers.index(name) if name in layers else len(layers)

    pairs = [(module, other) for module, others in IMPORTS.items() for other in others if other in FILES]
    assert [(module, other) for module, other in pairs if depth(other) < depth(module)] == []


def test_no_files_import_each_other():
    assert FILES.keys() <= set(graphlib.TopologicalSorter(IMPORTS).static_order())


def test_only_the_store_imports_lmdb():
    assert {module.split(".")[1] for module, others in IMPORTS.items() if "lmdb" in others} == {"store"}


def test_no_file_of_kernels_imports_lazily():
    with_kernels = [FILES[module] for module, others in IMPORTS.items() if "streamlm.native" in others]
    assert [file for file in with_kernels if re.search(r"^lazy ", file.read_text(), re.MULTILINE)] == []
