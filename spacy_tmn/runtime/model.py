"""The trained model. It reads, predicts, explains, saves and loads without PyTorch or spaCy."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import safetensors.numpy

from ..errors import TMNError
from .attribution import Attribution, Shares
from .boilerplate import Judge
from .decisions import (
    UNSEEN_PENALTY,
    Array,
    Calibration,
    Mask,
    Outputs,
    Prediction,
    lead,
    probabilities,
)
from .features import FEATURES_KEY, FeatureColumn, Features, read_features
from .files import DESCRIPTION_FILE, REMEDY, Files, read_file, seal
from .kernel import Index, make_index
from .labels import group_labels
from .lexicon import Lexicon
from .objects import as_rows, as_texts
from .reader import Doc, DocMaker, Reader, Tokenizer, find_read, tokenize
from .sentence_head import SentenceHead
from .terms import MAX_CHARS, TERMS_FILE, TermModel
from .text import (
    Fingerprints,
    clean,
    fingerprints,
    without_surrogates,
)
from .topic_words import N_WORDS, choose_words, default_names
from .vectors import Floats, Ints

_FINGERPRINTS_FILE = "trained_on.safetensors"
_DESCRIBED = ("multi_label", "labels", "prior", "steps", "shown_words", "text_columns", "parents")
"""The fields that component.json holds just as they are."""
_LEAST_EVIDENCE = 0.01
_SALIENT_WORDS = 20_000
_BATCH_TEXTS = 1000
_BATCH_CHARS = 500_000


class Network(Protocol):
    """What scores a text's words: a `WordTable`, or the PyTorch network that it was made from."""

    @property
    def reads_strings(self) -> bool:
        """Whether it can do without Docs. One that listens to a transformer cannot."""

    def run(self, contents: Sequence[str], docs: Sequence[Doc] | None) -> Outputs:
        """Score the texts' contents. It may be given the Docs that they are from."""

    def attribute(self, content: str, doc: Doc, mixture: Floats, direction: Floats) -> Shares:
        """Share out `direction` · logits, for a text with this θ and with a known word."""

    def rank_words(self, n_words: int) -> Ints:
        """Rank each topic's words. It gives the ids of at least `n_words`, if it has them."""

    def topic_shares(self) -> Floats:
        """Return each topic's share of the training texts."""

    def to_files(self) -> dict[str, bytes]: ...


