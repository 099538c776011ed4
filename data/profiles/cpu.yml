# Real data on a laptop, resumable.

main_datasets: [yelp, ag_news, mnli, qnli]
extra_datasets: [dbpedia, sst2, mrpc, qqp]
beyond_datasets: [sst2, ag_news, mnli]
focus: ag_news
draft_datasets: [sst2, qqp]
split: {yelp: paper_eval}
seed: 0
draft: true

n_examples: 200
n_other: 100
n_exact: 30
n_speed: 3
n_accuracy: 2000
n_validation: 400
n_train: {ag_news: 12000}  # for the TextCNN
n_augmented: null

trained_victims:
  ag_news: {model: data/victims/ag_news}
  yelp: {model: data/victims/yelp}
  dbpedia: {model: data/victims/dbpedia}
  mrpc: {model: data/victims/mrpc}
  qqp: {model: data/victims/qqp}
  sst2: {model: distilbert/distilbert-base-uncased-finetuned-sst-2-english, classes: [negative, positive]}
  mnli: {model: cross-encoder/nli-MiniLM2-L6-H768}
  qnli: {model: cross-encoder/qnli-distilroberta-base, classes: [not_entailment, entailment]}

# The paper's own experiment. Table 2 is run with these changes, on the data sets that have a victim here.
large_victim:
  trained_victims:
    yelp: {model: data/victims/bert-base/yelp}
    ag_news: {model: data/victims/bert-base/ag_news}
    mnli: {model: data/victims/bert-base/mnli}
    qnli: {model: data/victims/bert-base/qnli}
  draft_datasets: [yelp, ag_news]
  split: paper_eval
  encoder: sentence-transformers/distiluse-base-multilingual-cased-v1
  draft: false  # the claims rest on the paper's exact search; the drafted one stands beside it
  n_examples: 1000  # all the authors' rows; on Yelp and MNLI also with no negation written
  n_other: 300  # Tables 5 to 7 too; Figure 2 has 100
  n_exact: 10
  n_accuracy: 1000

# In Table 2 each baseline runs as the paper says that it did: BERT-Attack's own code has no filter.
baselines: {textfooler: {sim: 0.7}, textfooler-lm: {sim: 0.7}, bert-attack: {sim: null}}

# How the adapters in data/victims were trained.
victim: {base: sentence-transformers/all-MiniLM-L6-v2, epochs: 1, learning_rate: 1.0e-3, lora_rank: 16}
victim_changes:  # the same size of encoder, but pretrained to read two texts together
  mrpc: {base: cross-encoder/ms-marco-MiniLM-L6-v2, epochs: 3}
  qqp: {base: cross-encoder/ms-marco-MiniLM-L6-v2, epochs: 2}
# Longer, since 07_beyond trains on few rows.
retrained_changes: {epochs: 6, batch_size: 8, learning_rate: 3.0e-4, lora_rank: null}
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

# A case has a dataset. It may have words: [least, most]; attacks, if not all are to be timed; linear: true, for a
# victim that counts words; and any other key above.
speed_cases:
  Short SST-2, DistilBERT: {dataset: sst2, words: [5, 25], n_speed: 4}
  SST-2, DistilBERT: {dataset: sst2, n_speed: 20, attacks: [drafted]}
  AG News, MiniLM: {dataset: ag_news, n_speed: 20, attacks: [drafted]}
  MNLI, MiniLM2: {dataset: mnli, n_speed: 20, attacks: [drafted]}
  AG News, BERT-base:
    dataset: ag_news
    n_speed: 20
    attacks: [drafted]
    trained_victims: {ag_news: {model: data/victims/bert-base/ag_news}}
  AG News, TF-IDF: {dataset: ag_news, n_speed: 20, attacks: [clare-frugal], linear: true}
