"""The one rule for which successes still deserve their labels."""

from collections.abc import Sequence

from clarelib.engine import scheduler
from clarelib.engine.services import helper_services, pooling_for
from clarelib.files.identity import was_judged
from clarelib.language import find_language
from clarelib.models.helpers import Helpers, shared_runner
from clarelib.requests import Ledger, Steps
from clarelib.results import Result
from clarelib.search.editor import Editor
from clarelib.settings import LABEL_RULE, Settings


def doubted(successes: Sequence[Result]) -> set[int]:
    """The numbers of the rows whose edits, to an entailment model, change what the text says.

    A success that its own search's judges have accepted is not judged again.
    """
    successes = [success for success in successes if not was_judged(success.run)]
    if not successes:
        return set()
    language = successes[0].language
    victim_fingerprint = successes[0].run.get("victim_fingerprint", "")
    helpers = Helpers(shared_runner("auto", "auto"), find_language(language), victim_fingerprint)

    def verdict(success: Result) -> Steps[tuple[int, bool]]:
        chosen = {"language": language, "side": success.attacked}
        settings = Settings.model_validate(LABEL_RULE | chosen)
        row = Editor(success.text, success.text_pair, settings)
        return success.index, (yield from row.keeps_meaning(success.edits))

    work = ((verdict(success), Ledger()) for success in successes)
    verdicts = scheduler.run(work, helper_services(helpers), pooling_for(helpers.runner))
    return {index for index, is_kept in verdicts if not is_kept}