@dataclass(eq=False, kw_only=True)
class Model:
    """A trained classifier and topic model. Every way of predicting goes through it.

    Attributes:
        labels: In the order of the network's outputs. A model of topics alone has none.
        multi_label: Whether a text can have any number of labels, and not exactly one.
        prior: Each label's share of the training texts.
        terms, head: The linear model on words and word pairs, and the part of `--config encoder`
            that reads whole sentences. Their scores are added to the network's.
        features: The columns of categories that are evidence for the labels.
        parents: Each label's parent, if the labels have two levels.
        text_columns: The columns of the table that the training texts came from.
        trained_on, unlabelled: Fingerprints of the labelled training texts, and of the others.
        steps: How many optimizer steps the network has taken.
        topic_names: The names that a user gave, by topic id.
        shown_words: For each topic, the ids of the topic words to show first.

    These are not saved:
        threshold: The probability from which a label applies in a multi-label model.
        max_length: A longer text is read by its beginning.
        make_docs: Turns strings into Docs, for a model that needs more of them than their text.
        incidence: During training, which topic words each passage of the texts has. The
            `shown_words` are chosen by it.
        salience: Holds the words' scores for the present steps and labels. Copies share it.
    """

    lexicon: Lexicon
    network: Network
    labels: list[str]
    multi_label: bool
    prior: list[float]
    terms: TermModel | None = None
    head: SentenceHead | None = None
    calibration: Calibration = field(default_factory=Calibration)
    features: list[FeatureColumn] = field(default_factory=list)
    parents: dict[str, str] = field(default_factory=dict)
    text_columns: list[str] = field(default_factory=list)
    trained_on: Fingerprints = field(default_factory=lambda: fingerprints([]))
    unlabelled: Fingerprints = field(default_factory=lambda: fingerprints([]))
    steps: int = 0
    topic_names: dict[int, str] = field(default_factory=dict)
    shown_words: list[list[int]] = field(default_factory=list)

    threshold: float = 0.5
    max_length: int = 1_000_000
    make_docs: DocMaker | None = None
    incidence: Any = None
    salience: dict[tuple[int, int], Index] = field(default_factory=dict)

    @property
    def reader(self) -> Reader:
        return self.lexicon.reader

    @property
    def n_topics(self) -> int:
        return len(self.network.topic_shares())

    @property
    def feature_columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.features)

    def require_labels(self, purpose: str) -> None:
        """Refuse what a model of topics alone cannot give. `purpose` starts the message."""
        if not self.labels:
            raise TMNError(
                f"{purpose} needs a model with labels, and this one has only topics. Label some "
                "rows (`spacy-tmn suggest` picks them), and train again with --init-from."
            )

    def has_seen(self, texts: Iterable[str]) -> Mask:
        """Tell whether each text was among the labelled training texts."""
        return np.isin(fingerprints(texts), self.trained_on)

    def predict(self, texts: Sequence[str], features: Sequence[Features] = ()) -> Prediction:
        return self.decide(self.run(texts, features))

    def run(self, texts: Sequence[str], features: Sequence[Features] = ()) -> Outputs:
        """Score strings, in bounded memory. The outputs are not yet calibrated."""
        batches = []
        for batch in _batches(texts, self.max_length):
            with self.make_docs(batch) if self.make_docs else nullcontext() as docs:
                batches.append(
                    self._run_batch(batch, None) if docs is None else self.run_docs(docs)
                )
        outputs = batches[0] if len(batches) == 1 else Outputs.join(batches)
        if not self.features or (self.make_docs and not any(features)):  # The Docs had a say.
            return outputs
        return self._add_evidence(outputs, features or [{}] * len(texts))

    def run_docs(self, docs: Sequence[Doc]) -> Outputs:
        """Score one batch of Docs, as they reach the component."""
        outputs = self._run_batch([doc.text for doc in docs], docs)
        if not self.features:
            return outputs
        if not all(isinstance(doc.user_data.get(FEATURES_KEY), Mapping | None) for doc in docs):
            raise TMNError("doc._.features must be a dict, such as {'channel': 'phone'}.")
        return self._add_evidence(outputs, list(map(read_features, docs)))

    def _add_evidence(self, outputs: Outputs, rows: Sequence[Features]) -> Outputs:
        weighed = [c.weigh(rows, len(self.labels), self.multi_label) for c in self.features]
        return replace(outputs, evidence=np.stack(weighed, 1))

    def _run_batch(self, texts: Sequence[str], docs: Sequence[Doc] | None) -> Outputs:
        cleaned = list(map(clean, texts))
        contents = self.read(cleaned)
        outputs = self.network.run(contents, docs)
        if self.reader.own_tokens:
            for row in (outputs.has_words > outputs.has_topic_words).nonzero()[0].tolist():
                outputs.has_words[row] = not self.lexicon.is_gibberish(contents[row])
        if self.terms:
            outputs = outputs.with_part(self.terms(self._for_terms(cleaned, contents)))
        if self.head:
            outputs = self.head.add_to(outputs, contents, self.calibration)
        if self.calibration.blend is None:
            return outputs
        logits = self.calibration.blend_parts(outputs.parts, self.multi_label)
        return replace(outputs, logits=logits)

    def without_cascade(self) -> "Model":
        """Make a copy that runs any sentence encoder on every text, as calibration needs."""
        return replace(self, calibration=replace(self.calibration, sure_margin=None))

    def read(self, cleaned: Sequence[str]) -> list[str]:
        """Find the contents of cleaned texts: the passages that say most about the labels."""
        return self.reader.blank(cleaned, self.judge)

    @property
    def judge(self) -> Judge | None:
        if not (self.labels and self.network.reads_strings):
            return None
        return Judge(self._find_salience, self._find_evidence, self.multi_label)

    def warm_up(self) -> None:
        """Do now what would slow down the first texts."""
        self.run(["Two lines,\nwith an unseeen word."])

    def _for_terms(self, cleaned: Sequence[str], contents: Sequence[str]) -> Sequence[str]:
        """Choose what the terms read. In long texts, a form or a log can be the best sign."""
        if self.reader.boilerplate and self.reader.boilerplate.has_short_texts:
            return contents
        pairs = zip(cleaned, contents, strict=True)
        return [text[:MAX_CHARS] + content[MAX_CHARS:] for text, content in pairs]

    def _find_salience(self) -> Index:
        """Score each training word by how far it alone moves the logits."""
        if (state := (self.steps, len(self.labels))) not in self.salience:
            words = [*self.lexicon.characters, *self.lexicon.ranked_words][:_SALIENT_WORDS]
            logits = self.network.run(["", *words], None).logits
            moves = logits[1:] - logits[0]
            leads = np.abs(moves).max(1) if self.multi_label else moves.max(1) - moves.mean(1)
            scores = zip(
                map(str.lower, words), (1 + 10 * leads**2).astype(int).tolist(), strict=True
            )
            for earlier in set(self.salience) - {state}:
                del self.salience[earlier]
            self.salience[state] = make_index(dict(scores))
        return self.salience[state]

    def _find_evidence(self, passages: list[str]) -> Array:
        """Score passages by how far their best label leads, and by their share of seen words."""
        outputs = self.network.run(passages, None)
        penalty = lead(outputs.logits, multi_label=self.multi_label) - outputs.familiarity
        logits = outputs.logits
        if self.terms:
            of_terms = self.terms(passages) - self.terms.bias
            logits = logits + (self.calibration.blend or (1, 1))[1] * of_terms
        leads = lead(logits, multi_label=self.multi_label)
        leads = probabilities(leads, multi_label=True) if self.multi_label else leads
        return (leads * outputs.has_words * (1 - penalty / UNSEEN_PENALTY)).clip(
            min=_LEAST_EVIDENCE
        )

    def decide(self, outputs: Outputs) -> Prediction:
        """Calibrate the outputs, and give labels.

        A text gets none if the model is unsure, finds it too novel or knows none of its words.
        """
        probs = self.probabilities(outputs)
        given = self.calibration.decide(probs, self.multi_label, self.threshold)
        is_known = outputs.has_words
        novelty = self.calibration.novelty(outputs.familiarity)
        if novelty is not None:
            novelty[~is_known] = 1.0
        if novelty is not None and self.calibration.precision:
            is_known = is_known & ~self.calibration.is_too_novel(novelty)
        given &= is_known[:, None]
        given = self.calibration.add_recalled(given, probs, outputs.has_words, self.multi_label)
        return Prediction(
            list(self.labels),
            probs,
            given,
            outputs.topics,
            novelty,
            outputs.familiarity,
            outputs.has_topic_words,
            parents=self._choose_parents(probs, given, is_known) if self.parents else None,
        )

    def probabilities(self, outputs: Outputs) -> Array:
        """Calibrate the logits. A text with no known word gets the prior."""
        logits = self.calibration.scale(outputs.logits, outputs.evidence)
        probs = probabilities(logits, multi_label=self.multi_label)
        if np.count_nonzero(outputs.has_words) < len(probs):
            probs[~outputs.has_words] = self.prior
        return probs

    def best_labels(self, probs: Array) -> Mask:
        """Choose the labels that the model prefers, however unsure it is."""
        return self.calibration.prefer(probs, self.multi_label, self.threshold)

    def _choose_parents(self, probs: Array, given: Mask, is_known: Mask) -> Array:
        """Choose each label's parent or, for a text without a label, a probable enough one."""
        names, members = group_labels(self.labels, self.parents)
        totals = probs @ members
        is_sure = is_known & (totals.max(1) >= (self.calibration.parent_confidence or np.inf))
        backed_off = np.where(is_sure, totals.argmax(1), -1)
        of_label = members.argmax(1)[given.argmax(1)]
        chosen = np.where(given.any(1), of_label, backed_off)
        return np.array([*names, None], dtype=object)[chosen]

    def explain(
        self, text: str, label: str | None = None, features: Features | None = None
    ) -> Attribution:
        """Share out the score of a label, by default the best, among a text's words and topics."""
        if len(text) > self.max_length:
            raise TMNError(f"The text has over {self.max_length:,} characters. Give a part of it.")
        if without_surrogates(text) is not text:
            raise TMNError("The text is not valid Unicode. Convert it to UTF-8.")
        with self.make_docs([text]) if self.make_docs else nullcontext() as docs:
            assert self.reader.tokenizer is not None
            doc = docs[0] if docs else tokenize(self.reader.tokenizer, text)
            if features:
                doc.user_data[FEATURES_KEY] = features
            return self.explain_doc(doc, label)

    def explain_doc(self, doc: Doc, label: str | None = None) -> Attribution:
        self.require_labels("An explanation")
        if label is not None and label not in self.labels:
            raise TMNError(f"There is no label {label!r}. The labels are {self.labels}.")
        outputs, (content,) = self.run_docs([doc]), self.read([clean(doc.text)])
        found = self.decide(outputs)
        probs, mixture = found.probabilities[0], found.topics[0]
        best = int((probs + found.decisions[0]).argmax())
        column = best if label is None else self.labels.index(label)
        direction = np.eye(1, len(self.labels), column, dtype=np.float32)[0]
        if not self.multi_label:  # Only the differences between labels count.
            direction -= 1 / len(self.labels)
        of_features = self._attribute_features(outputs, direction)
        if outputs.has_words[0]:
            direction /= self.calibration.temperature
            logit = float(outputs.logits[0] @ direction) + sum(of_features.values())
            factors = self.calibration.weigh_parts(outputs.parts, self.multi_label)[0]
            shares = self._attribute(doc, content, mixture, direction, factors)
        else:
            logit = float(np.log(probs / (1 - probs) if self.multi_label else probs) @ direction)
            no_hops = np.zeros((0, len(doc), len(mixture)))
            shares = Shares(np.zeros(len(doc)), np.zeros_like(mixture), no_hops, logit, "prior")
        return Attribution(
            text=doc.text,
            tokens=[token.text for token in doc],
            spaces=[bool(token.whitespace_) for token in doc],
            is_read=find_read(doc, content),
            label=self.labels[column],
            probability=float(probs[column]),
            logit=logit,
            bias=shares.bias,
            token_shares=shares.tokens.tolist(),
            topic_shares=shares.topics.tolist(),
            topic_names=[topic["name"] for topic in self.get_topics()],
            theta=mixture.tolist(),
            hops=shares.hops.tolist(),
            method=shares.method,
            vote=shares.vote,
            feature_shares=of_features,
            novelty=None if found.novelty is None else float(found.novelty[0]),
            abstention=self._reason_to_abstain(found) if outputs.has_words[0] else "no known word",
        )

    def _attribute(
        self, doc: Doc, content: str, mixture: Floats, direction: Floats, factors: Floats
    ) -> Shares:
        own = direction * (self.head.weights[0] if self.head else 1)
        shares = self.network.attribute(content, doc, mixture, factors[0] * own)
        if self.terms:
            (text,) = self._for_terms([clean(doc.text)], [content])
            of_terms = self.terms.attribute(text, doc, factors[1] * own)
            bias = float(factors[1] * own @ self.terms.bias)
            shares = replace(shares, tokens=shares.tokens + of_terms, bias=shares.bias + bias)
        if self.head and factors[-2:].any():
            head = replace(self.head, weights=self.head.weights * factors[[0, -2, -1]])
            shares = head.add_shares(shares, doc, content, direction)
        return shares

    def _attribute_features(self, outputs: Outputs, direction: Floats) -> dict[str, float]:
        if not (self.features and outputs.has_words[0]):
            return {}
        shares = self.calibration.weigh_evidence(outputs.evidence)[0] @ direction
        return {column.name: float(shares[n]) for n, column in enumerate(self.features)}

    def _reason_to_abstain(self, found: Prediction) -> str | None:
        if found.decisions.any():
            return None
        calibration, reasons = self.calibration, []
        if not calibration.decide(found.probabilities, self.multi_label, self.threshold).any():
            reasons.append("unsure")
        if found.novelty is not None and calibration.is_too_novel(found.novelty)[0]:
            reasons.append("novel")
        return " and ".join(reasons) or None

    def get_topics(self, n_words: int = N_WORDS) -> list[dict[str, Any]]:
        """List each topic's id, name and words, with those first that were chosen to be shown."""
        if n_words < 1:
            raise TMNError(f"n_words must be 1 or more, not {n_words}.")
        self._choose_words()
        ranked, topics = self.network.rank_words(n_words).tolist(), []
        for shown, ids in zip(self.shown_words or ranked, ranked, strict=True):
            # More training may have moved a topic away from a word that was chosen for it.
            first = [word for word in shown if word in ids]
            topics.append([self.lexicon.topic_words[word] for word in dict.fromkeys(first + ids)])
        names = dict(enumerate(default_names(topics, self.lexicon))) | self.topic_names
        return [
            {"topic": topic, "name": names[topic], "words": words[:n_words]}
            for topic, words in enumerate(topics)
        ]

    def get_ranked_words(self, n_words: int = N_WORDS) -> list[list[str]]:
        """List each topic's words by relevance alone, which is what coherence is measured on.

        `get_topics` prefers words that occur together, and so would flatter that score.
        """
        ranked = self.network.rank_words(n_words)[:, :n_words].tolist()
        return [[self.lexicon.topic_words[word] for word in topic] for topic in ranked]

    def count_step(self) -> None:
        """Note that the weights have changed."""
        self.steps += 1
        if self.incidence is not None:
            self.shown_words = []

    def _choose_words(self) -> None:
        if self.incidence is not None and not self.shown_words:
            self.shown_words = choose_words(self.network.rank_words(N_WORDS), self.incidence)

    def to_files(self, others: Files) -> dict[str, bytes]:
        """Save as JSON and safetensors, so that loading runs no code. `others` are sealed too."""
        self._choose_words()
        description = {name: getattr(self, name) for name in _DESCRIBED}
        description["topic_names"] = self.topic_names
        description["features"] = list(map(asdict, self.features))
        description["calibration"] = asdict(self.calibration)
        files = self.lexicon.to_files() | self.network.to_files()
        hashes = {"trained_on": self.trained_on, "unlabelled": self.unlabelled}
        files[_FINGERPRINTS_FILE] = safetensors.numpy.save(hashes)
        # An empty file replaces that of any model that was saved in the same folder.
        files |= self.terms.to_files() if self.terms else {TERMS_FILE: b""}
        files |= self.head.to_files() if self.head else {}
        return seal(description | {"is_initialized": True}, {**files, **others})

    @classmethod
    def from_files(
        cls,
        description: dict[str, Any],
        files: Files,
        load_network: Callable[[Lexicon], Network],
        tokenizer: Tokenizer | None = None,
    ) -> "Model":
        """Load a model from what `unseal` returns. The caller adds any `head`."""
        lexicon = Lexicon.from_files(files, tokenizer)
        network, terms = load_network(lexicon), TermModel.from_files(files)
        hashes = read_file(files, _FINGERPRINTS_FILE, safetensors.numpy.load)
        try:
            names = description["topic_names"]
            return cls(
                **{name: description[name] for name in _DESCRIBED},
                topic_names={int(topic): name for topic, name in names.items()},
                calibration=Calibration.from_json(description["calibration"]),
                features=[FeatureColumn(**saved) for saved in description.get("features", ())],
                lexicon=lexicon,
                network=network,
                terms=terms,
                **hashes,
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise TMNError(
                f"The saved file {DESCRIPTION_FILE} is damaged ({error!r}). {REMEDY}"
            ) from error


class Predictor:
    """Classifies strings as a pipeline does, in bounded memory. It can be shared and pickled."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @property
    def labels(self) -> list[str]:
        return list(self._model.labels)

    def predict(self, texts: Any) -> Prediction:
        """Classify strings: a list, a column, or a table.

        Of a table, it reads the text columns that the model was trained on, or else "text".
        A missing value, such as None or NaN, is read as an empty text. Any feature columns are
        read too, and one that is missing is no evidence.
        """
        model = self._model
        rows = list(as_rows(texts)) if model.features and not isinstance(texts, str) else []
        found = model.predict(as_texts(rows or texts, model.text_columns), rows)
        found.remember_index(texts)
        return found


def _batches(texts: Sequence[str], max_length: int) -> Iterator[Sequence[str]]:
    """Cut texts into batches of bounded size and valid Unicode. No texts make one empty batch."""
    for start in range(0, max(1, len(texts)), _BATCH_TEXTS):
        batch = texts[start : start + _BATCH_TEXTS]
        if sum(map(len, batch)) <= min(_BATCH_CHARS, max_length):
            joined = "".join(batch)
            if without_surrogates(joined) is joined:
                yield batch
                continue
        part: list[str] = []
        n_chars = 0
        for text in batch:
            if part and n_chars + len(text) > _BATCH_CHARS:
                yield part
                part, n_chars = [], 0
            part.append(without_surrogates(text[:max_length]))
            n_chars += len(part[-1])
        yield part
