"""From a dataset and a plan to a trained model, in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import torch

from ..display.progress import Log, Progress, silent
from ..errors import TMNError
from ..evaluation.calibration import FEWEST_FOR_CASCADE
from ..nn.batch import TokenBatch
from ..nn.inference import TorchNetwork, torch_network
from ..nn.network import SentenceSpec
from ..nn.sentence_encoder import SentenceEncoder
from ..runtime.decisions import Mask
from ..runtime.labels import match_labels
from ..runtime.model import Model
from ..runtime.sentence_head import SentenceHead
from ..runtime.terms import TermIndex, TermModel
from ..runtime.text import clean
from ..runtime.vectors import Floats, Ints
from .augmentation import add_distracted, add_replayed, add_variants
from .batches import make_batches
from .dataset import Dataset, Kind
from .features import count_features
from .initialize import grow_network, move_topics, new_network
from .labels import label_texts
from .plan import Plan
from .step import Learner, Targets
from .teacher.encoder import CachedEncoder
from .teacher.graph import soft_topics
from .teacher.self_training import NAME_WEIGHT, Prior, ProbeTeacher
from .teacher.tuning import TunedTeacher
from .terms import choose_terms, count_terms, fit_ridge, fit_shrinkage
from .vocabulary import topic_tokens
from .word_vectors import enrich_vectors, fit_lexicon, incidence

_COHERENCE_WINDOW = 16
"""When a topic's words are chosen, two occur together if they share a passage of this length."""
_MOST_ADDED = {Kind.SYNTHETIC: 1.0, Kind.AUGMENTED: 3.0, Kind.REPLAYED: 4.0}
"""How many texts of a kind may be added to a batch for each one that it has."""
_N_DISTRACTED, _COPIES_A_TEXT = 10_000, 10
_LEAST_LABELLED = 0.25
"""The share of a batch that the batcher usually fills with labelled texts."""
_TAUGHT_RATE = 0.5
"""Where the teacher has labelled only a sample, a batch gets this many of them for each text."""
_NEW_RATE = 1.0
"""How much more often than the others the final steps take the rows that were held out."""
_TERMS_SCALE = 5.0
"""How much the terms count beside the network, until held-out texts say otherwise."""
_TAUGHT_WEIGHT = 0.5
"""In fitting the terms, the weight of a text that only the teacher has labelled."""
_TEXTS_A_LABEL = (10, 300)
_HEAD_WEIGHTS = ((0.4, 0.6), (0.6, 0.15), (0.2, 0.45))
"""Those of the network, the probe and the vote, at each of the `_TEXTS_A_LABEL`."""
_TUNED_HEAD_WEIGHTS = ((0.05, 0.6), (0.6, 0.15), (0.05, 0.45))
"""With few labels, the others add nothing to the probe of a tuned encoder."""


@dataclass(frozen=True)
class Extras:
    """Rows to add to the batches: lots of them, each with how many for each text of a batch."""

    lots: list[tuple[Ints, float]]
    rng: np.random.Generator

    def draw(self, n_texts: int) -> Ints:
        drawn = [
            self.rng.choice(rows, min(len(rows), int(rate * n_texts + self.rng.random())), False)
            for rows, rate in self.lots
        ]
        return np.concatenate([np.zeros(0, np.int64), *drawn])


@dataclass(frozen=True)
class Run:
    """A model in training, and what it learns from.

    Attributes:
        rows: The dataset's rows that it may use.
        targets: For all rows of the dataset.
        teacher_prior: Each label's share of the texts as the teacher sees them, if it teaches.
        encoder: The sentence encoder that the teacher has settled on, if there is one.
    """

    model: Model
    rows: Mask
    targets: Targets
    extras: Extras
    teacher_prior: Floats | None
    encoder: CachedEncoder | None


