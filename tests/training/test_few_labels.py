"""The teacher, label names and the encoder config, through `train`."""

import json
import pickle
import shutil
import socket
from dataclasses import replace

import numpy as np
import pytest
import spacy
from spacy.cli.train import train as spacy_train

import spacy_tmn
from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.data.labels import read_label_names
from spacy_tmn.nn.sentence_encoder import SentenceEncoder
from spacy_tmn.pipeline.loop import make_corpus_reader
from spacy_tmn.training.teacher.self_training import ProbeTeacher
from tests.conftest import ROOT
from tests.helpers import accuracy, assert_same

pytestmark = pytest.mark.usefixtures("less_augmentation")
ENCODER = "components.textcat_tmn.model.sentence_encoder"


def texts_of(rows):
    return [row["text"] for row in rows]


@pytest.mark.slow
def test_minilm_beats_training_without_it_and_is_not_saved(sample_rows, tmp_path):
    corpus = spacy_tmn.convert(
        sample_rows[:40],
        tmp_path,
        unlabelled=texts_of(sample_rows[40:700]),
        dev_size=0,
        test_size=0,
    )
    scores = []
    for teacher in ("auto", "none"):
        model = spacy_tmn.train(corpus.folder, tmp_path / "out", teacher=teacher, steps=80)
        scores.append(accuracy(spacy.load(model), sample_rows[1000:]))
        assert sum(path.stat().st_size for path in model.rglob("*")) < 20e6
    assert scores[0] > scores[1] + 0.05


@pytest.mark.slow
def test_each_text_is_encoded_once_and_no_held_out_text_reaches_its_fold(
    tiny_encoder, encoded, sample_rows, tmp_path, monkeypatch
):
    rows, shown, teach = sample_rows[:60], [], ProbeTeacher.soft_labels

    def record(self, data, usable):
        sources = data.sources[usable].ravel()
        shown.append({data.texts[row] for row in sources[data.is_real[sources]]})
        return teach(self, data, usable)

    monkeypatch.setattr(ProbeTeacher, "soft_labels", record)
    copies = [text.upper() for text in texts_of(rows)]
    spacy_tmn.train(rows, tmp_path, unlabelled=copies, embeddings=tiny_encoder, folds=2, steps=2)
    assert len(encoded) == len(set(encoded))
    first, second, final = ({text.lower() for text in texts} for texts in shown)
    assert not first & second
    assert first | second == final == {text.lower() for text in texts_of(rows)}


@pytest.mark.slow
def test_plain_spacy_train_has_a_teacher_with_a_bound(
    tiny_encoder, encoded, sample_rows, tmp_path, monkeypatch
):
    monkeypatch.setattr("spacy_tmn.training.plan.MAX_ENCODED", 200)
    others = texts_of(sample_rows[50:900])
    corpus = spacy_tmn.convert(sample_rows[:50], tmp_path, unlabelled=others)
    settings = {"paths.train": str(corpus.train), "paths.dev": str(corpus.dev)}
    settings |= {"training.max_steps": 2, "training.eval_frequency": 2}
    settings["initialize.components.textcat_tmn.embeddings"] = str(tiny_encoder)
    spacy_train(ROOT / "configs" / "default.cfg", tmp_path / "out", overrides=settings)
    assert len(set(others) & set(encoded)) == 200 - corpus.n_labelled
    read = make_corpus_reader(path=corpus.train, max_unlabelled=10)
    assert len(list(read(spacy.blank("en")))) == corpus.n_labelled + 10


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::spacy_tmn.TMNWarning")
@pytest.mark.parametrize("name", ["delivery", "L17"])
def test_names_alone_keep_their_meaning_without_a_teacher(name, sample_rows, tmp_path):
    names = {"billing": "charged invoice payment", name: "parcel courier tracking delivery"}
    texts = texts_of(sample_rows[:600])
    model = spacy_tmn.train(texts, tmp_path, label_names=names, embeddings="none")
    labels = {"billing": "billing", "delivery": name}
    unseen = [r | {"label": labels[r["label"]]} for r in sample_rows[600:] if r["label"] in labels]
    assert accuracy(spacy.load(model), unseen) > 0.7


