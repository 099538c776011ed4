# A first run: model-written texts and few candidates a mask. It shows that the notebooks work and proves nothing.
# Any key is also a notebook parameter: papermill ... -p n_examples 3

main_datasets: [demo_topics, demo_reviews]  # Tables 1 and 2
extra_datasets: [demo_pairs]                # Tables 9 and 10
beyond_datasets: [demo_topics]              # fewer queries, and attacks that keep the label
focus: demo_topics                          # Figure 2, Tables 3 and 5 to 8, and the speed benchmark
precision_dataset: demo_topics              # attacked in reduced precision and in fp32, to compare them
draft_datasets: [demo_topics]               # attacked with and without drafts, to compare them
split: test                                 # or paper_eval, the authors' own samples; or one for each data set
seed: 0
draft: false                                # whether clare and clare-released run on draft scores

n_examples: 12      # rows attacked in each data set; no other attack is larger
n_further: null     # in the extra data sets; here and in the next two, null is as many
n_released: null    # by clare-released
n_exact: null       # by clare without drafts too, where it runs on them
n_ablation: 8       # in the ablations and threshold sweeps
n_costly: 4         # in the two dearest ablations, and against the large victim
n_retrained: 4      # against each victim of Table 8
n_speed: 1          # in the speed benchmark
n_accuracy: null    # test rows behind each accuracy; null is all of them
n_validation: 12
n_train: null       # one number, or one for each data set
n_augmented: 30     # the training rows that Table 8 calls all the data

victim: {base: sentence-transformers/all-MiniLM-L6-v2, epochs: 4, learning_rate: 1.0e-4, batch_size: 8}
# Victims that need no training, such as {sst2: {model: a hub name or a folder, classes: [negative, positive]}}.
# `classes` are the data set's labels in the order of the model's outputs. Leave them out if the model names them so.
trained_victims: {}
victim_changes: {}  # for data sets that need another recipe, such as {mrpc: {epochs: 3}}
retrained_changes: {}  # for the victims of Table 8, if their fewer rows need more passes
large_victim: null  # a second victim for the main comparison on the focus
textcnn: {epochs: 10, learning_rate: 2.0e-3, batch_size: 8}
augment_method: clare

encoder: sentence-transformers/all-MiniLM-L6-v2      # the similarity filter
sim_encoder: sentence-transformers/all-MiniLM-L6-v2  # the Sim metric
language_model: openai-community/gpt2
infillers: [FacebookAI/roberta-base, google-bert/bert-base-uncased]  # compared with distilroberta in Table 6
synonyms: demo      # auto is the table in CLARE_DATA, or else the counter-fitted vectors; or the path of a table or of word vectors
settings: {top_k: 8}
random_words: 12    # a mask, in the ablation without the masked language model
sweep: [0.3, 0.5, 0.65]  # Figure 2's thresholds, on the scale 1 - arccos(cosine)

# What 08_speed times, by name; with none, it times the focus. A case has a dataset, and may have words: [least, most],
# peers: false (time only clare, exact and drafted), and any key above, as for another victim.
speed_cases: {}

# Optional: device, precision, workers, ray_address, only (the data sets to compute now), textattack_python.
