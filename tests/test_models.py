"""The real models, and each fast path against stock transformers."""

import copy
import itertools
import math
import re
import shutil

import pytest
import torch
import transformers
from conftest import SST2
from reference import algorithm_1, on_real_models
from stubs import NAMES, TEXTS, victim_of
from tiny import tiny

import clarelib
from clarelib import ClareError, Edit
from clarelib.audit.options import as_plain_text
from clarelib.audit.presets import make_settings
from clarelib.files.manifests import read_manifest
from clarelib.language import ENGLISH
from clarelib.models import hardware, helpers
from clarelib.models.helpers import Helpers
from clarelib.models.infiller import Infiller
from clarelib.models.language_model import LanguageModel
from clarelib.models.linear import make_linear
from clarelib.models.loading import load_tokenizer
from clarelib.models.packed import PackedEncoder
from clarelib.models.runner import Runner, Tokens, read_ids, spell
from clarelib.models.similarity import TransformerEncoder, load_encoder
from clarelib.models.substituter import Substituter
from clarelib.models.synonyms import load_synonyms
from clarelib.models.victims.transformer import TransformerClassifier
from clarelib.quality import SCORING_JUDGE
from clarelib.requests import INVALID_FROM
from clarelib.results import Result, Stop

pytestmark = pytest.mark.slow

PLAIN = Runner("cpu", "fp32", fast_paths=False)
FP32 = helpers.shared_runner("cpu", "fp32")
INPUTS = [
    *TEXTS,
    TEXTS[0].upper(),
    "a <pad> [PAD] b",
    "",
    (TEXTS[0], TEXTS[1]),
    (TEXTS[3], TEXTS[2]),
]


def helper(role):
    return Helpers(FP32)[role]


def valid(judge, successes):
    doubts = Helpers(FP32, judge=judge)["judge"].doubts(successes)
    return [doubt < INVALID_FROM for doubt in doubts]


@torch.no_grad()
def plainly(model, tokenizer, inputs):
    encoded = (
        tokenizer(*(text if isinstance(text, tuple) else [text]), return_tensors="pt")
        for text in inputs
    )
    return torch.cat([model(**one).logits.float().softmax(dim=1) for one in encoded])


@pytest.mark.parametrize(
    ("family", "config", "fast"),
    [
        ("bert", {}, True),
        ("roberta", {}, True),
        ("distilbert", {}, True),
        ("bert", {"hidden_act": "relu"}, False),
        ("electra", {}, False),
        ("gpt2", {}, False),
    ],
)
def test_a_victim_agrees_with_stock_transformers_on_either_path(family, config, fast):
    model, tokenizer = tiny(family, **config)
    victim, inputs = (
        victim_of((model, tokenizer), FP32),
        [text for text in INPUTS if text or family != "gpt2"],
    )
    assert bool(victim.draft) == fast
    for ask in (victim.classify, victim.confirm):
        torch.testing.assert_close(
            torch.tensor(ask(inputs)()), plainly(model, tokenizer, inputs), atol=1e-5, rtol=0
        )


@pytest.mark.parametrize("family", ["roberta", "electra"])
def test_one_sigmoid_output_is_the_second_of_two_classes(family):
    model, tokenizer = tiny(family, num_labels=1)
    victim = victim_of((model, tokenizer), FP32)
    second = model(**tokenizer(TEXTS[0], return_tensors="pt")).logits.sigmoid().item()
    for ask in (victim.classify, victim.confirm):
        assert ask(TEXTS[:1])() == [pytest.approx([1 - second, second], abs=1e-5)]
    assert victim.classes == ["LABEL_0", "LABEL_1"]
    model.config.id2label = {0: "toxic"}
    assert TransformerClassifier(family, model, tokenizer, FP32).outputs == ["not toxic", "toxic"]
    model.config.problem_type = "regression"
    with pytest.raises(ClareError, match="does not choose one of two or more classes"):
        TransformerClassifier(family, model, tokenizer, FP32)


