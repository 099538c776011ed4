# The paper's own sizes and models, for one GPU.

main_datasets: [yelp, ag_news, mnli, qnli]
extra_datasets: [dbpedia, sst2, mrpc, qqp]
beyond_datasets: [ag_news, yelp, mnli]
focus: ag_news
draft_datasets: [ag_news, mnli]
split: {yelp: paper_eval, ag_news: paper_eval, mnli: paper_eval, qnli: paper_eval}
seed: 0
device: cuda  # on a CPU it would take most of a year

n_examples: 1000
n_other: 1000
n_speed: 100
n_accuracy: null
n_validation: 400
n_train: null
n_augmented: null

victim: {base: google-bert/bert-base-uncased, epochs: 3, learning_rate: 2.0e-5}
victim_changes: {}
retrained_changes: {}
textcnn: {epochs: 10, learning_rate: 1.0e-3}
augment_method: clare

encoder: use
sim_encoder: use
infillers: [FacebookAI/roberta-base, google-bert/bert-base-uncased]
synonyms: auto
settings: {}
baselines: {textfooler: {sim: 0.7}, textfooler-lm: {sim: 0.7}, bert-attack: {sim: null}}
random_words: 200
sweep: [0.4, 0.5, 0.6, 0.7, 0.8]