@pytest.mark.slow
def test_names_alone_give_a_model_of_unknown_accuracy(sample_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    names = {"billing": "charged invoice payment", "L17": "parcel courier tracking delivery"}
    with pytest.warns(TMNWarning, match="accuracy is unknown"):
        model = spacy_tmn.train(
            texts_of(sample_rows[:600]), tmp_path, label_names=names, embeddings="none", steps=40
        )
    nlp = spacy.load(model)
    assert nlp("the payment on my invoice").cats["billing"] > 0.5
    assert nlp("the courier lost my parcel").cats["L17"] > 0.5
    assert "unknown" in nlp.meta["notes"]
    assert not (tmp_path / "metrics.json").exists()
    with pytest.raises(TMNError, match="names are codes"):
        spacy_tmn.train(texts_of(sample_rows), tmp_path, label_names=["3", "4"], embeddings="none")


@pytest.mark.slow
def test_a_name_without_rows_beside_labels_with_some(tiny_encoder, sample_rows, tmp_path):
    rows = [row for row in sample_rows[:100] if row["label"] != "delivery"]
    names = {"delivery": "parcel courier tracking", "BILLING": ""}
    model = spacy_tmn.train(
        rows, tmp_path, dev=rows, label_names=names, embeddings=tiny_encoder, steps=60
    )
    doc = spacy.load(model)("courier parcel")
    assert doc._.predicted_labels == ["delivery"]
    assert len(doc.cats) == 8


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffR&D, legal\r\n\r\nlate parcel\r\n"),
        ("a.csv", 'Label;Description\n"R&D, legal";\nlate parcel;\n'),
        ("a.csv", '"R&D, legal"\nlate parcel\n'),
        ("a.jsonl", '{"label": "R&D, legal"}\n{"label": "late parcel"}\n'),
    ],
)
def test_files_of_names(name, content, tmp_path):
    (tmp_path / name).write_text(content, "utf-8")
    assert read_label_names(tmp_path / name) == {"R&D, legal": "", "late parcel": ""}


@pytest.mark.slow
@pytest.mark.parametrize("multi_label", [False, True])
def test_the_encoder_config(multi_label, tiny_encoder, sample_rows, multi_label_rows, tmp_path):
    encoder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    rows = (multi_label_rows if multi_label else sample_rows)[:400]
    overrides = {f"{ENCODER}.name": str(encoder), f"{ENCODER}.n_neighbours": 15}
    options = {"embeddings": "none", "steps": 60, "overrides": overrides}
    model = spacy_tmn.train(
        rows[:350], tmp_path / "out", dev=rows[350:], config="encoder", **options
    )
    shutil.rmtree(encoder)
    nlp, texts = spacy.load(model), ["I was charged twice for my invoice", "", "<p>late parcel</p>"]
    doc = nlp(texts[0])
    assert doc._.topic_words and 0 <= doc._.novelty <= 1
    assert_same(pickle.loads(pickle.dumps(nlp)).pipe(texts), map(nlp, texts), atol=1e-4)
    found = spacy_tmn.load(nlp).predict(texts)
    assert found.probabilities[0].tolist() == pytest.approx(list(doc.cats.values()), abs=1e-4)

    why = spacy_tmn.explain(nlp, texts[0])
    total = why.bias + sum(why.token_shares) + sum(why.topic_shares) + why.vote
    assert (why.method, total) == ("occlusion", pytest.approx(why.logit, abs=1e-3))
    assert why.vote and "vote" in why._repr_html_()
    assert json.loads((tmp_path / "out" / "metrics.json").read_text())["micro_f1"] > 0.4
    with pytest.raises(TMNError, match="distill"):
        spacy_tmn.export(nlp, tmp_path, name="slow")


@pytest.mark.slow
def test_with_many_labels_the_encoder_config_trains_the_defaults_network(
    tiny_encoder, sample_rows, tmp_path
):
    options = {"dev": sample_rows[1100:], "embeddings": tiny_encoder, "steps": 20}
    encoder = {"config": "encoder", "overrides": {f"{ENCODER}.name": str(tiny_encoder)}}
    plain, beside = (
        spacy.load(spacy_tmn.train(sample_rows[:1100], tmp_path / name, **options, **more))
        for name, more in [("plain", {}), ("beside", encoder)]
    )
    text = "I was charged twice for my invoice"
    assert beside(text)._.topics == pytest.approx(plain(text)._.topics, abs=1e-3)
    assert beside("Hello, a question").cats != pytest.approx(
        plain("Hello, a question").cats, abs=1e-3
    )


