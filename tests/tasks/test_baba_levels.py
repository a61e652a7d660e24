from pathlib import Path

import pytest

from lightning_rl.errors import InputError
from lightning_rl.tasks.baba.levels import read_levels


def test_an_id_of_thousands_of_digits_gets_a_message():
    Path("levels.json").write_text(f'{{"levels": [{{"id": {"7" * 5000}}}]}}')
    with pytest.raises(InputError, match=r"levels\.json is not JSON"):
        read_levels("levels.json")
