"""Saving replay buffers. A small one goes into the checkpoint, and a large one into files beside it, piece by piece."""

import secrets
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from lightning_rl.data.replay import ReplayBuffer, steps_in
from lightning_rl.envs.protocol import State
from lightning_rl.envs.text import ids_in, text_id, texts_of
from lightning_rl.envs.trees import map_tree
from lightning_rl.files import replacing
from lightning_rl.runs.checkpoint_file import decode, encode, read_checkpoint

FOLDER = "replay"
SMALL = 2**26
"""Bytes. It is also the size of the largest piece, which bounds the memory that saving takes."""


class ReplayFiles:
    """One rank's pieces of one buffer. An entry is `{start, stop}` with either the name of a `file` or the `piece`."""

    def __init__(self, buffer: ReplayBuffer) -> None:
        self.buffer, self.written = buffer, list[State]()

    def save(self, folder: Path | None, text_ids: set[int]) -> list[State]:
        """The entries that hold the buffer. Of the files, only those with new steps are written."""
        buffer = self.buffer
        oldest, end, at_once = buffer.n_added - len(buffer), buffer.n_added, self._steps_in(SMALL, buffer.nbytes)
        if folder is None or len(buffer) <= at_once:
            return [{"start": oldest, "stop": end, "piece": buffer.piece(oldest, end)}] if len(buffer) else []
        kept = [entry for entry in self.written if entry["stop"] > oldest]
        kept = kept if all((folder / entry["file"]).is_file() for entry in kept) else []
        if not kept or kept[-1]["stop"] < end:
            # The newest saved step is saved again, since it is marked as cut if the run starts new episodes after it.
            for start in range(max(kept[-1]["stop"] - 1, oldest) if kept else oldest, end, at_once):
                piece, name = buffer.piece(start, stop := min(start + at_once, end)), f"{secrets.token_hex(8)}.pt"
                with replacing(folder / name) as file:
                    torch.save(encode(piece | {"texts": texts_of(ids_in(piece, text_ids))}), file)
                kept.append({"start": start, "stop": stop, "file": name})
        self.written = kept
        return kept

    def _steps_in(self, size: int, whole: int) -> int:
        return max(size * self.buffer.capacity // max(whole, 1), 1)

    def load(self, ranks: list[list[State]], copies: slice, folder: Path, text_ids: set[int]) -> None:
        """The ranks hold the same times of different copies, so any number of ranks can share them out anew."""
        buffer, readers = self.buffer, [_Reader(entries, folder, text_ids) for entries in ranks]
        end = ranks[0][-1]["stop"] if ranks[0] else 0
        oldest = max(end - buffer.capacity, *(entries[0]["start"] for entries in ranks if entries), 0)
        edges = {oldest, end} | {entry["start"] for entries in ranks for entry in entries if entry["start"] > oldest}
        for start, last in pairwise(sorted(edges)):
            while start < last:
                at_once = self._steps_in(SMALL // 16, buffer.nbytes) if len(buffer) else 1
                stop, stride = min(start + at_once, last), buffer.sequences.stride if buffer.sequences else 1
                parts = [steps_in(reader.piece_at(start), start, stop, stride) for reader in readers]
                steps, memories = map_tree(lambda *each: np.concatenate(each, 1)[:, copies], *parts)
                buffer.add_saved(steps, start, memories)
                start = stop


class _Reader:
    """Keeps one file open."""

    def __init__(self, entries: list[State], folder: Path, text_ids: set[int]) -> None:
        self.entries, self.folder, self.text_ids, self._open = entries, folder, text_ids, dict[str, State]()

    def piece_at(self, time: int) -> State:
        entry = next(entry for entry in reversed(self.entries) if entry["start"] <= time)
        if "piece" in entry:
            return entry["piece"]
        if (name := Path(entry["file"]).name) not in self._open:
            self._open = {name: decode(read_checkpoint(self.folder / name, lazily=True))}
            self.text_ids.update(map(text_id, self._open[name]["texts"]))
        return self._open[name]


def files_in(states: list[State]) -> set[str]:
    """Those that the ranks' saved states name."""
    entries = (entry for state in states for own in (state.get("replay") or {}).values() for entry in own)
    return {Path(entry["file"]).name for entry in entries if "file" in entry}