def test_a_customised_model_takes_the_general_path():
    model, tokenizer = tiny("bert")
    model.bert.encoder.layer[0].register_forward_hook(lambda *arguments: 2 * arguments[-1])
    answers = victim_of((model, tokenizer), FP32).classify(TEXTS)()
    torch.testing.assert_close(
        torch.tensor(answers), plainly(model, tokenizer, TEXTS), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_reduced_precision_stays_close_and_confirms_in_the_victims_own(precision):
    if precision == "int8" and not torch.cpu.get_capabilities().get("avx2"):
        pytest.skip("int8 needs an x86 CPU")
    victim, texts = victim_of(SST2, Runner("cpu", precision)), TEXTS[:4]
    exact, rough = (
        plainly(victim.classifier.model, victim.classifier.tokenizer, texts),
        torch.tensor(victim.classify(texts)()),
    )
    assert 1e-4 < (rough.log() - exact.log()).abs().mean() < 0.15
    torch.testing.assert_close(torch.tensor(victim.confirm(texts)()), exact, atol=1e-5, rtol=0)


@pytest.mark.parametrize("biased", [True, False])
def test_bf16_on_a_cpu_without_it_rounds_as_torchs_own(monkeypatch, biased):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    inputs, weight, bias = torch.randn(
        3, 96, 96, generator=torch.Generator().manual_seed(0)
    ).bfloat16()
    bias = bias[0] if biased else None
    ours = make_linear(weight, bias, "bf16")(inputs)
    plain = torch.nn.functional.linear(inputs, weight, bias)
    torch.testing.assert_close(ours, plain)
    assert (ours == plain).float().mean() > 0.99


def test_a_batch_that_runs_out_of_memory_is_split_and_repeats_are_dropped():
    runner, seen = Runner("cpu", "fp32"), []

    def forward(batch):
        if batch.size > 3:
            raise torch.OutOfMemoryError("CUDA out of memory")
        seen.extend(batch.lengths.tolist())
        return batch.lengths

    lengths = [3, 9, 1, 4, 9, 7, 2, 3, 8]
    assert (
        runner.run("model", forward, [Tokens(spell([1] * n)) for n in lengths]).tolist() == lengths
    )
    assert sorted(seen) == sorted(set(lengths))


@pytest.mark.parametrize(
    ("features", "precision"),
    [
        ({"amx_bf16": True, "avx2": True}, "bf16"),
        ({"avx512_bf16": True, "avx2": True, "cpu_name": "Intel"}, "fp32"),
        ({}, "fp32"),
    ],
)
def test_the_precision_follows_the_hardware(monkeypatch, features, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert hardware.best_precision(torch.device("cpu")) == precision


def test_the_engine_makes_the_edits_of_a_plain_algorithm_1_on_real_models():
    plain, changes = on_real_models(SST2), {"top_k": 4}
    texts = [
        "We liked the quiet garden.",
        "Lovely food, awful service",
        "It is a dull little film.",
    ]
    results = clarelib.attack(
        texts, SST2, method="clare", device="cpu", precision="fp32", **changes
    )
    assert any(result.edits for result in results)
    for result in results:
        edits, queries = algorithm_1(result.text, None, plain, make_settings(**changes))
        assert (result.edits, result.queries) == (edits, queries)


@pytest.mark.parametrize("role", ["infiller", "substituter"])
def test_the_infillers_fast_path_agrees_with_the_general_one(role):
    fast, masks = (
        helper(role),
        [("We liked the ", " garden.", 20), ("", " food, awful service", 20)],
    )
    general = Infiller(fast.name, PLAIN)
    assert fast.encoder and not general.encoder
    for ours, theirs in zip(fast.fill(masks)(), general.fill(masks)(), strict=True):
        assert ours and dict(ours) == pytest.approx(dict(theirs), abs=1e-4)


def test_every_candidate_is_a_whole_word():
    masks = [
        ("We liked the quiet garden ", ".", 200),
        ("We liked the quiet ", ".", 200),
        ("", " liked it.", 200),
    ]
    words = {word for found in helper("infiller").fill(masks)() for word, _ in found}
    assert len(words) > 200 and all(word.isalnum() and word.isascii() for word in words)
    assert not words & {"ening", "ing", "ers", "s"}


@pytest.mark.parametrize("special", ["<mask>", "</s>", "[SEP]"])
def test_a_special_token_in_the_text_stays_plain_text(special):
    infiller = helper("infiller")
    ids = read_ids(infiller.tokenize([f"The {special} barked"])[0].ids)
    assert not set(ids) & set(infiller.tokenizer.all_special_ids)
    text = f"The {special} barked"
    prompt = as_plain_text(text, helper("task_judge").tokenizer)
    for model, read in [(helper("encoder"), text), (helper("task_judge"), prompt)]:
        [tokens] = model.tokenize([read])
        assert not set(read_ids(tokens.ids)[1:-1]) & (
            set(model.tokenizer.all_special_ids) - {model.tokenizer.unk_token_id}
        )
    [words] = infiller.fill([(f"The {special} barked in the ", ".", 20)])()
    assert {"distance", "dark", "background", "darkness", "night", "corner"} & dict(words).keys()


def test_bert_attack_does_bounded_work_on_a_word_of_many_pieces():
    substituter, before = helper("substituter"), FP32.tokens["substituter"]
    [words] = substituter.substitute([("The ", "otorhinolaryngologist", " was late.", 50)])
    assert (
        0 < len(words) <= 48
        and all(map(str.isalnum, words))
        and FP32.tokens["substituter"] - before < 800
    )
    assert "doctor" in substituter.substitute([("The ", "physician", " was late.", 50)])[0]


@pytest.mark.parametrize(
    ("word", "shape"), [("dull", ["a"]), ("soulless", ["a", "##a"]), ("well-made", ["a", "-", "a"])]
)
@torch.no_grad()
def test_bert_attacks_candidates_are_those_of_stock_bert_on_the_unmasked_text(word, shape):
    substituter, top_k = helper("substituter"), 6
    general = Substituter(substituter.name, PLAIN)
    tokenizer, model = general.tokenizer, general.model
    logits = model(**tokenizer(f"it is a {word} film .", return_tensors="pt")).logits[
        0, 4 : 4 + len(shape)
    ]
    options = [
        [
            piece
            for piece in tokenizer.convert_ids_to_tokens(ids)
            if re.sub("[a-z0-9]+", "a", piece) == wanted
        ]
        for ids, wanted in zip(logits.topk(top_k).indices.tolist(), shape, strict=True)
    ]
    combinations = list(itertools.product(*options))
    if len(shape) > 1:
        ids = {
            pieces: torch.tensor([tokenizer.convert_tokens_to_ids(pieces)])
            for pieces in combinations
        }
        combinations.sort(key=lambda pieces: model(ids[pieces], labels=ids[pieces]).loss.item())
    expected = ["".join(pieces).replace("##", "") for pieces in combinations[:top_k]]
    expected = [spelt for spelt in expected if len(shape) > 1 or ENGLISH.is_whole_word(spelt)]
    for path in (substituter, general):
        assert len(expected) > 2 and path.substitute([("it is a ", word, " film .", top_k)]) == [
            expected
        ]


def test_bert_attacks_places_share_their_calls_and_get_what_each_gets_alone(monkeypatch):
    substituter, sizes = helper("substituter"), []
    words = ["dull", "soulless", "well-made", "", "unwatchably", "fine"]
    places = [("it is a ", word, " film .", 6 + len(word)) for word in words]
    alone = [substituter.substitute([place])[0] for place in places]
    run = FP32.run

    def counted(name, forward, rows, **options):
        sizes.append(len(rows))
        return run(name, forward, rows, **options)

    monkeypatch.setattr(FP32, "run", counted)
    assert substituter.substitute(places) == alone and sum(map(bool, alone)) == 5
    assert len(sizes) == 2 and min(sizes) > len(places)


def test_the_encoders_fast_path_agrees_with_the_general_one():
    fast, pairs = helper("encoder"), list(zip(TEXTS, TEXTS[1:], strict=False))
    general = TransformerEncoder(fast.name, PLAIN)
    assert isinstance(fast.model, PackedEncoder) and not isinstance(general.model, PackedEncoder)
    assert fast.compare(pairs)() == pytest.approx(general.compare(pairs)(), abs=1e-5)


def test_the_default_threshold_really_filters():
    text = "The president met opposition leaders on Monday."
    edited = [text.replace("Monday", "Tuesday"), text.replace("president", "goalkeeper")]
    near, far = helper("encoder").compare([(text, other) for other in edited])()
    assert far < make_settings().least_cosine("replace") < near


def test_use_is_loaded_through_tensorflow_hub_and_sees_no_gpu(tmp_path):
    tf = pytest.importorskip("tensorflow")

    class Lengths(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
        def __call__(self, texts):
            lengths = tf.cast(tf.strings.length(texts), tf.float32)
            return tf.stack([lengths, tf.ones_like(lengths)], axis=1)

    tf.config.set_visible_devices([], "GPU")
    tf.saved_model.save(Lengths(), str(tmp_path))
    hidden = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tf.config, "set_visible_devices", lambda *arguments: hidden.append(arguments))
        encoder = load_encoder(str(tmp_path), FP32)
    assert encoder.compare([("a", ""), ("ab", "cd")] * 200)() == pytest.approx(
        [math.sqrt(0.5), 1] * 200
    )
    assert hidden == [([], "GPU")]

    def too_late(*_):
        raise RuntimeError("Visible devices cannot be modified after being initialized")

    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(ClareError, match="already holds the GPU"),
    ):
        patch.setattr(tf.config, "set_visible_devices", too_late)
        load_encoder(str(tmp_path), FP32)


@torch.no_grad()
def test_the_language_models_loss_is_that_of_transformers():
    alike = [
        f"The soup was {ending}"
        for ending in ("hot", "hot today.", "cold today.", "unappetisingly cold.")
    ]
    name, texts = NAMES["language_model"], [*TEXTS, *alike, "Great", "The soup"]
    texts.append(" ".join(map(str, range(2 * FP32.logits_at_once))))  # its head takes it in parts
    model, tokenizer = transformers.AutoModelForCausalLM.from_pretrained(name), load_tokenizer(name)
    ids = [torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode(text)]]) for text in texts]
    expected = [model(one, labels=one).loss.item() for one in ids]
    assert helper("language_model").loss(texts)() == pytest.approx(expected, abs=1e-4)
    assert LanguageModel(name, Runner("cpu", "fp32", False)).loss(texts)() == pytest.approx(
        expected, abs=1e-4
    )
    assert LanguageModel(name, Runner("cpu", "bf16")).loss(texts)() == pytest.approx(
        expected, rel=0.01, abs=0.01
    )
    in_int8 = LanguageModel(name, Runner("cpu", "int8")).loss(texts)()
    assert in_int8 == pytest.approx(expected, rel=0.1, abs=0.1)


