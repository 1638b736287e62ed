"""From a shipped config, or a user's, to the one that a run on a corpus uses."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from catalogue import RegistryError
from confection import Config, ConfigValidationError
from spacy.language import DEFAULT_CONFIG, Language
from spacy.schemas import ConfigSchemaTraining, validate_init_settings
from spacy.util import load_config, load_model_from_config, registry
from spacy.vocab import Vocab

from spacy_tmn_factories import DEFAULTS

from ...data.corpus import Corpus
from ...data.languages import ANY_LANGUAGE, tokenizer_config
from ...errors import TMNError
from ...nn.device import find_device
from ...pipeline.component import find_component
from ...pipeline.loading import FACTORIES
from ...pipeline.logger import N_EVALUATIONS
from ...pipeline.pretrained import choose_encoder
from ...training.plan import Plan
from ...training.settings import Settings
from .options import TrainOptions

_BATCHER = "spacy_tmn.batcher.v1"
_WARMUP_PART = 20
"""The learning rate rises during one in this many of the steps."""
_LOOP_KEYS = {
    "training": "max_epochs patience frozen_components annotating_components before_update "
    "before_to_disk",
    "initialize": "vectors init_tok2vec vocab_data lookups before_init after_init tokenizer",
}
"""By section, the keys that only spaCy's own loop acts on."""
_INITIALIZE_OPTIONS = (
    "embeddings",
    "init_from",
    "teacher",
    "phrases",
    "keep_case",
    "boilerplate",
    "tune_teacher",
)
"""The options that are settings of the component's `initialize`, under the same name."""


def shipped_configs() -> dict[str, Path]:
    """By name: "default", "paper", "baselines/cnn" and so on."""
    folder = Path(str(resources.files("spacy_tmn.configs")))
    paths = sorted(folder.rglob("*.cfg"))
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def read_config(name: str | Path) -> Config:
    """Load a config file, or a shipped config by name."""
    shipped = shipped_configs()
    if not Path(name).is_file() and str(name) not in shipped:
        raise TMNError(
            f"There is no config '{name}'. Give a file, or one of: {', '.join(shipped)}."
        )
    try:
        return load_config(name if Path(name).is_file() else shipped[str(name)])
    except (ConfigValidationError, UnicodeDecodeError) as error:
        raise TMNError(f"Cannot read the config {name}: {error}") from error


def component_name(config: Mapping[str, Any]) -> str:
    for name, block in config.get("components", {}).items():
        if block.get("factory") in FACTORIES:
            return name
    raise TMNError(f"The config has no component with the factory {' or '.join(FACTORIES)}.")


def make_config(corpus: Corpus, settings: TrainOptions, resumed: Language | None = None) -> Config:
    """The config with the options in it, before it is fitted to the data.

    Args:
        settings: In their overrides, the component is called as it is in their config.
        resumed: The pipeline that `settings.init_from` names.
    """
    config, overrides = read_config(settings.config), settings.overrides or {}
    name = component_name(config)
    set_value(config, "paths.train", str(corpus.train))
    set_value(config, "paths.dev", str(corpus.dev))
    has_tokenizer = config["nlp"].get("tokenizer", ANY_LANGUAGE) != ANY_LANGUAGE
    if config["nlp"].get("lang") != corpus.lang or not has_tokenizer:
        config["nlp"].update(lang=corpus.lang, tokenizer=tokenizer_config(corpus.lang))
    config.setdefault("training", {})
    if resumed is not None:
        _adopt_architecture(config, resumed)
    if settings.seed is not None:
        set_value(config, "system.seed", settings.seed)
        config["training"]["seed"] = "${system.seed}"
    for key in _INITIALIZE_OPTIONS:
        if value := getattr(settings, key):
            blocks = config.setdefault("initialize", {}).setdefault("components", {})
            blocks.setdefault(name, {})[key] = str(value) if isinstance(value, Path) else value
    for key, reader, path in [
        ("label_names", "read_label_names", settings.label_names),
        ("label_shares", "read_label_shares", settings.label_names),
        ("stop_words", "read_words", settings.stop_words),
    ]:
        if path:
            block = {"@readers": f"spacy_tmn.{reader}.v1", "path": os.fspath(path)}
            set_value(config, f"initialize.components.{name}.{key}", block)
    if len(corpus.text_columns) > 1:
        set_value(config, f"initialize.components.{name}.has_title", True)
    if settings.n_topics:
        set_value(config, f"components.{name}.model.topics.n_topics", settings.n_topics)
    if settings.class_weights:
        config["components"][name]["class_weights"] = "balanced"
    if steps := settings.steps or overrides.get("training.max_steps"):
        set_steps(config, steps)
    for key, value in overrides.items():
        set_value(config, key, value)
    if corpus.multi_label:
        _make_multi_label(config, name)
    return config


