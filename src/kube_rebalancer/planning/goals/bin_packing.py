"""Finds a node for every pod where room is tight."""

import numpy as np

from kube_rebalancer.scheduler.arrays import Floats, Ints, Mask

_GROWTH = 1.5


def assign(sizes: Floats, room: Floats, allowed: Mask, turns: int) -> tuple[Ints | None, int]:
    """Each pod's node, if it finds a way, and the turns that it took.

    `sizes` is by limit and pod, `room` by limit and node, and `allowed` by pod and node. It overfills nodes
    at first, and then moves or swaps pods. A limit that stays exceeded gains weight.
    """
    scale = np.maximum(sizes.max(1, keepdims=True), 1)
    sizes, room, pods = sizes / scale, room.clip(0) / scale + 1e-12, np.arange(sizes.shape[1])
    allowed = allowed & (sizes[:, :, None] <= room[:, None]).all(0)
    if not allowed.any(1).all() or (sizes.sum(1) > room[:, allowed.any(0)].sum(1)).any():
        return None, 1
    at = np.zeros(len(pods), np.int64)
    for pod in np.lexsort((-sizes.sum(0), allowed.sum(1))).tolist():
        at[pod] = np.where(allowed[pod], np.maximum(sizes[:, [pod]] - room, 0).sum(0), np.inf).argmin()
        room[:, at[pod]] -= sizes[:, pod]
    weights = np.ones_like(room)
    for turn in range(turns):
        if not (over := room < 0).any():
            return at, turn + 1
        now, vacated, own = (weights * -room * over).sum(0), room[:, at] + sizes, weights[:, at]
        leaving = (own * np.maximum(-vacated, 0)).sum(0) - now[at]
        arriving = (weights[:, None] * np.maximum(sizes[:, :, None] - room[:, None], 0)).sum(0) - now
        moves = np.where(allowed, leaving[:, None] + arriving, np.inf)
        moves[pods, at] = np.inf
        taking = (own[:, None] * np.maximum(sizes[:, :, None] - vacated[:, None], 0)).sum(0) - now[at]
        taking = np.where(allowed[:, at] & (at[:, None] != at), taking, np.inf)
        swaps, moves = (taking + taking.T).round(9), moves.round(9)
        if min(moves.min(), swaps.min()) >= 0:
            weights[over] *= _GROWTH
            continue
        if moves.min() <= swaps.min():
            changes = [divmod(int(moves.argmin()), room.shape[1])]
        else:
            one, other = divmod(int(swaps.argmin()), len(pods))
            changes = [(one, at[other]), (other, at[one])]
        for pod, node in changes:
            room[:, at[pod]] += sizes[:, pod]
            room[:, node] -= sizes[:, pod]
            at[pod] = node
    return None, turns