def complete(data: Dataset, plan: Plan, encoder: CachedEncoder | None) -> tuple[Dataset, Plan]:
    """Add the rows and the vectors that the plan calls for. All folds then share them."""
    settings, real = plan.settings, plan.rows & data.is_given
    if encoder and data.word_vectors and not settings.saved and settings.teacher != "none":
        counts = data.corpus.select(real).count_words()
        words = sorted(counts, key=lambda word: (-counts[word], word))
        vectors = enrich_vectors(data.word_vectors, lambda words: encoder(words, "words"), words)
        data = replace(data, word_vectors=vectors)
    data = replace(data, word_vectors=data.word_vectors and data.word_vectors.in_8_bits())

    # The lowest hashes are a random sample that the next run will take again.
    sampled = [
        rows[np.argsort(data.hashes[rows], kind="stable")[:n]]
        for mask, n in zip((data.labelled, ~data.labelled), plan.n_encoded, strict=True)
        for rows in [np.flatnonzero(real & mask)]
    ]
    n_given, data = len(data), _add_names(data, plan)
    chosen = np.concatenate([*sampled, np.arange(n_given, len(data))])
    if plan.n_augmented:
        data = add_variants(data, chosen[data.corpus.lengths[chosen] > 0], plan.n_augmented)
    if plan.replayed and settings.start:
        data = add_replayed(data, np.flatnonzero(real), settings.start, plan.replayed)
    if settings.distractor_rate and data.labels and not settings.model.has_tok2vec:
        known = np.union1d(np.flatnonzero(real & data.labelled[:n_given]), sampled[1])
        data = add_distracted(data, known, min(_N_DISTRACTED, _COPIES_A_TEXT * len(known)))
    if encoder and any(plan.n_encoded):
        # A teacher that is tuned encodes the augmented texts itself.
        augmented = np.flatnonzero((data.kinds == Kind.AUGMENTED) & (not settings.tune_teacher))
        replayed = _sample_replayed(data, plan, np.ones(len(data), bool))
        encoded = np.sort(np.concatenate([chosen, augmented, replayed]))
        data = replace(data, encoded=encoded, sentence_vectors=encoder(data.excerpts(encoded)))
    rows = data.without(np.pad(~plan.rows, (0, len(data) - n_given)))
    return data, replace(plan, rows=rows)


def fit(
    data: Dataset,
    plan: Plan,
    rows: Mask,
    optimizer: Any,
    encoder: CachedEncoder | None,
    earlier: Run | None,
    log: Log,
) -> Run:
    """Train for the plan's steps on some rows of a `complete` dataset.

    Args:
        optimizer: Thinc's, for its settings and their schedules.
        encoder: The one that `complete` was given.
        earlier: A run on fewer rows to go on from.
        log: Told how far training has come.
    """
    settings, corpus = plan.settings, data.corpus
    torch.default_generator.manual_seed(settings.seed)
    if settings.device.type == "cuda":
        torch.cuda.manual_seed(settings.seed)
    run = start_run(data, plan, rows, encoder, earlier, log)
    learner, lexicon = Learner(run.model, settings, run.teacher_prior), run.model.lexicon
    texts = TokenBatch.of(corpus.words, corpus.tokens, corpus.lengths, lexicon, settings.device)
    progress, logged = Progress(settings.steps), 0
    for step, batch in enumerate(islice(_batches(data, plan, run), settings.steps), 1):
        learner.learn(texts, run.targets, batch, settings.dropout)
        learner.update(optimizer)
        optimizer.step_schedules()
        if progress.is_due() or step == settings.steps:
            of_labels, of_topics = (loss / (step - logged) for loss in learner.take_losses())
            left = f", {progress.time_left(step)}" if step < settings.steps else ""
            log(
                f"  step {step}/{settings.steps}: label loss {of_labels:.1f}, "
                f"topic loss {of_topics:.1f}{left}"
            )
            logged = step
    return run


