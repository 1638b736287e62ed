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
from spacy.util import dict_to_dot, load_config, load_model_from_config, registry
from spacy.vocab import Vocab
from thinc.api import Optimizer

from spacy_tmn_settings import FIELDS, config_key

from ..data.corpus import Metadata
from ..data.languages import ANY_LANGUAGE, tokenizer_config
from ..errors import TMNError
from ..nn.device import find_device
from ..training.plan import Plan
from ..training.settings import Recipe, TrainOptions
from .component import TopicMemoryCategorizer, load_component
from .loading import FACTORIES
from .loop import CALIBRATE, N_EVALUATIONS
from .pretrained import choose_encoder

_BATCHER = "spacy_tmn.batcher.v1"
_WARMUP_PART = 20
"""The learning rate rises during one in this many of the steps."""
_LOOP_KEYS = {
    "training": "max_epochs patience frozen_components annotating_components before_update",
    "initialize": "vectors init_tok2vec vocab_data lookups before_init after_init tokenizer",
}
"""By section, the keys that only spaCy's own loop acts on."""
_SCALED = ("steps", "batch_size", "topic_steps", "self_training_start")
"""The settings that a plan can fit to the data."""
_FILE_READERS = {
    "label_names": {"label_names": "read_label_names", "label_shares": "read_label_shares"},
    "stop_words": {"stop_words": "read_words"},
}
"""For each option that names a file, the settings that are read from it, and by what."""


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


def make_config(
    corpus: Metadata, settings: TrainOptions, resumed: TopicMemoryCategorizer | None = None
) -> Config:
    """The config with the options in it, before it is fitted to the data.

    Args:
        settings: In their overrides, the component is called as it is in their config.
        resumed: The component that `settings.init_from` names.
    """
    config, overrides = read_config(settings.config), settings.overrides or {}
    name = component_name(config)
    config.setdefault("paths", {}).update(train=None, dev=None)
    has_tokenizer = config["nlp"].get("tokenizer", ANY_LANGUAGE) != ANY_LANGUAGE
    if config["nlp"].get("lang") != corpus.lang or not has_tokenizer:
        config["nlp"].update(lang=corpus.lang, tokenizer=tokenizer_config(corpus.lang))
    config.setdefault("training", {})
    if resumed is not None:
        _adopt_architecture(config, resumed)
    for option, value in settings.given.items():
        for key, entry in _config_entries(option, value, name).items():
            set_value(config, key, entry)
    if corpus.has_title:
        set_value(config, f"initialize.components.{name}.has_title", True)
    if steps := settings.steps or overrides.get("training.max_steps"):
        set_steps(config, steps)
    for key, value in overrides.items():
        set_value(config, key, value)
    if corpus.multi_label:
        _make_multi_label(config, name)
    return config


def _config_entries(option: str, value: Any, component: str) -> dict[str, Any]:
    """Turn one of a call's options into the config's values, by their dotted keys."""
    if option in _FILE_READERS:
        return {
            config_key(name, component): {
                "@readers": f"spacy_tmn.{reader}.v1",
                "path": os.fspath(value),
            }
            for name, reader in _FILE_READERS[option].items()
        }
    if option == "seed":
        return {"system.seed": value, "training.seed": "${system.seed}"}
    if option == "steps" or not FIELDS[option].metadata["key"]:  # See `set_steps`.
        return {}
    if option == "class_weights" and value is True:
        value = "balanced"
    if option == "rename":  # Not every label can be a key in a config file.
        value = list(map(list, dict(value).items()))
    return {config_key(option, component): str(value) if isinstance(value, Path) else value}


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