@contextmanager
def explain_config_errors() -> Iterator[None]:
    try:
        yield
    except (ConfigValidationError, RegistryError) as error:
        raise TMNError(f"The config is not valid. {str(error).strip()}") from error


def build_pipeline(config: Config, vocab: Vocab | bool = True) -> Language:
    """The config's pipeline, not yet trained. By default it gets a new `vocab`."""
    with explain_config_errors():
        return load_model_from_config(config, vocab=vocab, auto_fill=True)


def read_settings(nlp: Language, options: TrainOptions, resumed: Language | None) -> Settings:
    """All that the options and an untrained pipeline's config say about training."""
    tmn, config = find_component(nlp), nlp.config.interpolate()
    with explain_config_errors():
        registry.resolve(config["training"], schema=ConfigSchemaTraining)
        block = registry.resolve({"it": config["initialize"]["components"].get(tmn.name, {})})["it"]
        block = validate_init_settings(tmn.initialize, block, section="components", name=tmn.name)
    init_from = block.pop("init_from", None)
    saved = find_component(resumed, tmn.name) if resumed else tmn.load_start(init_from)
    training, overrides = config["training"], options.overrides or {}
    batcher = training["batcher"] if training["batcher"]["@batchers"] == _BATCHER else {}
    names = {"size": "batch_size", "max_tokens": "max_tokens", "min_labelled": "min_labelled"}
    scaled = {
        name
        for name, key in _scaled_keys(component_name(read_config(options.config))).items()
        if config["system"].get("scale_to_data") and key not in overrides
    }
    scaled -= {"steps"} if options.steps else set()
    scaled -= set() if batcher else {"batch_size"}
    settings = replace(
        tmn.settings,
        **block,
        **{name: batcher[key] for key, name in names.items() if key in batcher},
        saved=saved.classifier if saved else None,
        has_tok2vec=bool(tmn.model.layers),
        steps=training["max_steps"],
        dropout=training["dropout"],
        seed=training["seed"] or 0,
        scaled=scaled,
        stops_early=training["patience"] > 0,
        device=find_device(options.gpu_id),
        folds=options.folds,
        precision=options.precision,
        may_fold=options.dev is None,
    )
    return choose_encoder(settings, nlp.lang)


def apply_plan(config: Config, plan: Plan, overrides: Mapping[str, Any]) -> None:
    """Write what the plan has scaled into the config, which then says not to scale it again."""
    settings = plan.settings
    if "steps" in settings.scaled:
        set_steps(config, settings.steps)
        for key in (key for key in overrides if key.startswith("training.")):
            set_value(config, key, overrides[key])
    for name, key in _scaled_keys(component_name(config)).items():
        if name in settings.scaled:
            set_value(config, key, getattr(settings, name))
    config.get("system", {}).pop("scale_to_data", None)


