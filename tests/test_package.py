"""The names that the manual shows, and what importing them costs."""

import inspect
import subprocess
import sys
from importlib.metadata import distribution

import pytest
import spacy
import typer

import spacy_tmn
import spacy_tmn_factories
from spacy_tmn.cli import app

READING = (
    "--text-column --label-column --label-separator --format --encoding --sheet --header "
    "--hashtags --drop-hashtag --merge-hashtag --quotes --missing-label --header-rows"
)
COMMANDS = {
    "label": "--label-names --multi-label --teacher --gpu-id --ignore-labels",
    "count": "--by --date-column --date-order --period --checked --output",
    "init": "",
    "fetch": "--data-dir",
    "convert": "--dev --unlabelled --lang --multi-label --dev-size --test-size --seed --data-dir",
    "train": "--dev --unlabelled --lang --embeddings --multi-label --config --init-from "
    "--phrases --class-weights --precision --steps --set --seed --gpu-id "
    "--keep-case --teacher --label-names --ignore-labels --n-topics --folds",
    "distill": "--dev --unlabelled --augment --embeddings --multi-label --config --steps "
    "--set --seed --gpu-id",
    "calibrate": "--output --precision",
    "audit": "--output --lang --multi-label --teacher --seed",
    "suggest": "--output --n --model --labelled --label-names --lang --teacher --seed "
    "--ignore-labels",
    "trends": "--baseline --date-column --date-order --period --teacher --output",
    "export": "--name --version",
    "evaluate": "--output --reference --against",
    "topics": "--texts --output --n-words --n-texts --name --save --write-label-names "
    "--ignore-labels",
    "explain": "--label --json",
    "report": "--output --reference --explain --title --ignore-labels",
    "predict": "--output --n-process --batch-size --gpu-id --ray --ray-address",
    "compare": "--systems --list --dev-only --lang --multi-label --embeddings --steps --seed "
    "--gpu-id",
    "speed": "--systems --n-texts --batch-size --repeats --output",
}
FUNCTIONS = {
    "label": "file sheet label_names multi_label lang teacher seed gpu_id options log",
    "count": "model file output by date_column date_order period checked options",
    "audit": "file output lang multi_label teacher seed options log",
    "export": "model output_dir name version",
    "init": "folder",
    "load": "path",
    "suggest": "file output n model labelled label_names lang teacher seed options log",
    "trends": "model file output baseline date_column date_order period teacher options log",
    "calibrate": "model dev output precision options log",
    "compare_systems": "source output_dir systems dev_only lang multi_label embeddings steps seed "
    "gpu_id options log",
    "convert": "source output_dir dev unlabelled lang multi_label options dev_size test_size "
    "seed data_dir log",
    "describe_topics": "model texts output n_words n_texts options",
    "distill": "teacher source output_dir dev unlabelled augment embeddings multi_label "
    "config steps overrides seed gpu_id options log",
    "evaluate": "model file output reference options",
    "explain": "model text label",
    "measure_speed": "model source systems n_texts batch_size repeats output options log",
    "name_topics": "model names output",
    "predict": "model source output n_process batch_size gpu_id ray ray_address options log",
    "train": "source output_dir dev unlabelled lang embeddings multi_label config "
    "init_from phrases class_weights precision steps overrides seed gpu_id "
    "options log",
    "write_report": "model file output reference texts title options",
}
ARCHITECTURES = {
    "TMN": "embed topics memory encoder tok2vec joint topic_head mixed_precision "
    "learn_rate_scale use_table table_size sentence_encoder",
    "WordEmbedding": "width residual residual_rate vector_dropout residual_dropout word_dropout",
    "EmbeddedTopics": "n_topics hidden_width temperature held_out kl_weight word_dropout",
    "PaperTopics": "n_topics hidden_width",
    "DotMemory": "n_hops gamma",
    "PaperMemory": "n_hops gamma",
    "NoMemory": "",
    "TopicFeatures": "",
    "TopicEnrichedWords": "",
    "CNN": "windows n_filters depth sum_words dense_width",
    "SentenceEncoder": "name n_neighbours prompt cascade",
    "LSTM": "hidden_width bidirectional attention",
}


def takes(function, names):
    return set(names.split()) <= set(inspect.signature(function).parameters)


def test_exports():
    classes = {"Explanation", "ReadOptions", "TMNError", "TMNWarning", "TopicMemoryCategorizer"}
    classes |= {"HashtagRecipe", "TrainOptions", "Prediction", "Predictor", "TMNClassifier"}
    assert set(spacy_tmn.__all__) == classes | set(FUNCTIONS)
    assert all(inspect.isclass(getattr(spacy_tmn, name)) for name in classes)
    for name, arguments in FUNCTIONS.items():
        assert takes(getattr(spacy_tmn, name), arguments), name


def test_commands():
    commands = typer.main.get_command(app).commands
    assert set(commands) == set(COMMANDS)
    for name, flags in COMMANDS.items():
        flags += "" if name in ("init", "fetch", "explain", "export") else f" {READING}"
        assert set(flags.split()) <= {flag for p in commands[name].params for flag in p.opts}, name


def test_registered_functions():
    for name, keys in ARCHITECTURES.items():
        assert takes(spacy.registry.architectures.get(f"spacy_tmn.{name}.v1"), keys), name
    assert takes(
        spacy.registry.batchers.get("spacy_tmn.batcher.v1"), "size max_tokens min_labelled"
    )
    assert takes(spacy.registry.loggers.get("spacy_tmn.ConsoleLogger.v1"), "progress_bar")
    assert spacy.registry.has("scorers", "spacy_tmn.scorer.v1")


@pytest.mark.parametrize("factory", ["textcat_tmn", "textcat_tmn_multilabel"])
def test_factories(factory):
    keys = "model topic_weight label_smoothing class_weights topic_steps self_training_start"
    entry = distribution("spacy-tmn").entry_points[factory]
    assert takes(entry.load(), f"{keys} threshold extension_prefix scorer")
    pipe = spacy.blank("en").add_pipe(factory)
    keys = "labels embeddings init_from min_texts max_words max_topic_words phrases"
    keys += " keep_case teacher label_names use_label_names keep_weights teacher_prompt teach"
    assert takes(pipe.initialize, keys)
    for method in ("get_topics", "get_topic_shares", "set_topic_names", "explain", "add_label"):
        assert callable(getattr(pipe, method))


def test_the_entry_points_know_every_registered_name():
    for kind, names in spacy_tmn_factories.REGISTERED.items():
        registered = getattr(spacy.registry, kind).get_all()
        ours = {name: f for name, f in registered.items() if name.startswith("spacy_tmn.")}
        assert set(ours) == {f"spacy_tmn.{name}.v1" for name in names}
        assert all(map(inspect.isfunction, ours.values()))


GUEST = """
import sys, spacy
spacy.blank("en")
assert "spacy_tmn_factories" in sys.modules and "spacy_tmn" not in sys.modules
spacy.tokens.Doc.set_extension("topics", default=[])
before = set(sys.modules)
import spacy_tmn
print([name for name in sys.argv[1:] if name in set(sys.modules) - before])
"""


@pytest.mark.slow
def test_being_installed_changes_nothing_and_importing_loads_nothing_heavy():
    heavy = "gensim sklearn scipy transformers tokenizers pyarrow openpyxl jieba ray matplotlib"
    printed = subprocess.check_output([sys.executable, "-c", GUEST, *heavy.split()], text=True)
    assert printed.strip() == "[]"
