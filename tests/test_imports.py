import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def lint_with(tmp_path, module, code):
    """Run `lint-imports` on a copy of the source, in which `module` ends with `code`."""
    for package in (ROOT / "fim_core", ROOT / "service" / "fim_service"):
        skipped = shutil.ignore_patterns("__pycache__", "static")
        shutil.copytree(package, tmp_path / package.name, ignore=skipped)
    with (tmp_path / module).open("a") as file:
        file.write(code)
    lint = Path(sys.executable).with_name("lint-imports")
    command = [lint, "--config", ROOT / ".importlinter"]
    wide = os.environ | {"COLUMNS": "200"}
    return subprocess.run(command, cwd=tmp_path, env=wide, capture_output=True, text=True)


def test_the_source_as_it_is_passes(tmp_path):
    assert lint_with(tmp_path, "fim_core/errors.py", "").returncode == 0


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("fim_core/itemsets/index.py", "def f():\n    import fim_core.itemsets.splits"),
        ("fim_core/itemsets/index.py", "if TYPE_CHECKING:\n    from . import splits"),
        ("fim_service/store/base.py", "import fim_service.store.redis"),
        ("fim_core/mining/eclat/rows.py", "from fim_core.mining.eclat import warm_up"),
    ],
)
def test_a_circle_fails_the_lint(tmp_path, module, code):
    linted = lint_with(tmp_path, module, code)
    assert linted.returncode == 1
    assert any("circle" in line and "BROKEN" in line for line in linted.stdout.splitlines())


@pytest.mark.parametrize("package", ["fim_core", "fim_service"])
def test_a_module_outside_the_layers_fails_the_lint(tmp_path, package):
    linted = lint_with(tmp_path, f"{package}/stray.py", "")
    assert linted.returncode == 1
    assert f"{package}.stray" in linted.stdout
