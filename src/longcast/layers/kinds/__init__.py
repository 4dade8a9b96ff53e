"""The kinds of attention, behind one interface. A new kind is one class and one line here."""

from typing import Literal

from longcast.layers.kinds.base import AttentionKind, Full
from longcast.layers.kinds.low_rank import Linformer, Nystrom, Performer
from longcast.layers.kinds.probsparse import ProbSparse
from longcast.layers.kinds.sparse import BigBird, SlidingWindow

KindName = Literal["full", "window", "bigbird", "probsparse", "performer", "linformer", "nystrom"]
KINDS: dict[str, type[AttentionKind]] = {
    "full": Full,
    "window": SlidingWindow,
    "bigbird": BigBird,
    "probsparse": ProbSparse,
    "performer": Performer,
    "linformer": Linformer,
    "nystrom": Nystrom,
}
