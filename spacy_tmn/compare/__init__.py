"""The baselines, and the tables that set them side by side.

The command line reads its flags from these constants, so that it need not import the rest.
"""

NOT_COMPARED = (
    "config",
    "init_from",
    "rename",
    "drop_labels",
    "feature_columns",
    "precision",
    "recall",
    "label_precision",
    "overrides",
    "label_names",
    "ignore_labels",
    "n_topics",
    "folds",
)
"""The training options that `compare` lacks, because each system sets them for itself."""
REFERENCE = "tmn"
"""The system that the others are tested against."""
PREDICTOR = "tmn-predictor"
TIMED = ("tokenizer", "spacy-bow", "svm-tfidf", "fasttext", "minilm", REFERENCE, PREDICTOR)
"""The systems that `speed` knows."""
N_TEXTS = 20_000
"""`speed` times enough texts to overflow the cache of spaCy's tokenizer, as real traffic does."""
