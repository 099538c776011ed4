"""What loads each helper model. It is given by name, so that only those in use are imported."""

ROLES = {
    "infiller": "clarelib.models.infiller:Infiller",
    "encoder": "clarelib.models.similarity:load_encoder",
    "language_model": "clarelib.models.language_model:LanguageModel",
    "substituter": "clarelib.models.substituter:Substituter",
    "synonyms": "clarelib.models.synonyms:load_synonyms",
    "judge": "clarelib.models.judge:Judge",
}