def read_settings(
    nlp: Language, options: TrainOptions, resumed: TopicMemoryCategorizer | None
) -> Recipe:
    """Gather what the options and an untrained pipeline's config say about training."""
    tmn, config = load_component(nlp, component_name(nlp.config)), nlp.config.interpolate()
    training, own = config["training"], config["initialize"]["components"].get(tmn.name, {})
    with explain_config_errors():
        registry.resolve(training, schema=ConfigSchemaTraining)
        block = registry.resolve({"it": own})["it"]
        block = validate_init_settings(tmn.initialize, block, section="components", name=tmn.name)
    if block["init_from"] and not resumed:
        resumed = load_component(block["init_from"], tmn.name)

    has_our_batcher = training["batcher"]["@batchers"] == _BATCHER
    if not has_our_batcher:
        training["batcher"] = {}
    values = dict_to_dot({"training": training}, for_overrides=False)
    for name in FIELDS:
        if (value := values.get(config_key(name, tmn.name))) is not None:
            block[name] = value

    of_callback = training["before_to_disk"] if calibrates(training) else {}
    for name in ("precision", "recall", "label_precision"):
        block[name] = options.given.get(name, of_callback.get(name))
    for name in ("rename", "drop_labels"):  # A config doubles any "$" in a label.
        block[name] = options.given.get(name, block[name])

    # The overrides know the component by the name that it has in the user's config.
    named = component_name(read_config(options.config))
    scaled = [
        name
        for name in _SCALED
        if config["system"].get("scale_to_data")
        and name not in options.given
        and config_key(name, named) not in (options.overrides or {})
        and (has_our_batcher or name != "batch_size")
    ]
    settings = replace(
        tmn.settings,
        **block,
        saved=resumed and resumed.detach(),
        scaled=scaled,
        stops_early=training["patience"] > 0,
        device=find_device(options.gpu_id),
        folds=options.folds,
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
    for name in settings.scaled:
        set_value(config, config_key(name, component_name(config)), getattr(settings, name))
    config.get("system", {}).pop("scale_to_data", None)


def make_optimizer(config: Config, steps: int | None) -> Optimizer:
    """Make the config's optimizer, with its schedule fitted to these `steps` if any are given."""
    config = config.copy()
    if steps:
        set_steps(config, steps)
    return registry.resolve({"it": config.interpolate()["training"]["optimizer"]})["it"]


def needs_spacy_loop(nlp: Language) -> bool:
    """Whether a pipeline's config asks for anything that `fit` does not do."""
    config = nlp.config.interpolate()
    training, reader = config["training"], dict(config["corpora"].get("train", {}))
    is_plain = (
        len(nlp.pipe_names) == 1
        and not load_component(nlp).settings.model.has_tok2vec
        and not any(config[part][key] for part, keys in _LOOP_KEYS.items() for key in keys.split())
        and (training["accumulate_gradient"], training["train_corpus"]) == (1, "corpora.train")
        and (not training["before_to_disk"] or calibrates(training))
        and training["max_steps"] > 0
        and isinstance(training["dropout"], int | float)
        and training["batcher"]["@batchers"] == _BATCHER
        and training["logger"]["@loggers"] == "spacy_tmn.ConsoleLogger.v1"
        and reader.pop("@readers", None) == "spacy.Corpus.v1"
        and reader.pop("path", None) == config["paths"]["train"]
        and not any(reader.values())
    )
    return not is_plain


def calibrates(training: Mapping[str, Any]) -> bool:
    """Tell whether a config's [training] section has our callback that calibrates."""
    return (training.get("before_to_disk") or {}).get("@callbacks") == CALIBRATE


def set_steps(config: Config, steps: int) -> None:
    """Set the number of steps, and all that depends on it."""
    training, settings = config["training"], config["components"][component_name(config)]
    if settings.get("topic_steps") and training.get("max_steps"):
        settings["topic_steps"] = settings["topic_steps"] * steps // training["max_steps"]
    start = settings.get("self_training_start", FIELDS["self_training_start"].default)
    if start is not None:
        settings["self_training_start"] = min(start, (steps - settings.get("topic_steps", 0)) // 2)
    training.update(max_steps=steps, eval_frequency=max(1, steps // N_EVALUATIONS))
    schedule = training.get("optimizer", {}).get("learn_rate")
    if isinstance(schedule, dict) and "warmup_steps" in schedule:
        schedule.update(warmup_steps=steps // _WARMUP_PART, total_steps=steps)


def _adopt_architecture(config: Config, resumed: TopicMemoryCategorizer) -> None:
    """Take a saved pipeline's model block, and source the component that it listens to."""
    saved = resumed.nlp.config.interpolate()
    name, saved_name = component_name(config), resumed.name
    block = config["components"][name]["model"] = saved["components"][saved_name]["model"]
    if sentence := block.get("sentence_encoder"):  # Each run must ask to keep training vectors.
        sentence["n_neighbours"] = 0
    if block.get("tok2vec"):
        # The default's learning rate would wreck a transformer.
        config["training"]["optimizer"] = saved["training"]["optimizer"]
        for other, settings in saved["components"].items():
            if settings.get("factory") in ("transformer", "tok2vec"):
                config["components"][other] = {"source": str(resumed.nlp.path)}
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