@pytest.mark.parametrize("name", [NAMES["judge"], SCORING_JUDGE])
def test_the_judge_flags_an_edit_that_changes_the_truth(name):
    edits = [
        Edit("replace", 14, 23, "terrible"),
        Edit("insert", 13, 13, " not"),
        Edit("replace", 14, 23, "superb"),
    ]
    successes = [
        Result(0, Stop.SUCCESS, "The pasta was excellent.", edits=[edit]) for edit in edits
    ]
    assert valid(name, successes) == [False, False, True]


@pytest.mark.parametrize("name", [NAMES["judge"], SCORING_JUDGE])
def test_in_a_pair_the_judge_flags_only_what_changes_the_relation(name):
    pair = "A man in a red coat is walking his dog.", "A man has a dog."
    edits = [Edit("replace", 11, 14, "blue"), Edit("replace", 35, 38, "cat")]
    successes = [Result(0, Stop.SUCCESS, *pair, edits=[edit]) for edit in edits]
    assert valid(name, successes) == [True, False]


def test_a_model_never_judges_attacks_on_itself(tmp_path, monkeypatch):
    monkeypatch.setitem(ENGLISH.models, "spare_judge", NAMES["judge"])
    same_weights = TransformerClassifier.load(SCORING_JUDGE, FP32)
    victim, out = (same_weights.model, same_weights.tokenizer), tmp_path / "run.jsonl"
    options = {
        "out": out,
        "judge": SCORING_JUDGE,
        "keep_label": True,
        "query_budget": 1,
        "precision": "fp32",
        "method": "clare",
    }
    clarelib.attack([("A dog ran.", "It moved.")], victim, device="cpu", **options)
    assert read_manifest(out)["identity"]["judge"] == NAMES["judge"]

    assert (
        Helpers(FP32, barred_judge="another victim", judge=SCORING_JUDGE)["judge"].name
        == SCORING_JUDGE
    )