def start_run(
    data: Dataset,
    plan: Plan,
    rows: Mask,
    encoder: CachedEncoder | None,
    earlier: Run | None = None,
    log: Log = silent,
) -> Run:
    """All that comes before the first step: the first weights, and the teacher's targets."""
    settings, rng = plan.settings, np.random.default_rng(int(torch.randint(2**31, ())))
    start = earlier.model if earlier else settings.start
    if not settings.start:
        rows = rows & (data.kinds != Kind.REPLAYED)
    prior = _find_prior(data, plan, rows)
    model = _start_model(data, plan, rows, start, prior, rng)
    if earlier:
        model.steps = earlier.model.steps

    labels, teacher_prior = data.gold, None
    if (data.kinds == Kind.SYNTHETIC).any():  # The corpus came with a teacher's soft labels.
        teacher_prior = prior.shares.astype(np.float32)
    has_teacher = bool(data.labels) and rows[data.encoded].any()
    use_terms = bool(data.labels) and (settings.use_terms or bool(start and start.terms))
    if has_teacher or use_terms:
        texts = data.cleaned(np.flatnonzero(rows & data.is_real))
        whitelist = replace(data.term_whitelist, public=data.word_vectors)
        index = choose_terms(
            texts, has_title=settings.has_title, n_labels=len(data.labels), whitelist=whitelist
        )
    if has_teacher:
        teacher = ProbeTeacher(prior, index)
        if settings.tune_teacher and encoder:
            encoder = (earlier and earlier.encoder) or encoder
            teacher = TunedTeacher(prior, index, encoder, log, is_checked=bool(earlier))
        soft = teacher.soft_labels(data, rows)
        encoder = teacher.encoder if isinstance(teacher, TunedTeacher) else encoder
        if settings.teach:
            labels = np.where(data.labelled[:, None], data.gold, soft)
            teacher_prior = np.nanmean(soft[data.kinds != Kind.AUGMENTED], 0).clip(min=1e-4)
        if spec := settings.model.sentence:
            tuned = encoder.model if encoder and encoder.is_tuned else None
            own = SentenceEncoder(str(settings.encoder), settings.device, spec.prompt, tuned)
            model.head = _fit_head(spec, own, teacher, plan)
    if use_terms:
        model.terms = _fit_terms(data, plan, rows, labels, index)
    labels = np.where((data.kinds == Kind.DISTRACTED)[:, None], labels[data.sources[:, 0]], labels)

    topics = earlier.targets.topics if earlier else np.zeros((len(data), 0), np.float32)
    if settings.teach and not start and (is_clustered := (rows & data.is_real)[data.encoded]).any():
        topics = np.zeros((len(data), plan.n_topics), np.float32)
        vectors, seed = data.sentence_vectors[is_clustered], int(rng.integers(2**31))
        topics[data.encoded[is_clustered]] = weights = soft_topics(vectors, plan.n_topics, seed)
        move_topics(
            torch_network(model).module,
            model.lexicon,
            data.corpus.select(np.asarray(topics.any(1))),
            weights,
        )

    targets = Targets(labels, topics, data.labelled, data.is_real, settings.device)
    extras = Extras(_choose_extras(data, plan, rows, targets, earlier), rng)
    torch_network(model).to(settings.device)
    return Run(model, rows, targets, extras, teacher_prior, encoder)


def _find_prior(data: Dataset, plan: Plan, rows: Mask) -> Prior:
    settings, given = plan.settings, plan.settings.label_shares or {}
    counted = np.append(np.flatnonzero(rows & data.is_given), _sample_replayed(data, plan, rows))
    named = match_labels(settings.label_names or (), data.labels).values()
    stated = {label: given[name] for name, label in match_labels(given, data.labels).items()}
    return Prior.of(
        data.gold[counted],
        np.isin(data.hashes[counted], list(settings.random_texts)),
        np.array([stated.get(label, np.nan) for label in data.labels]),
        list(map(data.labels.index, named)),
        multi_label=data.multi_label,
    )


def _start_model(
    data: Dataset,
    plan: Plan,
    rows: Mask,
    start: Model | None,
    prior: Prior,
    rng: np.random.Generator,
) -> Model:
    """A model on the CPU, whose words are those of the `rows` and of the model to `start` from."""
    settings, real = plan.settings, rows & data.is_real
    corpus, rules, spec = data.corpus.select(real), data.rules(settings), settings.model
    if start:
        module, lexicon = grow_network(spec, start, corpus, rules, len(data.labels))
    else:
        lexicon = fit_lexicon(corpus, rules, data.word_vectors)
        sizes = {"n_labels": len(data.labels), "context_width": settings.context_width}
        module = new_network(spec, corpus, lexicon, rng, n_topics=plan.n_topics, **sizes)
    if data.multi_label and not (start and start.labels):
        module.init_bias_from_prior(prior.shares.tolist())

    spelled = match_labels(settings.parents, data.labels)
    model = Model(
        lexicon=lexicon,
        network=TorchNetwork(spec, module, lexicon, data.multi_label),
        labels=data.labels,
        multi_label=data.multi_label,
        prior=prior.shares.tolist(),
        features=count_features(data, rows, settings),
        parents={spelled[label]: parent for label, parent in settings.parents.items()},
        text_columns=list(settings.text_columns),
        trained_on=np.unique(data.hashes[real & data.labelled].astype(np.uint32)),
        unlabelled=np.unique(data.hashes[real & ~data.labelled].astype(np.uint32)),
    )
    if start:
        model.unlabelled = np.union1d(start.unlabelled, model.unlabelled)
        model.parents = start.parents | model.parents
        model.text_columns = model.text_columns or start.text_columns
        model.trained_on = np.union1d(start.trained_on, model.trained_on)
        model.topic_names = dict(start.topic_names)
    if settings.start:
        # The new texts of a saved model may be few, and would choose other words.
        model.shown_words = settings.start.shown_words
    else:
        ids, size = topic_tokens(corpus, lexicon.topic_words), len(lexicon.topic_words)
        model.incidence = incidence(ids, corpus.lengths, size, _COHERENCE_WINDOW).tocsc()
    return model


