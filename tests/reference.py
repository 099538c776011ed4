"""Algorithm 1 as `00_tour` writes it plainly, made ready to be compared with the engine."""

from stored_outputs import definitions

from clarelib.text import Text


def on_real_models(victim):
    tour = definitions("00")
    tour["models"] = tour["load_models"](victim)
    return tour


def on_stubs(models):
    tour = definitions("00")
    tour.update(
        {name: getattr(models, name) for name in ("probabilities", "predictions", "vector")}
    )
    return tour


def algorithm_1(first, second, tour, settings):
    """The edits that flip the label, and the number of queries."""
    is_second_longer = len(Text(second or "")) > len(Text(first))
    text, other = (Text(second), first) if is_second_longer else (Text(first), second or "")
    ask, asked = tour["probabilities"], []

    def in_its_pair(edited):
        asked.append(edited)
        return ask(
            edited if not other else (other, edited) if is_second_longer else (edited, other)
        )

    tour["probabilities"] = in_its_pair
    gold = tour["predicted"](text.string)
    masks = tour["find_masks"](text, settings, other)
    actions = tour["build_actions"](text, masks, gold, settings)
    made = tour["apply_best_first"](text, actions, gold, settings) or []
    tour["probabilities"] = ask

    edits = [(mask.kind, mask.start, mask.end, mask.space + word) for mask, word in made]
    confirmations = 1 if made else 0  # the engine asks about a success once more
    return sorted(edits, key=lambda edit: edit[1:3]), len(asked) + confirmations
