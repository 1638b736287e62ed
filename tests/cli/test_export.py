"""Exported wheels, installed by pip and run where torch and spacy_tmn cannot be imported."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import spacy
from packaging.metadata import Metadata
from spacy.training import Example
from wheel.wheelfile import WheelFile

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.runtime.kernel import IS_COMPILED
from tests.conftest import ROOT, run_module
from tests.display.commands import run_command
from tests.helpers import MODELS, fit

TEXTS = ["I was charged twice", "<p>late parcel 😡</p>", "", "zzxq"]
ALONE = """
import sys, catalogue
sys.modules.update(dict.fromkeys(["torch", "spacy_tmn", "scipy", "sklearn"]))
catalogue.AVAILABLE_ENTRY_POINTS = {}  # Other plugins, such as spacy-transformers, need torch.
"""
USE = """
import json, pickle, sys, spacy, en_one, en_many
texts, found = json.loads(sys.argv[1]), []
for module in (en_one, en_many):
    nlp, predictor = pickle.loads(pickle.dumps((spacy.load(module.__name__), module.predictor())))
    docs = list(nlp.pipe(texts))
    found.append({
        "scores": [[*doc.cats.values(), *doc._.topics, doc._.novelty] for doc in docs],
        "others": [[d._.predicted_labels, [t["name"] for t in d._.topic_words]] for d in docs],
        "probabilities": predictor.predict(texts).probabilities.tolist(),
        "shares": nlp.pipeline[0][1].explain(docs[0]).token_shares,
    })
print(json.dumps(found))
"""
AS_SPACY_PACKAGE = """
import json, sys, spacy, en_many
settings = {"threshold": 0.0, "extension_prefix": "my_", "model": {"table_size": 99}}
nlp = spacy.load("en_many", config={"components": {"textcat_tmn_multilabel": settings}})
model = nlp.pipeline[0][1].classifier
found = {
    "info": spacy.info("en_many")["version"],
    "installed": "en_many" in spacy.util.get_installed_models(),
    "settings": [model.threshold, model.network.size],
    "n_topics": len(nlp("late parcel")._.my_topic_words),
    "excluded": spacy.load("en_many", exclude="textcat_tmn_multilabel").pipe_names,
    "errors": [],
}
for path in [*en_many._PACKAGE.glob("pipeline/*"), *en_many._PACKAGE.glob("components/*/*")]:
    data = path.read_bytes()
    path.write_bytes(data[:-9])
    try:
        en_many.predictor()
    except ValueError as error:
        found["errors"].append([path.name, str(error)])
    finally:
        path.write_bytes(data)
print(json.dumps(found))
"""
SOURCE = """
import json, spacy
nlp = spacy.blank("en")
nlp.add_pipe("kind", source=spacy.load("en_two"))
nlp.add_pipe("textcat_tmn", source=spacy.load("en_one"))
nlp.to_disk("sourced")
print(json.dumps(spacy.load("en_two").pipe_names))
"""
RELOAD = """
import json, sys, spacy
doc = spacy.load("sourced")(json.loads(sys.argv[1])[0])
print(json.dumps([doc.cats, doc._.predicted_labels, doc._.kind_predicted_labels]))
"""
CALL = """
import json, socket, threading, time, urllib.request
from concurrent.futures import ThreadPoolExecutor
import uvicorn
listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
threading.Thread(target=server.run, args=([listener],), daemon=True).start()
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
def call(text):
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/classify"
    body = json.dumps({"texts": [text]})
    request = urllib.request.Request(url, body.encode(), {"Content-Type": "application/json"})
    return json.load(opener.open(request, timeout=60))[0]["labels"]
