"""The tools for a model's owner. The paper's experiments need none of them.

The engine never imports this package. Its parts are added to the engine's tables here, as yours
could be.
"""

from clarelib.audit import careful, judges, languages, slips
from clarelib.audit.searches import frugal, labels, natural
from clarelib.language import LANGUAGES
from clarelib.models.roles import ROLES
from clarelib.search import ACTIONS, CONSTRAINTS, METHODS, Method
from clarelib.search.constraints import NoObscenities

METHODS["clare-natural"] = Method(
    natural.search, drafted=natural.drafted_search, needs_scores=False
)
METHODS["clare-frugal"] = Method(frugal.search, models=("encoder",))
METHODS["clare-labels"] = Method(labels.search, models=("encoder",), needs_scores=False)

ACTIONS["slip"] = slips.SLIP

CONSTRAINTS.update(
    {
        NoObscenities: lambda settings: settings.careful_words or not settings.add_obscenities,
        careful.KeepFacts: lambda settings: settings.careful_words,
        careful.GoodGrammar: lambda settings: settings.careful_words,
        careful.SayTheSame: lambda settings: settings.rephrase_top_k,
        # The cheapest judge comes first.
        judges.ReadsWell: lambda settings: settings.max_loss_rise is not None,
        judges.KeepsClass: lambda settings: settings.max_task_doubt is not None,
        judges.Entails: lambda settings: settings.least_entailment is not None,
        judges.DoesNotContradict: lambda settings: settings.keep_label,
    }
)

ROLES["task_judge"] = "clarelib.audit.task_judge:TaskJudge"

LANGUAGES.update({language.code: language for language in languages.OTHERS})
