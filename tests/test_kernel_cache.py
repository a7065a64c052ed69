import os
import subprocess
import sys

FILES = {
    "__init__": "",
    "limits": "DIRECT, INDIRECT, DOTTED = {direct}, {indirect}, {dotted}",
    "shapes": "from collections import namedtuple\nPair = namedtuple('Pair', '{fields}')",
    "helpers": """
from fim_core.native.intrinsics import inlined
from shop.limits import INDIRECT

@inlined
def helper():
    return {own} + INDIRECT
""",
    "dotted": """
from fim_core.native.arrays import kernel
from shop import limits

@kernel
def through_module(pair):
    return limits.DOTTED
""",
    "kernels": """
from fim_core.native.arrays import kernel
from shop.limits import DIRECT
from shop.shapes import Pair

@kernel
def through_constant(pair):
    return DIRECT
""",
    "fields": """
from fim_core.native.arrays import kernel
from shop.shapes import Pair

@kernel
def through_field(pair):
    return pair.a
""",
    "callers": """
from fim_core.native.arrays import kernel
from shop.helpers import helper

@kernel
def through_helper(pair):
    return helper()
""",
    "__main__": """
from shop import callers, dotted, fields, kernels, shapes

for kernel in (
    kernels.through_constant, dotted.through_module, fields.through_field, callers.through_helper
):
    print(kernel(shapes.Pair(1, 2)), "cached" if kernel.stats.cache_hits else "compiled")
""",
}


def test_a_cached_kernel_is_compiled_again_just_when_what_it_takes_from_other_files_changes(
    tmp_path,
):
    values = {"direct": 1, "dotted": 1, "fields": "a b", "own": 1, "indirect": 0}
    (tmp_path / "shop").mkdir()

    def run(**changes):
        values.update(changes)
        for name, template in FILES.items():
            path, text = tmp_path / "shop" / f"{name}.py", template.format(**values)
            if not path.exists() or path.read_text() != text:
                path.write_text(text)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-m", "shop"]
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        return output.splitlines()

    assert run() == ["1 compiled"] * 4
    assert run(own=2) == ["1 cached"] * 3 + ["2 compiled"]
    assert run(direct=2, dotted=3, indirect=2) == [
        "2 compiled",
        "3 compiled",
        "1 cached",
        "4 compiled",
    ]
    assert run(fields="b a")[2] == "2 compiled"
