"""From a trained pipeline to one wheel that predicts without PyTorch."""

import json
import re
import zipfile
from base64 import urlsafe_b64encode
from hashlib import sha256
from importlib import resources
from pathlib import Path
from typing import Any

import safetensors.numpy
from spacy.language import Language

from ...data.atomic import atomic_file
from ...data.corpus.languages import ANY_LANGUAGE
from ...errors import TMNError
from ...model.forward import get_shim
from ...nn.folding import can_fold, fold
from ...pipeline.component import TopicMemoryCategorizer, find_component
from ...pipeline.loading import load_on_device
from ...runtime.lexicon import save_lexicon
from ...runtime.vectors import PieceVectors
from .standalone import NETWORK_FILE, SETTINGS_FILE, TOKENIZER_FILE

_COPIED_MODULES = (
    "errors.py",
    "tasks/export/standalone.py",
    "pipeline/extensions.py",
)
"""With all of `runtime/`, these go into the wheel."""
_REQUIREMENTS = ("spacy>=3.8.7,<3.9", "numpy>=1.26", "regex>=2024.4.16", "safetensors>=0.4.3")
_SEGMENTERS = {"zh": "jieba>=0.42.1", "ja": "spacy[ja]", "th": "spacy[th]", "vi": "pyvi"}
_META_KEYS = ("description", "author", "license", "notes", "performance")
_INIT = '''"""A text classifier exported by spacy_tmn. It needs neither PyTorch nor spacy_tmn."""

from pathlib import Path

from spacy.language import Language

from ._tmn.tasks.export import standalone

_FOLDER = Path(__file__).parent / "model"
_FACTORY = f"{__name__}_textcat_tmn"


@Language.factory(_FACTORY, assigns=["doc.cats"])
def _make_component(nlp, name):
    return standalone.ExportedCategorizer(nlp, _FOLDER)


def load(**overrides):
    """A spaCy pipeline that sets `doc.cats` and the extensions."""
    return standalone.load_pipeline(_FOLDER, _FACTORY, **overrides)


def predictor():
    """The faster way, with `labels` and `predict(texts)`."""
    return standalone.load_predictor(_FOLDER)
'''


def export(
    model: str | Path | Language, output_dir: str | Path, *, name: str, version: str = "0.1.0"
) -> Path:
    """Write a wheel into `output_dir`, and return its path.

    Installed, `import LANG_NAME` offers `load()`, a spaCy pipeline, and `predictor()`.

    Args:
        name: Letters, digits and underscores. The package is called by the language and this.
        version: The wheel's, such as 1.2.0.
    """
    if not re.fullmatch(r"[A-Za-z0-9]+(?:_[A-Za-z0-9]+)*", name):
        raise TMNError(f"--name takes letters, digits and single underscores, not '{name}'.")
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)*((a|b|rc|\.post|\.dev)[0-9]+)?", version):
        raise TMNError(f"--version takes numbers with dots, such as 1.2.0, not '{version}'.")
    nlp = load_on_device(model, -1)
    package = f"{nlp.lang}_{name}"
    wheel = Path(output_dir) / f"{package}-{version}-py3-none-any.whl"
    with atomic_file(wheel) as path:
        write_wheel(nlp, find_component(nlp), package, version, path)
    return wheel


def write_wheel(
    nlp: Language, tmn: TopicMemoryCategorizer, package: str, version: str, path: Path
) -> None:
    """Write the wheel of the `package`, such as "en_tickets", to `path`."""
    files = {
        f"{package}/model/{name}": data
        for name, data in _model_files(nlp, tmn, package, version).items()
    }
    files |= {f"{package}/_tmn/{name}": data for name, data in _code_files().items()}
    files[f"{package}/__init__.py"] = _INIT.encode()
    requirements = [*_REQUIREMENTS, *filter(None, [_SEGMENTERS.get(str(nlp.lang))])]
    if isinstance(get_shim(tmn.model).lexicon.vectors, PieceVectors):
        requirements.append("tokenizers>=0.20")
    headers = [f"Name: {package}", f"Version: {version}", "Requires-Python: >=3.11"]
    headers += [f"Requires-Dist: {requirement}" for requirement in requirements]
    info = f"{package}-{version}.dist-info"
    metadata = "\n".join(["Metadata-Version: 2.1", *headers, "", nlp.meta.get("notes", ""), ""])
    files[f"{info}/METADATA"] = metadata.encode()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = [
        f"{name},sha256={urlsafe_b64encode(sha256(data).digest()).decode().rstrip('=')},{len(data)}"
        for name, data in files.items()
    ]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,", ""]).encode()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)


def _model_files(
    nlp: Language, tmn: TopicMemoryCategorizer, package: str, version: str
) -> dict[str, bytes]:
    shim = get_shim(tmn.model)
    if shim.sentence_head or not can_fold(shim.network):
        raise TMNError(
            "This model needs PyTorch to predict, so it cannot be exported. `spacy-tmn distill` "
            "makes a default model that imitates it, and that one can."
        )
    block = nlp.config["nlp"]["tokenizer"]
    block = nlp.default_config["nlp"]["tokenizer"] if block == ANY_LANGUAGE else block
    if nlp.pipe_names != [tmn.name] or not block["@tokenizers"].startswith("spacy."):
        raise TMNError(
            f"An export holds one TMN component and one of spaCy's tokenizers. This pipeline has "
            f"{nlp.pipe_names} and {block['@tokenizers']}. Use `python -m spacy package` for it."
        )
    meta = {key: nlp.meta[key] for key in _META_KEYS if key in nlp.meta}
    settings = {
        "lang": nlp.lang,
        "nlp": {"tokenizer": block, "batch_size": nlp.batch_size},
        "meta": meta | {"name": package.partition("_")[2], "version": version},
        "name": tmn.name,
        "threshold": tmn.cfg["threshold"],
        "extension_prefix": tmn.extension_prefix,
        "table_size": shim.options.table_size,
        "topics": tmn.get_topics(),
    }
    arrays = {name: _narrow(array) for name, array in fold(shim.network).to_arrays().items()}
    tokenizer: Any = nlp.tokenizer
    return tmn.state.to_files(
        save_lexicon(shim.lexicon, vars(shim.network.sizes))
        | {
            NETWORK_FILE: safetensors.numpy.save(arrays),
            SETTINGS_FILE: json.dumps(settings).encode(),
            TOKENIZER_FILE: tokenizer.to_bytes(exclude=["vocab"]),
        }
    )


def _narrow(array: Any) -> Any:
    """In 16 bits, if that loses nothing."""
    is_exact = array.dtype == "float32" and (array.astype("float16") == array).all()
    return array.astype("float16") if is_exact else array


def _code_files() -> dict[str, bytes]:
    root = Path(str(resources.files("spacy_tmn")))
    paths = [*(root / name for name in _COPIED_MODULES), *sorted(root.glob("runtime/*.py"))]
    folders = {folder for path in paths for folder in path.relative_to(root).parents}
    empty = {(folder / "__init__.py").as_posix(): b"" for folder in sorted(folders)}
    return empty | {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
