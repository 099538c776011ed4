# The committed study: real data, and models that a laptop can hold. It resumes.

main_datasets: [yelp, ag_news, mnli, qnli]
extra_datasets: [dbpedia, sst2, mrpc, qqp]
beyond_datasets: [sst2, ag_news, mnli]
focus: ag_news
draft_datasets: [yelp, ag_news, mnli, qnli]
split: {yelp: paper_eval}
seed: 0
draft: true

n_examples: 1000
n_variants: 300
n_other: 100
n_speed: 6
n_accuracy: 2000
n_validation: 400
n_train: {ag_news: 12000}  # for the TextCNN
n_augmented: null

# Each baseline runs as the paper says that it did. BERT-Attack's own code has no filter.
baselines: {textfooler: {sim: 0.7}, textfooler-lm: {sim: 0.7}, bert-attack: {sim: null}}

trained_victims:
  # The paper's own experiment: BERT-base, the authors' rows, and the exact search.
  yelp: &main
    model: data/victims/bert-base/yelp
    split: paper_eval
    encoder: sentence-transformers/distiluse-base-multilingual-cased-v1
    draft: false
  ag_news: {<<: *main, model: data/victims/bert-base/ag_news}
  mnli: {<<: *main, model: data/victims/bert-base/mnli}
  qnli: {<<: *main, model: data/victims/bert-base/qnli}
  # Table 10 has six-layer victims, and holds its baselines to CLARE's own filter.
  dbpedia: {model: data/victims/dbpedia, baselines: {}}
  mrpc: {model: data/victims/mrpc, baselines: {}}
  qqp: {model: data/victims/qqp, baselines: {}}
  sst2: {model: distilbert/distilbert-base-uncased-finetuned-sst-2-english, classes: [negative, positive], baselines: {}}

# The recipe of the six-layer adapters, and of Table 8's victims.
victim: {base: sentence-transformers/all-MiniLM-L6-v2, epochs: 1, learning_rate: 1.0e-3, lora_rank: 16}
victim_changes:  # the same size of encoder, but pretrained to read two texts together
  mrpc: {base: cross-encoder/ms-marco-MiniLM-L6-v2, epochs: 3}
  qqp: {base: cross-encoder/ms-marco-MiniLM-L6-v2, epochs: 2}
# 07_beyond trains all the weights, since it has to teach new spellings.
retrained_changes: {epochs: 1, batch_size: 64, learning_rate: 2.0e-4, lora_rank: null}
textcnn: {epochs: 5, learning_rate: 3.0e-3}

# Table 8, in the paper's smaller setting: 12,000 rows.
augment_method: clare-sampled
augment_edits: 4  # a tenth of a usual row's words
augment_shares: [0.1]
n_seeds: 3

encoder: sentence-transformers/all-MiniLM-L6-v2
sim_encoder: sentence-transformers/distiluse-base-multilingual-cased-v1
infillers: [FacebookAI/roberta-base, google-bert/bert-base-uncased]
synonyms: auto
settings: {}
random_words: 200
sweep: [0.3, 0.5, 0.7, 0.8, 0.9]  # 0.5 is TextFooler's own

# A case has a dataset. It may have words: [least, most]; attacks, if not all are to be timed; n_speed; and a device.
speed_cases:
  Short SST-2, DistilBERT: {dataset: sst2, words: [5, 25], n_speed: 4, attacks: [drafted, exact, default, TextAttack]}
  AG News, BERT-base: {dataset: ag_news, attacks: [drafted, textfooler, textfooler-lm, bert-attack]}
  AG News, BERT-base, on a GPU:
    dataset: ag_news
    n_speed: 100
    device: cuda
    attacks: [exact, drafted, textfooler, textfooler-lm, bert-attack]
