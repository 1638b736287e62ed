"""Every setting of training, each declared once.

The component's config block, the block under [initialize], the keywords of `train`, the flags of
`spacy-tmn train` and the arguments of `TMNClassifier` are all made from `Settings`. It lies
outside the package because the factory's defaults come from it, and spaCy loads the factory into
every pipeline of the environment.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

COMPONENT = "components.{component}.{name}"
INITIALIZE = "initialize.components.{component}.{name}"


def setting(default: Any, help: str, key: str = "", **flag: Any) -> Any:
    """Declare a setting.

    Args:
        key: Where a config has it. Without one, it is only about a call of `train`.
        flag: If any is given, it is also a flag. `metavar` names the flag's value, and is None
            for a switch. `name` and `type` are the flag's where they are not the setting's, and
            `min` is the lowest value.
    """
    return field(default=default, metadata={"help": help, "key": key, "flag": flag})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train. `train`, `distill` and `compare_systems` take these fields as keywords."""

    dev: Any = setting(
        None, "Rows to score and calibrate on, which are not trained on.", metavar="FILE", type=Path
    )
    unlabelled: Any = setting(None, "More texts to learn from.", metavar="FILE", type=Path)
    lang: str | None = setting(None, "spaCy language code.  [default: en]", metavar="CODE")
    multi_label: bool | None = setting(
        None,
        "By default, multi-label if any row is.",
        metavar=None,
        name="--multi-label/--single-label",
    )
    ignore_labels: bool = setting(
        False, "Read the input as unlabelled, whatever its columns.", metavar=None
    )
    parent_column: str | None = setting(None, "Column of each label's parent.", metavar="NAME")
    config: str | Path = setting(
        "default", "A config file, or a shipped one's name.", metavar="FILE", type=str
    )
    overrides: Mapping[str, Any] | None = setting(
        None,
        "A config value, as training.dropout=0.3.",
        metavar="KEY=VALUE",
        name="--set",
        type=list[str],
    )
    folds: int | None = setting(
        None, "Score by cross-validation, and train on every label.", metavar="N", min=2
    )
    precision: float | None = setting(
        None, "Abstain to reach this precision, as 0.95.", metavar="P"
    )
    recall: Mapping[str, float] | None = setting(
        None,
        "Give a label to this share of its texts, as urgent=0.95. Repeatable.",
        metavar="LABEL=R",
        type=list[str],
    )
    label_precision: Mapping[str, float] | None = setting(
        None,
        "A precision for one label, as refund=0.99. Repeatable.",
        metavar="LABEL=P",
        type=list[str],
    )
    gpu_id: int = setting(-1, "A GPU, or -1 for CPU.", metavar="N", name="--gpu-id -g")

    topic_weight: float = setting(0.5, "The weight of the topic model's loss.", COMPONENT)
    label_smoothing: float = setting(0.2, "The share of a target that all labels get.", COMPONENT)
    class_weights: Literal["balanced"] | dict[str, float] | None = setting(
        None, "Weigh rare labels more.", COMPONENT, metavar=None, type=bool
    )
    topic_steps: int = setting(0, "Steps in which only the topic model learns.", COMPONENT)
    self_training_start: int | None = setting(
        200, "Steps before the network learns from its own predictions.", COMPONENT
    )
    n_topics: int | None = setting(
        None,
        "How many topics. By default up to 50.",
        "components.{component}.model.topics.n_topics",
        metavar="N",
        min=2,
    )

    labels: Sequence[str] | None = setting(None, "Labels to put first.", INITIALIZE)
    embeddings: str | None = setting(
        "auto",
        "A Hugging Face model, a spaCy pipeline, a vector file, or none for no download.",
        INITIALIZE,
        metavar="NAME",
    )
    init_from: str | Path | None = setting(
        None, "Go on from this pipeline.", INITIALIZE, metavar="MODEL", type=str
    )
    keep_weights: bool = setting(True, "If false, init_from gives only word vectors.", INITIALIZE)
    rename: Mapping[str, str] | Sequence[Sequence[str]] = setting(
        (),
        "Rename a label of the older model, or merge several. Repeatable.",
        INITIALIZE,
        metavar="OLD=NEW",
        type=list[str],
    )
    drop_labels: Sequence[str] = setting(
        (),
        "Retire a label of the older model. Repeatable.",
        INITIALIZE,
        metavar="LABEL",
        name="--drop-label",
        type=list[str],
    )
    teacher: str | None = setting(
        "auto",
        "The sentence encoder that helps in training, auto, or none.",
        INITIALIZE,
        metavar="NAME",
    )
    teach: bool | None = setting(None, "Whether the teacher gives soft labels.", INITIALIZE)
    teacher_prompt: str = setting("", "Goes before each text that the teacher reads.", INITIALIZE)
    tune_teacher: bool = setting(
        False, "Fine-tune the sentence encoder on the labels.", INITIALIZE, metavar=None
    )
    label_names: Mapping[str, str] | None = setting(
        None, "Labels, one a line or with descriptions.", INITIALIZE, metavar="FILE", type=Path
    )
    use_label_names: bool = setting(True, "Learn from the names of the labels.", INITIALIZE)
    label_shares: Mapping[str, float] | None = setting(
        None, "How common some labels are thought to be.", INITIALIZE
    )
    feature_columns: Sequence[str] = setting(
        (),
        "A column of categories that is evidence for the label. Repeatable.",
        INITIALIZE,
        metavar="NAME",
        name="--feature-column",
        type=list[str],
    )
    has_title: bool = setting(False, "Whether each text's first line is its title.", INITIALIZE)
    boilerplate: Literal["auto", "keep"] = setting(
        "auto",
        "Learn and skip greetings, footers, quotes and logs, or not.",
        INITIALIZE,
        metavar=None,
    )
    keep_case: bool = setting(False, "Read US and us as two words.", INITIALIZE, metavar=None)
    use_doc_tokens: bool = setting(False, "Read the Doc's tokens, not our own.", INITIALIZE)
    use_terms: bool | None = setting(
        None, "Add a linear model on words and pairs. By default, where it helps.", INITIALIZE
    )
    distractor_rate: float = setting(
        0.0, "The share of texts that come again amid random words.", INITIALIZE
    )
    stop_words: Sequence[str] = setting(
        (), "More words that are never topic words.", INITIALIZE, metavar="FILE", type=Path
    )
    phrases: bool = setting(False, "Let pairs of words be topic words.", INITIALIZE, metavar=None)
    min_texts: int | None = setting(None, "In how many texts a topic word must be.", INITIALIZE)
    max_words: int = setting(100_000, "How many words have their vectors tuned.", INITIALIZE)
    max_topic_words: int = setting(20_000, "How many words the topic model knows.", INITIALIZE)

    steps: int = setting(
        0, "By default, as many as the data needs.", "training.max_steps", metavar="N", min=1
    )
    seed: int = setting(
        0, "Seed.  [default: 0]", "training.seed", metavar="N", min=0, max=2**32 - 1
    )
    dropout: float = setting(0.0, "Dropout before the last layer.", "training.dropout")
    batch_size: int = setting(128, "Texts in a batch.", "training.batcher.size")
    max_tokens: int = setting(4096, "Tokens in a padded batch.", "training.batcher.max_tokens")
    min_labelled: int = setting(32, "Labelled texts in a batch.", "training.batcher.min_labelled")


