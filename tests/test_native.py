import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from fim_core.native.intrinsics import lean_kernel

CHECKED = """
import numpy as np
from fim_core.native.intrinsics import count_below, lean_kernel, prefetch
from fim_core.native.pointers import at, pointer

@lean_kernel
def touch(values, way, index):
    if way == 0:
        at(values, index)
    elif way == 1:
        pointer(values)[index]
    elif way == 2:
        pointer(values)[index] = 7
    elif way == 3:
        count_below(pointer(values), index, 7)
    else:
        prefetch(pointer(values), index)

def is_allowed(way, index):
    try:
        touch(np.zeros(30, np.int64)[10:20], way, index)
    except IndexError:
        return False
    return True

print([[index for index in (-1, 0, 2, 3, 9, 10) if is_allowed(way, index)] for way in range(5)])
"""


def test_pointers_refuse_an_index_outside_the_array_when_bounds_are_checked(tmp_path):
    def allowed(checks):
        environment = os.environ | {"NUMBA_BOUNDSCHECK": checks, "NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, tmp_path / "checked.py"]
        return subprocess.check_output(command, env=environment, text=True).strip()

    (tmp_path / "checked.py").write_text(CHECKED)
    inside, all_tried = [0, 2, 3, 9], [-1, 0, 2, 3, 9, 10]
    assert allowed("0") == str([all_tried] * 5)
    # The same cache must not hand out the unchecked code.
    assert allowed("1") == str([inside, inside, inside, [0, 2], all_tried])


def test_numbas_private_option_still_turns_off_the_counting_of_references():
    def allocate():
        return np.zeros(3)[0]

    assert numba.njit(allocate)() == 0
    with pytest.raises(TypingError, match="zeros"):
        lean_kernel(allocate)()
