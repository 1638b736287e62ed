"""Every choice that training makes from the data. The folds and the final run share them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..errors import TMNError, abridge, warn
from ..evaluation.calibration import label_rows_needed, texts_needed
from ..runtime.decisions import Mask
from .augmentation import LONGEST
from .dataset import Dataset
from .features import check_features
from .settings import Recipe
from .targets import QualityTargets
from .vocabulary import choose_vocabulary, usual_min_texts

USUAL_FOLDS = 5
MAX_UNLABELLED = 100_000
"""More unlabelled rows than this would cost time and memory, and change little."""

_MANY_LABELS = 100
"""With this many texts a label and few unlabelled ones, the network alone is as good as one that
a teacher has taught, so the encoder's time is saved."""
MAX_ENCODED = 25_000
_MAX_ENCODED_CHARS = 1_500_000
_CHARS_READ = 600
"""The teacher reads as many texts as take a few minutes, and about this much of each."""
_MAX_VOTERS = 50_000
"""`--config encoder` saves the vectors of labelled texts, which this keeps under 100 MB."""
N_TAUGHT_TEXTS = 10_000
_VARIANTS_A_TEXT = 100
"""The network needs thousands of texts to learn what the teacher knows. Augmented ones fill the
gap, but only so many variants of one text differ enough."""
_AUGMENTED_WORDS = 90_000
"""Long texts need fewer augmented ones, which would take most of a first run to encode."""
_TUNED_A_TEXT, _TUNED_A_LABEL = 4, 500
"""A tuned teacher has more to show: this many texts for each labelled one, or for each label."""
_MAX_TUNED_TEXTS = 80_000
FEW_EXAMPLES = 10
_RARE_SHARE = 0.25
"""A saved model would forget a label that now has under `FEW_EXAMPLES` rows and under this share
of a typical label's."""

_SHORT_TOKENS, _MANY_TEXTS = 15, 5000
"""From so many texts that are so short, the network learns all that the terms would add. They
would still take a fifth of the time of a prediction."""

_USUAL_N_TOPICS = 50
_TOPICS_PER_ROOT_TEXT = 0.7
_WORDS_PER_TOPIC = 10
"""A small corpus gets as many topics as it has texts and distinct words to fill."""

_USUAL_STEPS = 1000
"""What a corpus of middling size needs. A shipped config's steps are for such a corpus."""
_MIN_STEPS = 200
_TAUGHT_STEPS = 500
"""A teacher brings thousands of texts, however few the corpus has. A tuned one brings more, and
so gets the usual steps."""
_USUAL_EPOCHS = 20
"""By then the gold labels of a small corpus have been learned, and pseudo-labels can begin."""
_MIN_EPOCHS = 4
"""A large corpus still gets this many, or with mostly unlabelled texts one fewer."""
_FEW_LABELS = 1000
"""Self-training from fewer labelled texts settles in half the usual steps."""
_EARLIEST_SELF_TRAINING = 100
_WARM_SHARE = 0.6
"""A model that knows its labels already needs only this share of a taught run's steps."""
_FINAL_SHARE = 0.3
"""After the steps that give a score, this share of them again learns from the held-out rows."""
_ROUNDING = 50
_BATCH_SIZES = {4000: 128, 1000: 64, 0: 32}
"""From this many texts on, this batch size. A small corpus then still has many steps an epoch."""
_BATCH_TOKENS = 3500
"""About how many tokens the batcher lets into a batch of long texts."""