def _batches(data: Dataset, plan: Plan, run: Run) -> Iterator[Ints]:
    settings, rows = plan.settings, np.flatnonzero(run.rows & data.is_given)
    while len(rows):
        for batch in make_batches(
            data.corpus.lengths[rows],
            data.labelled[rows],
            run.extras.rng,
            size=settings.batch_size,
            max_tokens=settings.max_tokens,
            min_labelled=settings.min_labelled,
        ):
            yield np.append(rows[batch], run.extras.draw(len(batch)))


def _choose_extras(
    data: Dataset, plan: Plan, rows: Mask, targets: Targets, earlier: Run | None
) -> list[tuple[Ints, float]]:
    given = rows & data.is_given
    n_texts, n_labelled = max(1, given.sum()), (given & data.labelled).sum()
    synthetic, names, augmented, replayed, distracted = (
        np.flatnonzero(rows & (data.kinds == kind) & (targets.is_gold | targets.has_teacher_label))
        for kind in (Kind.SYNTHETIC, Kind.NAME, Kind.AUGMENTED, Kind.REPLAYED, Kind.DISTRACTED)
    )
    # A name comes about as often as `NAME_WEIGHT` labelled texts do.
    of_names, labelled_share = NAME_WEIGHT * len(names), max(_LEAST_LABELLED, n_labelled / n_texts)
    extras = [
        (names, of_names / max(1, of_names + n_labelled) * labelled_share),
        (augmented, min(_MOST_ADDED[Kind.AUGMENTED], len(augmented) / max(1, sum(plan.n_encoded)))),
        (replayed, _replay_rate(plan)),
        (distracted, plan.settings.distractor_rate),
        (synthetic, min(_MOST_ADDED[Kind.SYNTHETIC], len(synthetic) / n_texts)),
    ]
    if 2 * (given & targets.has_teacher_label).sum() < (given & ~data.labelled).sum():
        extras.append((np.flatnonzero(given & targets.has_teacher_label), _TAUGHT_RATE))
    if earlier:
        new = np.flatnonzero(given & data.labelled & ~earlier.rows)
        extras.append((new, _NEW_RATE * labelled_share * len(new) / max(1, n_labelled)))
    return [(rows, rate) for rows, rate in extras if len(rows)]


def _replay_rate(plan: Plan) -> float:
    """Give each replayed label as many texts as any other, or more if it was commoner."""
    start, n_others = plan.settings.start, max(1, len(plan.labels) - len(plan.replayed))
    weight = float(len(plan.replayed))
    if start and plan.replayed:
        shares = np.array(start.prior)
        weight = max(weight, shares[np.isin(start.labels, plan.replayed)].sum() / shares.mean())
    return min(_MOST_ADDED[Kind.REPLAYED], weight / n_others)


def _sample_replayed(data: Dataset, plan: Plan, rows: Mask) -> Ints:
    """As many replayed rows as stand for their labels beside the labelled ones."""
    replayed = np.flatnonzero(data.kinds == Kind.REPLAYED)[
        : round(_replay_rate(plan) * plan.n_labelled)
    ]
    return replayed[rows[replayed]]


