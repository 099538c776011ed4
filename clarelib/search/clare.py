"""CLARE as the paper states it, in the paper's order.

1. `masks`: put a mask at each place where Replace, Insert or Merge applies.
2. `candidates`: at each mask, keep the words that are likely and that keep the text similar.
3. `score`: each mask takes the candidate that does the victim most harm, and so becomes an action.
4. `apply_best_first`: keep each position's best action, and apply them until the label changes.

Together they are Algorithm 1, which is `search`.

Example:
    >>> from clarelib.search import clare
    >>> attacker = clarelib.Attacker(victim)
    >>> target = attacker.target("We saw a good film.")
    >>> masks = clare.masks(target)
    >>> candidates = attacker.run(clare.candidates(target, masks))
    >>> actions = attacker.run(clare.score(target, masks, candidates))
    >>> edits = attacker.run(clare.apply_best_first(target, clare.Agenda(actions)))
    >>> edits == attacker.attack("We saw a good film.", method="clare").edits
    True
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

from clarelib.requests import Fill, OutOfQueries, Sketch, Steps, Vocabulary
from clarelib.results import Stop
from clarelib.search.actions import Action, Mask, Option
from clarelib.search.editor import Editor
from clarelib.search.target import Outcome, Target
from clarelib.text import Edit

# A long text is scored in parts, which bounds the number of edited texts in memory.
MASKS_AT_ONCE = 128
# Under a query budget the parts are smaller, so that a row that cannot pay is given up early.
MASKS_AT_ONCE_ON_A_BUDGET = 4


def search(target: Target) -> Outcome:
    """Algorithm 1."""
    actions = yield from build_actions(target, masks(target))
    return (yield from apply_best_first(target, Agenda(actions)))


def masks(target: Editor) -> list[Mask]:
    """Every place where an action applies, from left to right."""
    text = target.text

    def is_noun_phrase(position: int) -> bool:
        return target.may_merge(position) and text.joins_noun_phrase(position)

    applies = {
        "replace": target.may_replace,
        "insert": target.may_insert_after,
        "merge": is_noun_phrase,
    }
    return masks_where(target, applies)


def masks_where(target: Editor, applies: Mapping[str, Callable[[int], bool]]) -> list[Mask]:
    """`applies` says, for each kind of action, whether it may be made at a position."""
    return [
        Mask.at(target.text, kind, position)
        for position in range(len(target.text))
        for kind in target.settings.actions
        if applies[kind](position)
    ]


def fill_ins(
    target: Editor, places: Sequence[Mask], made: Sequence[Edit] = (), sketch: bool = False
) -> Steps[list[list[Edit]]]:
    """For each mask, the words with p_MLM > k that may be written there, the likeliest first.

    `sketch` is for `clare-frugal`. It finds nine in ten of them, and a few others.
    """
    original = target.text.string
    contexts = [mask.context(original, made) for mask in places]
    if target.settings.random_words:
        proposals = yield from _random_words(target, len(places))
    else:
        proposals = yield from _likely_words(target, places, contexts, sketch)
    edits = []
    for mask, words, (left, right) in zip(places, proposals, contexts, strict=True):
        old = original[mask.start : mask.end]
        edits.append(mask.each_filled(target.writable(words, left, old, right)))
    return (yield from target.saying_the_same(places, edits, made))


def _likely_words(
    target: Editor, places: Sequence[Mask], contexts: Sequence[tuple[str, str]], sketch: bool
) -> Steps[list[list[str]]]:
    settings = target.settings
    asked = [
        (target.as_read(left), target.as_read(right), settings.top_k) for left, right in contexts
    ]
    if sketch:
        text = target.as_read(target.text.string)
        predictions = yield from Sketch([(text, *mask) for mask in asked])
    else:
        predictions = yield from Fill(asked)
    likely = []
    for mask, words in zip(places, predictions, strict=True):
        k = settings.k(mask.kind)
        likely.append([word for word, probability in words if probability > k])
    return likely


def _random_words(target: Editor, mask_count: int) -> Steps[list[list[str]]]:
    """The paper's ablation without the masked language model."""
    [vocabulary] = yield from Vocabulary([None])
    size = min(target.settings.random_words, len(vocabulary))
    return [target.rng.sample(vocabulary, size) for _ in range(mask_count)]


