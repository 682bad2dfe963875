import weakref

from kube_rebalancer.operator.memory import release_gradually


class Part:
    def __init__(self, *parts):
        self.parts = list(parts)


def test_a_gradual_release_frees_each_part_by_itself_and_spares_what_is_in_use():
    in_use, ring, waiting = Part(Part()), Part(), []
    ring.parts.append(Part(ring))
    stack = [Part(Part(), Part(), in_use, ring)]
    # Freed along with its owner, a part would find none of its siblings waiting.
    watched = [weakref.ref(each, lambda _: waiting.append(len(stack))) for each in stack[0].parts[:2]]
    del ring
    release_gradually(stack)
    assert (stack, [each() for each in watched], len(in_use.parts)) == ([], [None, None], 1)
    assert waiting[0] > waiting[1]