Scoring = Literal["none", "dev", "split", "folds"]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a run will do.

    Attributes:
        settings: With the steps, the batch size, `teach`, `use_terms` and `min_texts` decided.
        rows: The rows that the shipped model learns from.
        scoring: Which rows give the score: none, a "dev" that the user has set aside, a "split"
            of our own, or all of them in `settings.folds` "folds".
        n_scored: How many rows that is.
        scores_afresh: Whether the models that give the score leave out the weights of
            `init_from`, because that model was trained on most of those rows.
        final_steps: The steps on all `rows` that follow the last model that gave a score.
        n_encoded: How many labelled and how many unlabelled texts the encoder reads.
        n_augmented: How many augmented texts the teacher labels.
        replayed: The saved model's labels that it keeps by writing texts of its own.
    """

    settings: Recipe
    labels: list[str]
    rows: Mask
    n_labelled: int
    n_unlabelled: int
    scoring: Scoring
    n_scored: int
    scores_afresh: bool
    final_steps: int
    n_topics: int
    n_encoded: tuple[int, int]
    n_augmented: int
    replayed: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The contents of plan.json."""
        own = {key: value for key, value in vars(self).items() if key not in ("settings", "rows")}
        names = (
            "folds",
            "rename",
            "drop_labels",
            "encoder",
            "teach",
            "tune_teacher",
            "use_terms",
            "min_texts",
            "batch_size",
            "steps",
            "topic_steps",
        )
        return own | {key: getattr(self.settings, key) for key in (*names, "self_training_start")}

    def describe(self) -> str:
        """The plan in a few sentences, one a line."""
        settings, n_rows = self.settings, f"{self.n_labelled + self.n_unlabelled:,}"
        names = abridge(map(repr, self.labels), 12)
        labels = f"{len(self.labels)} labels ({names}) and " if self.labels else ""
        lines = [
            f"The model will learn {labels}{self.n_topics} topics from "
            f"{self.n_labelled:,} labelled and {self.n_unlabelled:,} unlabelled texts."
        ]
        if settings.tune_teacher:
            lines.append(f"{settings.encoder} is first tuned on the labels.")
        if settings.teach:
            augmented = f" and {self.n_augmented:,} augmented ones" if self.n_augmented else ""
            lines.append(
                f"{settings.encoder} teaches it, on {sum(self.n_encoded):,} texts{augmented}."
            )
        lines += self._describe_label_changes()
        if self.replayed:
            lines.append(
                f"Texts that the saved model writes keep {abridge(map(repr, self.replayed))}."
            )
        if settings.steps:
            lines.append(f"Training takes {settings.steps:,} steps of {settings.batch_size} texts.")
        then = f"The last model then goes on with all {n_rows} texts."
        if self.scores_afresh:
            then = "The saved model knows them, so only the final run goes on from it."
        scores = {
            "dev": f"The score is of the {self.n_scored:,} texts that you have set aside.",
            "split": f"{self.n_scored:,} labelled texts are held out for the score. {then}",
            "folds": f"The score is of all labelled texts, in {settings.folds} folds. {then}",
        }
        return "\n".join(filter(None, [*lines, scores.get(self.scoring)]))

    def _describe_label_changes(self) -> list[str]:
        settings = self.settings
        if settings.start is None:
            return []
        kept, renamed = settings.start.labels, dict(settings.rename)
        changes = {
            "kept": [repr(label) for label in kept if label not in renamed.values()],
            "renamed": [f"{old!r} to {new!r}" for old, new in renamed.items()],
            "added": [repr(label) for label in self.labels if label not in kept],
            "retired": list(map(repr, settings.drop_labels)),
        }
        return [
            f"Labels {change} ({len(labels)}): {abridge(labels, 30)}."
            for change, labels in changes.items()
            if labels
        ]


def make_plan(data: Dataset, settings: Recipe) -> Plan:
    """Decide once, from all rows that the shipped model will learn from."""
    check_features(data, settings)
    earlier = QualityTargets.of(settings.saved.calibration) if settings.saved else QualityTargets()
    settings = replace(settings, **vars(QualityTargets.of(settings).add_to(earlier, data.labels)))
    folds = _count_folds(data, settings)
    scored = data.labelled & data.is_real & (data.is_dev | bool(folds))
    scoring: Scoring = "folds" if folds else "dev" if settings.keeps_dev_out else "split"
    scoring = scoring if scored.any() else "none"
    rows = ~data.is_dev if scoring == "dev" else np.ones(len(data), bool)

    real = rows & data.is_given
    n_labelled, n_unlabelled = int((real & data.labelled).sum()), int((real & ~data.labelled).sum())
    tune = _can_tune(settings, n_labelled)
    teach = bool(settings.encoder) and settings.teach
    if teach is None:
        teach = n_labelled < _MANY_LABELS * len(data.labels) or n_unlabelled > n_labelled
        teach |= tune and not settings.model.sentence
    if settings.start and settings.start.labels:  # Models that start afresh must have its parts.
        use_terms: bool | None = settings.start.terms is not None
    elif (use_terms := settings.use_terms) is None:
        lengths = data.corpus.lengths[real]
        use_terms = len(lengths) < _MANY_TEXTS or bool(lengths.mean() >= _SHORT_TOKENS)
    settings = replace(
        settings,
        folds=folds,
        teach=teach,
        tune_teacher=tune,
        use_terms=use_terms,
        min_texts=settings.min_texts or usual_min_texts(int(real.sum())),
    )
    n_encoded = _count_encoded(data, real, settings)
    length = float(data.corpus.lengths[real].clip(1, LONGEST).mean())
    n_augmented = _count_augmented(n_encoded, len(data.labels), length, settings)
    settings = _scale(settings, data, real)
    is_second_run = scoring in ("split", "folds")
    afresh = is_second_run and _knows_most(settings, data, scored)
    return Plan(
        settings=settings,
        labels=data.labels,
        rows=rows,
        n_labelled=n_labelled,
        n_unlabelled=n_unlabelled,
        scoring=scoring,
        n_scored=int(scored.sum()),
        scores_afresh=afresh,
        final_steps=math.ceil(settings.steps * is_second_run * (1 if afresh else _FINAL_SHARE)),
        n_topics=_count_topics(data, real, settings),
        n_encoded=n_encoded,
        n_augmented=n_augmented,
        replayed=_find_rare_labels(data, real, settings),
    )


