import os
import subprocess
import sys

HELPER = "from fim_core.native.intrinsics import inlined\n@inlined\ndef helper():\n    return {}\n"
CALLER = """
from fim_core.native.arrays import kernel
from helpers import helper

@kernel
def caller():
    return helper()

print(caller(), len(caller.stats.cache_hits))
"""


def test_a_cached_kernel_is_compiled_again_when_another_files_helper_changes(tmp_path):
    def run(value):
        (tmp_path / "helpers.py").write_text(HELPER.format(value))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", tmp_path / "caller.py"]
        return subprocess.check_output(command, env=environment, text=True).split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
