"""German, French and Spanish. The sentences are model-written."""

import warnings

import pytest
import stubs

import clarelib
from clarelib import ClareError
from clarelib.audit.presets import make_settings
from clarelib.language import LANGUAGES
from clarelib.search import clare, parts_for
from clarelib.text import Text

pytestmark = pytest.mark.filterwarnings("ignore:left out for")
SENTENCES = {
    "de": ("Das Essen war nicht schlecht, aber der Kellner kam ziemlich spät zurück.", "nicht"),
    "fr": ("Ce n'est pas un mauvais film, mais l'été dernier il semblait trop long.", "n'est"),
    "es": ("El precio nunca es elevado, pero hoy hay muchos niños y hace mucho frío.", "nunca"),
}
each_language = pytest.mark.parametrize("code", SENTENCES)


def test_accents_and_elisions_stay_whole():
    words = Text("L’été n'est qu'un ro\u0302le, süß año", LANGUAGES["fr"]).words
    assert words == ["L’été", "n'est", "qu'un", "ro\u0302le", ",", "süß", "año"]


@each_language
@pytest.mark.parametrize("preset", ["paper", "natural", "yelp"])
def test_a_negation_is_never_masked_and_nothing_asks_for_a_tagger(code, preset):
    sentence, negation = SENTENCES[code]
    row = stubs.editor(sentence, make_settings(preset, language=code))
    masked = [sentence[mask.start : mask.end] for mask in clare.masks(row)]
    assert any(masked) and negation not in masked


def test_what_a_language_cannot_support_is_named_or_refused():
    with pytest.warns(UserWarning, match="for German: Insert, the judge of fluency"):
        assert set(parts_for(make_settings("natural", language="de")).models) == {
            "infiller",
            "judge",
        }
    with pytest.warns(UserWarning, match="for French: Merge$"):
        assert make_settings("paper", language="fr").actions == ("replace", "insert")
    with pytest.raises(ClareError, match="Merge needs a tagger"):
        make_settings("paper", language="es", actions=["merge"])
    with pytest.raises(ClareError, match="cannot attack Spanish"):
        make_settings(None, "textfooler", language="es")
    with warnings.catch_warnings(action="error"):
        make_settings("natural")


@each_language
def test_rows_in_another_language_get_a_message_that_names_the_flag(code):
    rows = [SENTENCES[code][0]] * 5
    with pytest.raises(ClareError, match=f"give --language {code}"):
        clarelib.attack(rows, stubs.victim, **stubs.helpers())
    with pytest.raises(ClareError, match="give --language en"):
        clarelib.augment(stubs.TEXTS[:1] * 5, language=code, **stubs.helpers())


def test_a_record_keeps_its_language(tmp_path):
    options = stubs.options() | {"language": "de", "out": tmp_path / "run.jsonl"}
    results = clarelib.attack([SENTENCES["de"][0]], stubs.victim, **options)
    assert results[0].language == "de" and clarelib.read_results(options["out"]) == results


@pytest.mark.slow
@each_language
def test_with_real_models_a_success_writes_a_word_of_the_language(code):
    sentence, negation = SENTENCES[code]

    def brittle(texts):
        return [[0.1, 0.9] if text in (sentence, text.split()[0]) else [0.9, 0.1] for text in texts]

    results = clarelib.attack([sentence], brittle, language=code)
    [edit] = results[0].edits
    assert LANGUAGES[code].is_whole_word(edit.word) and negation in results[0].adversarial
    with pytest.warns(UserWarning, match="PPL and GErr"):
        quality = results.quality()
    assert quality.value.isna().to_dict() == {
        "A-rate": False, "Mod": False, "PPL": True, "GErr": True, "Sim": False,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("code", "word"), [("fr", "qu'aucun"), ("fr", "d’aucune"), ("fr", "n'est-ce"), ("de", "nich")]
)
def test_a_negation_is_known_when_it_is_elided_or_clipped(code, word):
    assert LANGUAGES[code].is_negation(word)


@pytest.mark.parametrize("text", ["De kamer was erg vies en koud.", "Het eten was koud en duur."])
def test_a_language_with_a_near_relative_does_not_pass_as_english(text):
    assert stubs.attack(text).outcome == "refused"
