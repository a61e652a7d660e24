from pathlib import Path

import pytest

from lightning_rl.errors import InputError
from lightning_rl.tasks.baba.levels import read_levels


def test_an_empty_file_holds_no_levels():
    Path("level.txt").write_text("\n")
    with pytest.raises(InputError, match=r"level\.txt holds no levels"):
        read_levels("level.txt")


def test_an_id_of_thousands_of_digits_gets_a_message():
    Path("levels.json").write_text(f'{{"levels": [{{"id": {"7" * 5000}}}]}}')
    with pytest.raises(InputError, match=r"levels\.json is not JSON"):
        read_levels("levels.json")
