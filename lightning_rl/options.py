"""`Unpack`, for constructors that pass their options on to a base class.

With it an editor completes and checks those options. At run time it is only an alias, because the command line would
take the options from the TypedDict, which has no defaults, and no longer from the base's constructor.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Unpack
else:
    type Unpack[Options] = Options

__all__ = ["Unpack"]
