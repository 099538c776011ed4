# A first run: model-written texts and few candidates a mask. It shows that the notebooks work and proves nothing.
# notebooks/study/profiles.py explains every key.

main_datasets: [demo_topics]
extra_datasets: [demo_reviews, demo_pairs]
beyond_datasets: [demo_topics]
focus: demo_topics
draft_datasets: [demo_topics]
split: test
seed: 0

n_examples: 12
n_other: 5
n_speed: 1
n_accuracy: null
n_validation: 12
n_train: null
n_augmented: 30

victim: {base: sentence-transformers/all-MiniLM-L6-v2, epochs: 4, learning_rate: 1.0e-4, batch_size: 8}
victim_changes: {}
retrained_changes: {}
textcnn: {epochs: 10, learning_rate: 2.0e-3, batch_size: 8}
augment_method: clare

encoder: sentence-transformers/all-MiniLM-L6-v2
sim_encoder: sentence-transformers/all-MiniLM-L6-v2
infillers: [FacebookAI/roberta-base, google-bert/bert-base-uncased]
synonyms: demo
settings: {top_k: 8}
baselines: {textfooler: {sim: 0.7}, textfooler-lm: {sim: 0.7}, bert-attack: {sim: null}}
random_words: 12
sweep: [0.3, 0.5, 0.65]
