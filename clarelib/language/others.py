"""The languages that are only data. To add one, add it here: wordfreq must know its code."""

from clarelib.language.base import Language

GERMAN = Language(
    code="de",
    name="German",
    negations=r"nicht?|nichts|n[ei]t|ned|nix|nie|niemals|niemand\w*|nirgend\w+|kein\w*|weder|ohne|nein",
    harmless_words=("dann", "nun", "auch", "hier", "jetzt"),
    obscene=r"\w*(?:schei(?:ß|ss)|fick|arsch|fotze|wichs|nutte|schlampe|neger)\w*|huren?\w*",
)
FRENCH = Language(
    code="fr",
    name="French",
    negations=r"n'.+|(?:\w+')?(?:ne|pas|non|ni|jamais|rien|personne|aucune?|nulle?|guère|sans|plus)",
    harmless_words=("alors", "aussi", "donc", "ici", "maintenant"),
    obscene=r"\w*(?:merd|encul|foutr|salop|connar|connass|nègre)\w*|put(?:ain|e)s?|con(?:ne)?s?",
)
SPANISH = Language(
    code="es",
    name="Spanish",
    negations=r"no|ni|nunca|jam[aá]s|nada|nadie|ning[uú]n\w*|tampoco|sin",
    harmless_words=("también", "entonces", "ahora", "aquí", "pues"),
    obscene=r"\w*(?:mierd|joder|jodid|gilipoll|cabr[oó]n|maric[oó]n)\w*|put[ao]s?|coño|pollas?",
)
