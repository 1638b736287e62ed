"""From a shipped config, or a user's, to the one that a run on a corpus uses."""

import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from confection import Config, ConfigValidationError
from spacy.language import DEFAULT_CONFIG, Language
from spacy.util import load_config

from ...data.corpus.folder import Corpus
from ...data.corpus.languages import ANY_LANGUAGE, tokenizer_config
from ...errors import TMNError
from ...model.forward import get_shim
from ...pipeline.component import find_component
from ...pipeline.embeddings import find_teacher
from ...pipeline.loading import FACTORIES
from ...pipeline.readers import MAX_UNLABELLED
from ...pipeline.schedule import scale_to_data, set_steps
from .options import TrainOptions

_INITIALIZE_OPTIONS = ("embeddings", "init_from", "teacher", "phrases", "keep_case")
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


def make_config(
    corpus: Corpus,
    settings: TrainOptions,
    resumed: Language | None = None,
    *,
    keep_weights: bool = True,
) -> Config:
    """The config for one run. Only a shipped config given by name is scaled to the data.

    Args:
        settings: In their overrides, the component is called as it is in their config.
        resumed: The pipeline that `settings.init_from` names.
        keep_weights: If false, that pipeline gives only its word vectors.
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
    if not keep_weights:
        set_value(config, f"initialize.components.{name}.keep_weights", False)
    if settings.label_names:
        names = {
            "@readers": "spacy_tmn.read_label_names.v1",
            "path": os.fspath(settings.label_names),
        }
        set_value(config, f"initialize.components.{name}.label_names", names)
    if settings.n_topics:
        set_value(config, f"components.{name}.model.topics.n_topics", settings.n_topics)
    if settings.class_weights:
        config["components"][name]["class_weights"] = "balanced"
    if not Path(settings.config).is_file():
        if corpus.n_unlabelled > MAX_UNLABELLED:
            config["corpora"]["train"] = {
                "@readers": "spacy_tmn.Corpus.v1",
                "path": "${paths.train}",
            }
        known = set(find_component(resumed).labels if resumed and keep_weights else ())
        is_taught, is_warm = (
            _has_teacher(config, name, resumed),
            bool(known) and known <= set(corpus.labels),
        )
        scale_to_data(config, name, corpus, is_taught=is_taught, is_warm=is_warm)
    if steps := settings.steps or overrides.get("training.max_steps"):
        set_steps(config, name, steps)
    for key, value in overrides.items():
        set_value(config, key, value)
    if corpus.multi_label:
        _make_multi_label(config, name)
    return config


def _has_teacher(config: Config, name: str, resumed: Language | None) -> bool:
    initialize, model = (
        config["initialize"]["components"][name],
        config["components"][name]["model"],
    )
    embeddings = initialize["embeddings"]
    if resumed is not None:
        embeddings = get_shim(find_component(resumed).model).lexicon.vectors.model_name
    teacher = find_teacher(initialize["teacher"], embeddings, config["nlp"]["lang"])
    return bool(model.get("sentence_encoder") or (teacher and not model.get("tok2vec")))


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