@pytest.mark.slow
def test_a_large_dev_weighs_the_encoder_and_scores_the_saved_model(
    tiny_encoder, sample_rows, tmp_path, monkeypatch
):
    rows, dev = sample_rows[:1000], sample_rows[1000:]
    options = {"dev": dev, "embeddings": "none", "steps": 40, "config": "encoder"}
    options["overrides"] = {f"{ENCODER}.name": str(tiny_encoder)}

    def log_loss(name):
        found = spacy_tmn.load(spacy_tmn.train(rows, tmp_path / name, **options)).predict(dev)
        true = [found.labels.index(row["label"]) for row in dev]
        return -np.log(found.probabilities[range(len(dev)), true]).mean()

    fitted = log_loss("fitted")
    monkeypatch.setattr(
        "spacy_tmn.training.calibration.fit_blend", lambda parts, *_, **__: np.ones(parts.shape[1])
    )
    fixed = log_loss("fixed")
    assert fitted < fixed - 0.01
    stated = json.loads((tmp_path / "fitted" / "metrics.json").read_text())
    found = spacy_tmn.evaluate(tmp_path / "fitted" / "model-best", dev)
    assert found["accuracy"] == pytest.approx(stated["accuracy"], abs=0.01)


@pytest.mark.slow
def test_the_encoder_runs_only_where_the_network_is_unsure(
    tiny_encoder, sample_rows, tmp_path, monkeypatch
):
    dev = [row | {"text": f"{row['text']}{end}"} for row in sample_rows[700:] for end in ("", " !")]
    options = {"dev": dev, "embeddings": "none", "steps": 100, "config": "encoder"}
    options["overrides"] = {f"{ENCODER}.name": str(tiny_encoder)}
    model = spacy_tmn.train(sample_rows[:700], tmp_path, **options)
    nlp, always = spacy.load(model), spacy.load(model, config={f"{ENCODER}.cascade": False})
    assert spacy_tmn.evaluate(nlp, dev)["encoder_share"] < 0.5
    # A random encoder adds so little that it may be asked about no text at all.
    tmn = nlp.get_pipe("textcat_tmn")
    tmn.calibration = replace(tmn.calibration, sure_margin=tmn.calibration.temperature)
    encoded, encode = [], SentenceEncoder.__call__
    monkeypatch.setattr(
        SentenceEncoder, "__call__", lambda it, texts: encoded.extend(texts) or encode(it, texts)
    )

    found = spacy_tmn.evaluate(nlp, dev)
    assert 0 < found["encoder_share"] < 0.5
    assert found["encoder_share"] == pytest.approx(len(encoded) / len(dev), abs=0.02)
    assert found["ece"] < 0.1
    sure = next(row["text"] for row in dev if row["text"] not in encoded)
    for text, method in [(sure, "exact"), (encoded[0], "occlusion")]:
        why = spacy_tmn.explain(nlp, text)
        total = why.bias + sum(why.token_shares) + sum(why.topic_shares)
        assert (why.method, total) == (method, pytest.approx(why.logit, abs=2e-3))
        assert nlp(text)._.novelty == always(text)._.novelty

    of_all = spacy_tmn.evaluate(always, dev)
    assert of_all["encoder_share"] == 1
    assert spacy_tmn.evaluate(model, dev)["accuracy"] >= of_all["accuracy"] - 0.01
    before = nlp.get_pipe("textcat_tmn").calibration
    after = spacy_tmn.calibrate(nlp, dev).get_pipe("textcat_tmn").calibration
    assert after.blend == pytest.approx(before.blend, abs=0.02)


@pytest.mark.slow
def test_a_label_added_to_a_few_of_each_is_learned(sample_rows, tmp_path):
    labels = ["billing", "account", "returns", "delivery"]
    rows = [[row for row in sample_rows if row["label"] == label] for label in labels]
    options = {"unlabelled": [r["text"] for part in rows for r in part[8:100]], "steps": 60}
    old_rows = [row for part in rows[:3] for row in part[:8]]
    old = spacy_tmn.train(old_rows, tmp_path / "old", embeddings="none", **options)
    scores = [
        accuracy(
            spacy.load(
                spacy_tmn.train(old_rows + rows[3][:8], tmp_path / "new", **options, **start)
            ),
            rows[3][100:],
        )
        for start in ({"embeddings": "none"}, {"init_from": old})
    ]
    assert scores[1] > scores[0] - 0.1