def _add_names(data: Dataset, plan: Plan) -> Dataset:
    """With each label's name and description as a text that has the label."""
    settings, given = plan.settings, plan.settings.label_names or {}
    described = {label: given[name] for name, label in match_labels(given, data.labels).items()}
    # A listener's batch is fixed by the component before it, so no text can be added to it.
    wanted = (settings.use_label_names or described) and not settings.model.has_tok2vec
    names = label_texts(data.labels, described) if wanted else []
    has_rows = np.nansum(data.gold[plan.rows], 0) > 0
    known = {data.labels[label] for label in (*np.flatnonzero(has_rows), *dict(names))}
    known.update(settings.saved.labels if settings.saved else ())
    if unknown := [label for label in described if label not in known]:
        why = (
            "this config cannot learn from names"
            if settings.model.has_tok2vec
            else "their names are codes"
        )
        raise TMNError(
            f"Nothing says what the labels {unknown} mean: no row has them, and {why}. Label "
            "some rows with them, or give them a description in --label-names."
        )
    texts = [text for _, text in names]
    words = [data.corpus.reader.words(clean(text)) for text in texts]
    gold = np.eye(len(data.labels), dtype=np.float32)[[label for label, _ in names]]
    return data.add(Kind.NAME, words, texts=texts, gold=gold)


def _fit_terms(
    data: Dataset, plan: Plan, rows: Mask, labels: Floats, index: TermIndex
) -> TermModel | None:
    """Ridge regression on the texts and names that have gold `labels` or the teacher's.

    A saved model that knows more terms than the `index` is only corrected by these texts.
    """
    start = plan.settings.start
    old = start.terms if start and start.labels else None
    if start and start.labels and not old:
        return None
    usable = np.flatnonzero(rows & (data.kinds <= Kind.NAME) & ~np.isnan(labels).all(1))
    usable = np.append(usable, _sample_replayed(data, plan, rows))
    weights = np.zeros((len(index.keys), len(data.labels)), np.float32)
    if old and len(old.index.keys) > len(index.keys):
        index = old.index
        weights = np.pad(old.weights, [(0, 0), (0, len(data.labels) - old.weights.shape[1])])
    intercept = np.zeros(len(data.labels), np.float32)
    if len(usable):
        counts = count_terms(index, data.cleaned(usable))
        errors = labels[usable] - counts @ weights.astype(np.float32)
        row_weights = np.where(data.labelled[usable], 1, _TAUGHT_WEIGHT)
        shrinkage = 1.0 if old else fit_shrinkage(counts, errors, row_weights)
        weights = weights + shrinkage * fit_ridge(counts, errors, row_weights)
        # In these cases, the rows' shares are not those that the model should expect.
        if not (data.multi_label or plan.replayed or plan.settings.class_weights):
            intercept[:] = np.average(errors, 0, row_weights)
    scale = old.scale if old else _TERMS_SCALE
    bias = scale * (intercept - intercept.mean())
    return TermModel(index, weights.astype(np.float16), scale, bias)


def _fit_head(
    spec: SentenceSpec, encoder: SentenceEncoder, teacher: ProbeTeacher, plan: Plan
) -> SentenceHead:
    """With few labels the probe counts most. With many, the network and the vote do."""
    evidence = teacher.evidence
    voters = evidence.labelled & bool(spec.n_neighbours)
    votes: Floats = np.where(np.isnan(evidence.gold), evidence.prior.shares, evidence.gold)[voters]
    size = np.log(max(1.0, evidence.labelled.sum() / evidence.gold.shape[1]))
    ranges = _TUNED_HEAD_WEIGHTS if plan.settings.saves_tuned_encoder else _HEAD_WEIGHTS
    weights = np.array([np.interp(size, np.log(_TEXTS_A_LABEL), w) for w in ranges], np.float32)
    weights[2] *= bool(votes.any(0).all())  # A label that has only its name would lose every vote.
    is_cascade = spec.cascade and plan.n_labelled >= FEWEST_FOR_CASCADE
    return SentenceHead(
        encoder=encoder,
        probe=teacher.probe,
        vectors=evidence.vectors[voters].astype(np.float16),
        votes=votes.astype(np.float16),
        n_neighbours=spec.n_neighbours,
        weights=weights,
        multi_label=evidence.multi_label,
        adds_novelty=not is_cascade,
        is_cascade=is_cascade,
    )