def count_affordable(texts: Sequence[str]) -> int:
    """How many texts like these an encoder has time for."""
    length = np.mean([min(len(text), _CHARS_READ) for text in texts] or [1])
    return int(min(MAX_ENCODED, _MAX_ENCODED_CHARS / max(1.0, float(length))))


def _can_tune(settings: Recipe, n_labelled: int) -> bool:
    if settings.tune_teacher and not settings.encoder:
        raise TMNError(
            "--tune-teacher needs a sentence encoder, and these settings have none. Name one with "
            "--teacher, or leave out --teacher none and --embeddings."
        )
    if settings.tune_teacher and n_labelled < FEW_EXAMPLES:
        warn(f"The encoder stays frozen, since tuning it needs {FEW_EXAMPLES} labelled rows.")
    return settings.tune_teacher and n_labelled >= FEW_EXAMPLES


def _count_folds(data: Dataset, settings: Recipe) -> int | None:
    """Folds if they are asked for, or if dev is too small to show the targets."""
    can_fold = (data.labelled & data.is_real).sum() > len(data.labels) > 0
    if settings.folds and not can_fold:
        raise TMNError("--folds needs more labelled rows than there are labels. Leave it out.")
    if settings.folds or not (can_fold and settings.may_fold):
        return settings.folds
    dev = data.gold[data.labelled & data.is_dev]
    is_small = bool(settings.precision and len(dev) < texts_needed(settings.precision))
    for _, label, share in QualityTargets.of(settings).by_label():
        n_rows = int(np.nansum(dev[:, data.labels.index(label)]))
        is_small |= n_rows < label_rows_needed(share)
    return USUAL_FOLDS if is_small else None


def _knows_most(settings: Recipe, data: Dataset, scored: Mask) -> bool:
    """Whether the model to go on from was trained on most of the `scored` rows.

    A model that starts afresh can stand in for it only if the rows have all of its labels.
    """
    if settings.start is None or not _has_rows_for_saved_labels(settings, data):
        return False
    is_known = np.isin(data.hashes[scored].astype(np.uint32), settings.start.trained_on)
    return bool(is_known.mean() > 0.5)


def _has_rows_for_saved_labels(settings: Recipe, data: Dataset) -> bool:
    n_saved = len(settings.start.labels) if settings.start else 0
    return bool(n_saved and np.nansum(data.gold[:, :n_saved], 0).all())


def _find_rare_labels(data: Dataset, rows: Mask, settings: Recipe) -> list[str]:
    # A listener's batch is fixed by the component before it, so no text can be added to it.
    if settings.start is None or settings.model.has_tok2vec or not rows.any():
        return []
    counts = np.nansum(data.gold[rows], 0)
    enough = min(FEW_EXAMPLES, _RARE_SHARE * np.median(counts[counts > 0].tolist() or [1]))
    return [label for label, n in zip(settings.start.labels, counts, strict=False) if n < enough]


