import ast
import json
import re
import shutil
from xml.etree import ElementTree

import pytest

from host.application import CHECKOUT, ROOT

HEAVY = "{'torch', 'numba', 'matplotlib'}"


def listed(folder, variable):
    return re.search(rf"set\({variable}\s(.*?)\)", (folder / "CMakeLists.txt").read_text(), re.S)[
        1
    ].split()


def installed_files(folder):
    return listed(folder, "MODULE_PYTHON_SCRIPTS") + listed(folder, "MODULE_PYTHON_RESOURCES")


def files_on_disk(folder):
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    ignored = re.compile(r"__pycache__|\.egg-info|(^|/)\.|^CMakeLists")
    return {path.as_posix() for path in paths if not ignored.search(path.as_posix())}


@pytest.mark.parametrize("folder", CHECKOUT, ids=lambda folder: folder.name)
def test_cmake_lists_every_file(folder):
    files, advice = files_on_disk(folder), []
    scripts = {name for name in files if name.endswith(".py")}
    for variable, wanted in (
        ("MODULE_PYTHON_SCRIPTS", scripts),
        ("MODULE_PYTHON_RESOURCES", files - scripts),
    ):
        present = set(listed(folder, variable))
        for verb, names in (("Add to", wanted - present), ("Remove from", present - wanted)):
            if names:
                advice += [f"{verb} {variable}:", *(f"  {name}" for name in sorted(names))]
    if advice:
        pytest.fail("\n".join([f"In {folder.name}/CMakeLists.txt", *advice]), pytrace=False)


def test_catalogue_entry_agrees_with_cmake():
    entry, cmake = (
        json.loads((ROOT / "DeepRegister.json").read_text()),
        (ROOT / "CMakeLists.txt").read_text(),
    )
    assert {"$schema", "category", "scm_url"} <= entry.keys()
    assert entry["build_dependencies"] == [
        name.strip('"') for name in listed(ROOT, "EXTENSION_DEPENDS")
    ]
    assert re.findall(r"add_subdirectory\((\w+)\)", cmake) == [folder.name for folder in CHECKOUT]
    pictures = re.findall(r"Resources/\w+\.png", cmake)
    assert pictures and all((ROOT / name).is_file() for name in pictures)
    for folder in CHECKOUT:
        assert [path.stem for path in folder.glob("*.py")] == [folder.name]
        assert f"Resources/Icons/{folder.name}.png" in installed_files(folder)


def test_texts_can_be_extracted_for_translation():
    for folder in CHECKOUT:
        for path in folder.glob("Resources/UI/*.ui"):
            assert ElementTree.parse(path).findall(".//string[@notr]") == [], path
    for path in [
        *CHECKOUT[0].glob("DeepRegisterLib/**/*.py"),
        *(f / f"{f.name}.py" for f in CHECKOUT),
    ]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            place = f"{path}:{getattr(node, 'lineno', '')}"
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "_":
                assert isinstance(node.args[0], ast.Constant), place
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).endswith(".text"):
                assert not isinstance(node.value, ast.Constant | ast.JoinedStr), place


def test_self_tests_pass_in_the_installed_layout_without_torch_in_the_window(tmp_path, run_python):
    installed = tmp_path / "qt-scripted-modules"
    for folder in CHECKOUT:
        for name in installed_files(folder):
            assert not (installed / name).exists(), f"both modules install {name}"
            (installed / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / name, installed / name)
    for cache in CHECKOUT[0].glob("deepregister/**/__pycache__"):  # spares compiling kernels again
        shutil.copytree(
            cache,
            installed / cache.relative_to(CHECKOUT[0]),
            ignore=shutil.ignore_patterns("*.pyc"),
        )
    run_python(f"""
import sys, unittest
from host import application
before = set(sys.modules)
app = application.start(({str(installed)!r},))
added = {{name.partition(".")[0] for name in set(sys.modules) - before}}
assert not added & {{"deepregister", "scipy", "SimpleITK", *{HEAVY}}}, added
assert "DeepRegisterLib.panels" not in sys.modules

for name in ("DeepRegister", "FCMInit"):
    application.open_panel(name)
app.module("DeepRegister").instance.runTest()  # as Reload and Test does
tests = unittest.main(None, argv=["", "FCMInit.FCMInitTest"], exit=False).result  # as CTest does
assert tests.wasSuccessful() and tests.testsRun == 3
application.raise_slot_errors()
app.unload_panels()
assert not sys.modules.keys() & {HEAVY}
for name in ("deepregister", "DeepRegisterLib"):
    assert sys.modules[name].__file__.startswith({str(installed)!r})
""")


def test_console_examples_run_without_qt_or_torch(tmp_path, run_python):
    examples = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "slicer.md").read_text("utf-8"), re.S
    )
    printed = run_python(
        "import sys, slicer\nfrom host.scene import boot\nboot()\n"
        + "\n".join(examples)
        + f"\nassert not sys.modules.keys() & {{'qt', 'PySide6', *{HEAVY}}}"
    ).splitlines()
    assert printed[0].startswith("True") and float(printed[1]) < 2.5
    assert (tmp_path / "report.html").is_file() and (tmp_path / "model.safetensors").is_file()
