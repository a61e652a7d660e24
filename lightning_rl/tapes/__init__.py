"""Tapes: what CUDA graphs are to a GPU, for the CPU.

A small network spends its time in Python, in autograd's bookkeeping and in allocating, and little of it on arithmetic.
A tape lists the operations that one call performed, those of its backward pass too, each bound to the memory that it
used. Playing it on new inputs repeats the arithmetic alone. Unlike compiling, recording takes a fraction of a second.
"""

from lightning_rl.tapes.tape import Tape, Taped, Unrecordable, is_recording

__all__ = ["Tape", "Taped", "Unrecordable", "is_recording"]
