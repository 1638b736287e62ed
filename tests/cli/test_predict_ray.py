"""`predict` on a Ray instance that the product's own code starts, on loopback."""

import json
import os
import secrets
import signal

import pyarrow
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from spacy_tmn import TMNError, predict
from spacy_tmn.cli import app
from spacy_tmn.tasks.predict.workers import connect
from tests.conftest import write_jsonl

pytest.importorskip("ray")


@pytest.fixture(scope="class")
def ray():
    with pytest.MonkeyPatch.context() as patch:
        # Without a token, Ray would save a new one in the home folder.
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        with connect(None, 2) as ray:
            yield ray


@pytest.fixture
def folder(tmp_path, sample_rows):
    folder = tmp_path / "in"
    folder.mkdir()
    rows = [row | {"id": index} for index, row in enumerate(sample_rows[:400])]
    write_jsonl(folder / "a.jsonl", [*rows[:250], {"text": "", "odd": [1, "a"]}, None])
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows[250:390]), folder / "b.parquet")
    (folder / "c.jsonl").touch()
    write_jsonl(folder / "d.jsonl", rows[390:])
    return folder


def assert_same_as_one_process(output, model, folder):
    expected = output.with_name("expected.jsonl")
    assert predict(model, folder, expected) == 402
    lines = (path.read_bytes().splitlines() for path in (output, expected))
    for row, other in (map(json.loads, pair) for pair in zip(*lines, strict=True)):
        for key in ("predicted_cats", "predicted_confidence", "predicted_novelty"):
            assert row.pop(key) == pytest.approx(other.pop(key), abs=1e-4)
        assert row == other


def test_a_ray_client_address_is_refused(nlp, folder):
    with pytest.raises(TMNError, match="on a node of the cluster"):
        predict(nlp, folder, ray_address="ray://")


@pytest.mark.slow
class TestOnLocalRay:
    def test_it_stays_on_loopback_without_the_server_that_reports_usage(self, ray):
        from ray._common.usage.usage_lib import usage_stats_enabled

        assert [node["NodeManagerAddress"] for node in ray.nodes()] in (["127.0.0.1"], ["::1"])
        assert "dashboard" not in ray._private.worker._global_node.all_processes
        assert not usage_stats_enabled()

    def test_two_workers_give_the_rows_and_the_error_of_one_process(
        self, ray, model_dir, folder, tmp_path
    ):
        bad = folder / "e.jsonl"
        bad.write_text('{"text": "fine"}\n{broken\n')
        arguments = ["predict", str(model_dir), str(folder), "--ray", "--batch-size=40"]
        result = CliRunner().invoke(app, arguments)
        assert isinstance(result.exception, TMNError)
        assert str(result.exception).startswith(f"{bad}, line 2: this is not valid JSON")
        bad.unlink()
        (tmp_path / "out.jsonl").write_bytes(result.stdout_bytes)
        assert_same_as_one_process(tmp_path / "out.jsonl", model_dir, folder)

    def test_a_worker_killed_in_a_file_loses_and_repeats_no_row(
        self, ray, nlp, model_dir, folder, tmp_path
    ):
        loads = tmp_path / "loads"

        class Doomed:
            """A tokenizer that counts its loads, and kills the first worker in mid-file."""

            def __init__(self, tokenizer):
                self.tokenizer = tokenizer

            def __setstate__(self, state):
                self.__dict__.update(state, n_texts=0, is_first=not loads.exists())
                with loads.open("a") as file:
                    print(os.getpid(), file=file)

            def __call__(self, text):
                self.n_texts += 1
                if self.is_first and self.n_texts == 200:
                    os.kill(os.getpid(), signal.SIGKILL)
                return self.tokenizer(text)

        nlp.tokenizer = Doomed(nlp.tokenizer)
        nlp.add_pipe("sentencizer", first=True)  # Or no Doc would be made.
        predict(nlp, folder, tmp_path / "out.jsonl", ray=True, n_process=1, batch_size=20)
        pids = loads.read_text().split()
        assert len(pids) == len(set(pids)) == 2
        assert_same_as_one_process(tmp_path / "out.jsonl", model_dir, folder)