FIELDS = {declared.name: declared for declared in fields(Settings)}
FLAGS = [name for name, declared in FIELDS.items() if declared.metadata["flag"]]


def config_key(name: str, component: str) -> str:
    """Find a setting's dotted key in a config whose TMN component has this name."""
    return FIELDS[name].metadata["key"].format(component=component, name=name)


def block_parameters(block: str) -> list[inspect.Parameter]:
    """Make a parameter for each setting of the config block `COMPONENT` or `INITIALIZE`."""
    return [_parameter(f, f.default) for f in FIELDS.values() if f.metadata["key"] == block]


def keyword_parameters(names: Iterable[str]) -> list[inspect.Parameter]:
    """Make a parameter for each of these settings. By default, each leaves the config's value."""
    return [_parameter(FIELDS[name], unset(name)) for name in names]


def unset(name: str) -> Any:
    """Return the keyword's default, which stands for "as the config says" if a config has it."""
    declared = FIELDS[name]
    is_switch = declared.default is False or declared.metadata["flag"].get("type") is bool
    return declared.default if not declared.metadata["key"] else False if is_switch else None


def _parameter(declared: Field[Any], default: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(declared.name, kind, default=default, annotation=declared.type)


def shows(parameters: Sequence[inspect.Parameter]) -> Callable[[Function], Function]:
    """Show a function's `**settings` as these parameters, to spaCy's validation and to `help`."""

    def decorate(function: Function) -> Function:
        own = inspect.signature(function)
        named = [p for p in own.parameters.values() if p.kind != p.VAR_KEYWORD]
        function.__signature__ = own.replace(parameters=[*named, *parameters])  # type: ignore[attr-defined]
        return function

    return decorate
