"""What an adapting stream does about drift.

Weights tuned on a few days are often worse than none, and a drift may pass. So every attempt starts from the first
weights, with all the rows since the change, and the first weights can always win their place back.
"""

import logging
from dataclasses import replace

import numpy as np

from longcast.data.panel import spread_out
from longcast.errors import LongcastError
from longcast.model.finetuning import Contest
from longcast.model.fitted import Fitted
from longcast.online.drift import Scoreboard
from longcast.online.history import History

log = logging.getLogger("longcast")
LEARNT_MEMORIES, HELD_MEMORIES = 16, 2  # the most to learn from, and to judge on
WINS = 2  # in a row over the first weights, since among many attempts one wins by luck
OLDER_WEIGHT = 0.02  # of the labels from before the change


def learnt_steps(board: Scoreboard) -> int:
    return int(LEARNT_MEMORIES * board.memory * board.spacing)


def adapted(first: Fitted, current: Fitted, history: History, board: Scoreboard) -> Fitted:
    """The model to go on with. The board's scores record the attempt, if one is due."""
    scores, problem = board.scores, first.problem
    if not scores.drifting and current is first:
        board.scores = scores if scores.changed is None else scores.replace(changed=None, wins=0)
        return current
    if scores.rounds < scores.next_attempt:
        return current
    # The change came a horizon before its errors were known, and some rounds before they were believed.
    changed = scores.rounds - board.memory / 4 if scores.changed is None else scores.changed
    since = min(int((scores.rounds - changed) * board.spacing) + problem.horizon, learnt_steps(board))
    panel = history.cut(problem.lookback + since).panel()
    series, step = spread_out(panel.ends)
    panel = replace(panel, weights=np.where(step >= panel.ends[series] - since, 1, OLDER_WEIGHT).astype(np.float32))
    held = max(min(since // 4, int(HELD_MEMORIES * board.memory * board.spacing)), problem.horizon)
    contest, winner = Contest(first, panel, panel.ends - np.minimum(held, panel.ends // 2)), current
    wins = 0
    try:
        plain = contest.error(first)
        best = plain if current is first else contest.error(current)
        if plain < best:
            winner, best = first, plain
        if challenger := contest.challenger():
            error = contest.error(challenger)
            wins = scores.wins + 1 if error < contest.margin * plain else 0
            winner = challenger if wins >= WINS and error < best else winner
    except LongcastError as fault:  # the rows are taken, so a fit that diverges must not look like their refusal
        log.warning("The stream could not adapt. %s", fault)
    board.scores = scores.replace(
        changed=changed,
        wins=wins,
        next_attempt=scores.rounds + max(held / board.spacing, board.memory / 4),  # until all that judges is new
        adaptations=scores.adaptations + (winner is not current),
        stretch=scores.stretch if winner is current else [0.0] * len(scores.stretch),
    )
    return winner