def _count_topics(data: Dataset, real: Mask, settings: Recipe) -> int:
    if settings.start:
        return settings.start.n_topics
    rules = replace(data.rules(settings), whitelist=None)  # The vectors are not yet loaded.
    _, topic_words = choose_vocabulary(data.corpus.select(real), rules, check=True)
    for_texts = max(round(_TOPICS_PER_ROOT_TEXT * real.sum() ** 0.5), len(data.labels))
    fitted = max(2, min(_USUAL_N_TOPICS, for_texts, len(topic_words) // _WORDS_PER_TOPIC))
    return settings.model.n_topics or fitted


def _count_encoded(data: Dataset, real: Mask, settings: Recipe) -> tuple[int, int]:
    """Labelled and unlabelled texts share the encoder's time, and either takes what is left."""
    has_head = settings.model.sentence is not None and bool(data.labels)
    if not (settings.teach or has_head):
        return 0, 0
    limit = count_affordable([data.texts[row] for row in np.flatnonzero(real)])
    n_labelled, n_unlabelled = int((real & data.labelled).sum()), int((real & ~data.labelled).sum())
    n_labelled = min(n_labelled, _MAX_VOTERS if has_head else max(limit // 2, limit - n_unlabelled))
    return n_labelled, max(0, min(n_unlabelled, limit - n_labelled))


def _count_augmented(
    n_encoded: tuple[int, int], n_labels: int, length: float, settings: Recipe
) -> int:
    """How many augmented texts join the labelled and unlabelled ones that the encoder reads."""
    if not (settings.teach and n_labels) or settings.saves_tuned_encoder:
        return 0
    n_real, n_taught = sum(n_encoded), N_TAUGHT_TEXTS
    if not settings.tune_teacher:
        n_taught = min(n_taught, n_real + int(_AUGMENTED_WORDS / length))
    else:
        wanted = max(_TUNED_A_TEXT * n_encoded[0], _TUNED_A_LABEL * n_labels)
        n_taught = max(n_taught, min(wanted, _MAX_TUNED_TEXTS))
    return max(0, min(n_taught - n_real, _VARIANTS_A_TEXT * n_real))


def _scale(settings: Recipe, data: Dataset, rows: Mask) -> Recipe:
    """Fit the batch size and the steps, so that 300 rows and 30,000 need no tuning."""
    n_rows, n_labelled = int(rows.sum()), int((rows & data.labelled).sum())
    size, steps, topic_steps = settings.batch_size, settings.steps, settings.topic_steps
    usual_size = next(size for least, size in _BATCH_SIZES.items() if n_rows >= least)
    if "batch_size" in settings.scaled:
        size = min(size, usual_size)
    if "steps" in settings.scaled:
        n_tokens = int(data.corpus.lengths[rows].sum())
        needed = _steps_needed(
            n_labelled, n_rows, max(n_rows / usual_size, n_tokens / _BATCH_TOKENS)
        )
        if settings.teach and not settings.saves_tuned_encoder:
            is_warm = _has_rows_for_saved_labels(settings, data)
            least = _USUAL_STEPS if settings.tune_teacher else _TAUGHT_STEPS
            needed = round(max(needed, least) * (_WARM_SHARE if is_warm else 1))
        steps = max(1, round(steps * needed / _USUAL_STEPS / _ROUNDING)) * _ROUNDING
    if "topic_steps" in settings.scaled and settings.steps:
        topic_steps = topic_steps * steps // settings.steps
    start = settings.self_training_start
    if "self_training_start" in settings.scaled and start is not None:
        if n_labelled < n_rows:
            start = max(_EARLIEST_SELF_TRAINING, _USUAL_EPOCHS * n_labelled // usual_size)
        start = min(start, (steps - topic_steps) // 2)
    return replace(
        settings, batch_size=size, steps=steps, topic_steps=topic_steps, self_training_start=start
    )


def _steps_needed(n_labelled: int, n_rows: int, steps_an_epoch: float) -> int:
    epoch, epochs, usual = math.ceil(steps_an_epoch), _MIN_EPOCHS, _USUAL_STEPS
    if n_labelled < min(_FEW_LABELS, n_rows - n_labelled):
        epochs, usual = epochs - 1, usual // 2
    return max(_MIN_STEPS, epochs * epoch, min(usual, _USUAL_EPOCHS * epoch))
