import shutil
import subprocess
import sys
from pathlib import Path

from lightning_rl.tasks.baba import kernels


def test_editing_a_kernel_reaches_the_cached_kernels_of_other_files():
    Path("game").mkdir()
    shutil.copy(kernels.__file__, "game")
    header = "from game.kernels import kernel\n"
    Path("game/outer.py").write_text(f"{header}from game.inner import inner\n@kernel\ndef outer(): return inner()")
    code = "from game.outer import outer; print(outer(), sum(outer.stats.cache_hits.values()))"
    answers = []
    for number in (1, 1, 22):
        Path("game/inner.py").write_text(f"{header}@kernel\ndef inner(): return {number}")
        answers.append(subprocess.check_output([sys.executable, "-c", code], text=True).strip())
    assert answers == ["1 0", "1 1", "22 0"]