print(json.dumps(list(ThreadPoolExecutor(4).map(call, json.loads(sys.argv[1])))))
"""


@pytest.fixture(scope="module")
def run(model_dir, multi_label_model_dir, pair_dir, tmp_path_factory):
    """Run a script beside the installed wheels."""
    folder = tmp_path_factory.mktemp("export")
    run_command("export", model_dir, folder, "--name", "one")
    spacy_tmn.export(multi_label_model_dir, folder, name="many", version="2.0", native=IS_COMPILED)
    tagged = spacy.load(pair_dir)
    tagged.add_pipe("tagger", first=True).add_label("N")
    tagged.get_pipe("tagger").initialize(lambda: [Example.from_dict(tagged.make_doc("a"), {})])
    spacy_tmn.export(tagged, folder, name="two")
    wheels = list(folder.glob("*.whl"))
    run_module("pip", "install", "--no-deps", "--no-index", "-t", folder / "site", *wheels)

    def run(script, texts):
        path = os.pathsep.join([str(folder / "site"), str(ROOT)])
        env = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-c", script, json.dumps(texts)]
        return json.loads(subprocess.check_output(command, env=env, cwd=folder, timeout=200))

    return run


@pytest.mark.slow
@pytest.mark.parametrize("start", [ALONE, "import spacy_tmn\n"], ids=["alone", "beside spacy_tmn"])
def test_two_wheels_answer_as_their_pipelines_do(start, run, nlp, multi_label_nlp):
    for found, model in zip(run(start + USE, TEXTS), (nlp, multi_label_nlp), strict=True):
        docs = list(model.pipe(TEXTS))
        scores = [[*doc.cats.values(), *doc._.topics, doc._.novelty] for doc in docs]
        np.testing.assert_allclose(found["scores"], scores, atol=1e-5)
        np.testing.assert_allclose(found["probabilities"], np.array(scores)[:, :8], atol=1e-5)
        np.testing.assert_allclose(
            found["shares"], spacy_tmn.explain(model, TEXTS[0]).token_shares, atol=1e-5
        )
        assert found["others"] == [
            [d._.predicted_labels, [t["name"] for t in d._.topic_words]] for d in docs
        ]


@pytest.mark.slow
def test_the_service_of_the_docs_answers_several_threads(run, nlp, sample_rows):
    pytest.importorskip("fastapi")
    page = (ROOT / "docs" / "deployment.md").read_text("utf-8")
    (service,) = re.findall(r"^```py\n(.*?)^```", page.split("## A web service")[1], re.M | re.S)[
        :1
    ]
    texts = [row["text"] for row in sample_rows[:40]]
    found = run(ALONE + service.replace("en_tickets", "en_one") + CALL, texts)
    assert found == [doc._.predicted_labels for doc in nlp.pipe(texts)]


@pytest.mark.slow
def test_spacy_takes_it_for_a_package_and_damage_is_named(run):
    found = run(AS_SPACY_PACKAGE, [])
    errors = found.pop("errors")
    assert found == {
        "info": "2.0",
        "installed": True,
        "settings": [0, 99],
        "n_topics": 3,
        "excluded": [],
    }
    assert len(errors) == 11
    assert all(name in error and "wheel again" in error for name, error in errors)


@pytest.mark.slow
def test_exported_components_are_sourced_and_load_in_a_new_process(run, pair_dir):
    assert run(SOURCE, []) == ["textcat_tmn", "kind"]  # The tagger is left out.
    cats, *decisions = run(RELOAD, TEXTS)
    assert cats == pytest.approx(spacy.load(pair_dir)(TEXTS[0]).cats, abs=1e-5)
    assert decisions == [["billing"], ["statement"]]


@pytest.mark.slow
def test_only_a_native_wheel_has_the_kernel(run):
    script = """
import importlib, json
kernels = (importlib.import_module(f"{name}._tmn.runtime.kernel") for name in ("en_one", "en_many"))
print(json.dumps([kernel.IS_COMPILED for kernel in kernels]))
"""
    assert run(script, []) == [False, IS_COMPILED]


def test_the_wheel_follows_the_specification(nlp, tmp_path):
    path = spacy_tmn.export(nlp, tmp_path, name="My_Tickets", version="v01.2-RC1")
    assert path.name == "en_my_tickets-1.2rc1-py3-none-any.whl"
    with WheelFile(path) as wheel:
        assert wheel.testzip() is None  # This checks each file against RECORD.
        assert all(info.external_attr >> 16 & 0o444 == 0o444 for info in wheel.infolist())
        email = wheel.read("en_my_tickets-1.2rc1.dist-info/METADATA")
    assert str(Metadata.from_email(email, validate=True).version) == "1.2rc1"
    with pytest.raises(TMNError, match="--version"):
        spacy_tmn.export(nlp, tmp_path, name="a", version="latest")


def test_what_cannot_be_exported_is_refused(nlp, sample_rows, tmp_path):
    with pytest.raises(TMNError, match="distill"):
        spacy_tmn.export(
            fit(sample_rows[:200], config={"model": MODELS["paper"]}), tmp_path, name="a"
        )
    with pytest.raises(TMNError, match="--name"):
        spacy_tmn.export(nlp, tmp_path, name="../up")
    assert not list(tmp_path.iterdir())