def options(
    target: Editor, places: Sequence[Mask], made: Sequence[Edit] = (), sketch: bool = False
) -> Steps[list[Option]]:
    """The same fill-ins as one list, each beside its mask."""
    proposed = yield from fill_ins(target, places, made, sketch)
    return [(mask, edit) for mask, edits in zip(places, proposed, strict=True) for edit in edits]


def candidates(
    target: Editor, places: Sequence[Mask], made: Sequence[Edit] = ()
) -> Steps[list[list[Edit]]]:
    """For each mask, the paper's set Z: the fill-ins that keep the text similar to the original."""
    proposed = yield from fill_ins(target, places, made)
    groups = [(mask.position, edits) for mask, edits in zip(places, proposed, strict=True)]
    return (yield from target.similar(groups, made))


def score(
    target: Target, places: Sequence[Mask], candidate_sets: Sequence[Sequence[Edit]]
) -> Steps[list[Action]]:
    """Asks the victim about every candidate, each alone on the original text.

    A mask takes the one that leaves the gold label least likely. A mask with none is dropped.
    """
    every_edit = [edit for edits in candidate_sets for edit in edits]
    answers = yield from target.classify_each(every_edit)
    distances = map(target.goal.distance, answers)
    return [
        Action.best_of(mask, zip(islice(distances, len(edits)), edits, strict=True))
        for mask, edits in zip(places, candidate_sets, strict=True)
        if edits
    ]


def build_actions(target: Target, places: Sequence[Mask]) -> Steps[list[Action]]:
    """Steps 2 and 3, for a part of the masks at a time."""
    actions = []
    for start in range(0, len(places), MASKS_AT_ONCE):
        part = places[start : start + MASKS_AT_ONCE]
        candidate_sets = yield from _affordable_candidates(target, part)
        actions += yield from score(target, part, candidate_sets)
    return actions


def _affordable_candidates(target: Target, places: Sequence[Mask]) -> Steps[list[list[Edit]]]:
    step = len(places) if target.ledger.budget is None else MASKS_AT_ONCE_ON_A_BUDGET
    candidate_sets: list[list[Edit]] = []
    for start in range(0, len(places), step):
        candidate_sets += yield from candidates(target, places[start : start + step])
        if sum(map(len, candidate_sets)) > target.ledger.left:
            raise OutOfQueries
    return candidate_sets


class Agenda:
    """The paper's set A of actions, from which the best is taken again and again."""

    def __init__(self, actions: Iterable[Action]) -> None:
        self.ranked = sorted(actions, key=Action.rank, reverse=True)  # the best is last
        self.open = {action.mask for action in self.ranked}  # the masks that may still be taken

    def close(self, masks: Iterable[Mask]) -> None:
        self.open -= set(masks)

    def take_best(self) -> Steps[Action | None]:
        # It asks nothing, but is a generator all the same: the agenda in drafts.py does ask.
        yield from ()
        while self.ranked:
            best = self.ranked.pop()
            if best.mask in self.open:
                self.open.remove(best.mask)
                return best
        return None


def apply_best_first(target: Target, agenda: Agenda) -> Outcome:
    """The loop of Algorithm 1. It returns the edits that change the label, if it finds any."""
    made: list[Edit] = []
    claimed: set[int] = set()
    stop = None
    while action := (yield from agenda.take_best()):
        # Only the best action at a position counts, and a Merge takes up two positions.
        agenda.close(mask for mask in agenda.open if mask.position == action.mask.position)
        if action.mask.claims & claimed:
            continue

        # In the paper this is simply the action's best edit: there are no judges.
        edit = yield from target.first_valid(made, action.edits)
        if edit is None:
            continue
        if len(made) == target.settings.max_edits:
            return Stop.CAP  # the paper's limit T
        if not target.within_cap([*made, edit]):
            stop = Stop.CAP if target.over_cap([*made, edit]) else stop
            continue

        made.append(edit)
        claimed |= action.mask.claims
        [answer] = yield from target.classify([made])
        if target.flips(answer) and (yield from target.confirm(made)):
            return made
    return stop