def needs_spacy_loop(nlp: Language) -> bool:
    """Whether a pipeline's config asks for anything that `fit` does not do."""
    config = nlp.config.interpolate()
    training, reader = config["training"], dict(config["corpora"].get("train", {}))
    is_plain = (
        len(nlp.pipe_names) == 1
        and not find_component(nlp).model.layers
        and not any(config[part][key] for part, keys in _LOOP_KEYS.items() for key in keys.split())
        and (training["accumulate_gradient"], training["train_corpus"]) == (1, "corpora.train")
        and training["max_steps"] > 0
        and isinstance(training["dropout"], int | float)
        and training["batcher"]["@batchers"] == _BATCHER
        and training["logger"]["@loggers"] == "spacy_tmn.ConsoleLogger.v1"
        and reader.pop("@readers", None) == "spacy.Corpus.v1"
        and reader.pop("path", None) == config["paths"]["train"]
        and not any(reader.values())
    )
    return not is_plain


def set_steps(config: Config, steps: int) -> None:
    """Set the number of steps, and all that depends on it."""
    training, settings = config["training"], config["components"][component_name(config)]
    if settings.get("topic_steps") and training.get("max_steps"):
        settings["topic_steps"] = settings["topic_steps"] * steps // training["max_steps"]
    start = settings.get("self_training_start", DEFAULTS["self_training_start"])
    if start is not None:
        settings["self_training_start"] = min(start, (steps - settings.get("topic_steps", 0)) // 2)
    training.update(max_steps=steps, eval_frequency=max(1, steps // N_EVALUATIONS))
    schedule = training.get("optimizer", {}).get("learn_rate")
    if isinstance(schedule, dict) and "warmup_steps" in schedule:
        schedule.update(warmup_steps=steps // _WARMUP_PART, total_steps=steps)


def _scaled_keys(component: str) -> dict[str, str]:
    """The settings that a plan can fit to the data, each with its key in the config."""
    own = {
        name: f"components.{component}.{name}" for name in ("topic_steps", "self_training_start")
    }
    return {"steps": "training.max_steps", "batch_size": "training.batcher.size"} | own


def _adopt_architecture(config: Config, resumed: Language) -> None:
    """Take a saved pipeline's model block, and source the component that it listens to."""
    saved = resumed.config.interpolate()
    name, saved_name = component_name(config), component_name(saved)
    block = config["components"][name]["model"] = saved["components"][saved_name]["model"]
    if block.get("tok2vec"):
        # The default's learning rate would wreck a transformer.
        config["training"]["optimizer"] = saved["training"]["optimizer"]
        for other, settings in saved["components"].items():
            if settings.get("factory") in ("transformer", "tok2vec"):
                config["components"][other] = {"source": str(resumed.path)}
                if other not in config["nlp"]["pipeline"]:
                    config["nlp"]["pipeline"].insert(0, other)


def set_value(config: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key. A block with a registered function replaces the one that was there."""
    *sections, last = key.split(".")
    if not sections:
        raise TMNError(f"The config key {key!r} names no section, as training.dropout does.")
    # spaCy passes over a misspelt key in these sections.
    if (
        key.startswith(("training.", "nlp."))
        and key.split(".")[1] not in DEFAULT_CONFIG[sections[0]]
    ):
        known = ", ".join(DEFAULT_CONFIG[sections[0]])
        raise TMNError(f"There is no config key {key}. [{sections[0]}] has: {known}.")
    for section in sections:
        config = config.setdefault(section, {})
        if not isinstance(config, dict):
            raise TMNError(f"Cannot set {key}: '{section}' is no section of the config.")
    config[last] = value


def _make_multi_label(config: Config, name: str) -> None:
    single, multi = FACTORIES
    config["components"][name]["factory"] = multi
    if name == single:
        pipeline = config["nlp"]["pipeline"]
        config["nlp"]["pipeline"] = [multi if other == single else other for other in pipeline]
        for blocks in (config["components"], config.get("initialize", {}).get("components", {})):
            if single in blocks:
                blocks[multi] = blocks.pop(single)