def test_synonyms_come_from_a_table_or_from_vectors(tmp_path):
    (tmp_path / "vectors.txt").write_text('big 1 0\nnull 0.6 0.8\nlarge 3 0.3\nsmall -1 0\n" 0 1\n')
    assert load_synonyms(str(tmp_path / "vectors.txt")).neighbours(["big", "other"]) == [
        ["large", "null"],
        [],
    ]
    (tmp_path / "word2vec.txt").write_text("2 2\nbig 1 0 \nlarge 3 0.3 \n")
    assert load_synonyms(str(tmp_path / "word2vec.txt")).neighbours(["big", "2"]) == [["large"], []]
    assert load_synonyms("demo").neighbours(["film"]) == [["movie", "picture"]]


def test_a_text_that_the_victim_would_truncate_is_refused():
    model, tokenizer = tiny("bert", max_position_embeddings=12)
    long, fitting = clarelib.attack(
        [TEXTS[0], "one two three four five six seven eight nine ten"],
        (model, tokenizer),
        method="clare",
        top_k=3,
    )
    assert long.status == "refused" and "reads only 12" in long.reason
    assert fitting.status != "refused" and len(tokenizer.encode(fitting.adversarial or "")) <= 12


def test_a_folder_a_pipeline_and_a_model_are_the_same_victim(tmp_path):
    model, tokenizer = tiny("bert")
    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    pipeline = transformers.pipeline(
        "text-classification", model=copy.deepcopy(model), tokenizer=tokenizer, device="cpu"
    )
    victims = [victim_of(form, FP32) for form in (tmp_path, pipeline, (model.train(), tokenizer))]
    assert (
        len({(victim.classifier.fingerprint, str(victim.classify(TEXTS)())) for victim in victims})
        == 1
    )
    assert model.training
    with pytest.raises(ClareError, match="needs its tokenizer"):
        victim_of(model, FP32)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (shutil.rmtree(folder), folder.mkdir()), "no config.json"),
        (shutil.rmtree, "no model folder"),
        (
            lambda folder: (folder / "model.safetensors").write_bytes(
                (folder / "model.safetensors").read_bytes()[:999]
            ),
            "cannot load",
        ),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "tokenizer"),
        (lambda folder: (folder / "model.safetensors").unlink(), "cannot load"),
    ],
)
def test_a_broken_model_folder_is_a_clear_error(tmp_path, damage, message):
    for part in tiny("bert"):
        part.save_pretrained(tmp_path / "model")
    damage(tmp_path / "model")
    with pytest.raises(ClareError, match=message):
        clarelib.attack("A film.", tmp_path / "model")


def test_an_untrained_head_is_named():
    fresh = transformers.AutoModelForSequenceClassification.from_pretrained(NAMES["encoder"])
    for victim in (NAMES["encoder"], (fresh, load_tokenizer(NAMES["encoder"]))):
        with pytest.raises(ClareError, match="untrained head"):
            clarelib.attack("A film.", victim)


def test_a_models_own_code_is_never_run(tmp_path):
    (tmp_path / "config.json").write_text(
        '{"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}'
    )
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ClareError, match="no code of its own"):
        clarelib.attack("A film.", tmp_path)
    assert not (tmp_path / "ran").exists()
