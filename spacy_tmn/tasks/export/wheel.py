"""From a trained pipeline to one wheel that predicts without PyTorch."""

import json
import re
from importlib import resources
from pathlib import Path
from typing import Any

import safetensors.numpy
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from spacy.language import Language
from thinc.api import Config

from ...data.atomic import atomic_file
from ...data.languages import ANY_LANGUAGE
from ...errors import TMNError
from ...nn.folding import can_fold, fold
from ...pipeline.component import TopicMemoryCategorizer, find_component
from ...pipeline.loading import load_on_device
from ...runtime.lexicon import save_lexicon
from ...runtime.vectors import PieceVectors
from .standalone import (
    CONFIG_FILE,
    META_FILE,
    MODEL_FOLDER,
    NETWORK_FILE,
    TOKENIZER_FILE,
    TOPICS_FILE,
)

_COPIED_MODULES = ("errors.py", "tasks/export/standalone.py", "pipeline/extensions.py")
"""These modules go into the wheel, with all of `runtime/`."""
_SPACY_VERSIONS = ">=3.8.7,<3.9"
_REQUIREMENTS = (f"spacy{_SPACY_VERSIONS}", "numpy>=1.26", "regex>=2024.4.16", "safetensors>=0.4.3")
_WHEEL = "Wheel-Version: 1.0\nGenerator: spacy-tmn\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_SEGMENTERS = {"zh": "jieba>=0.42.1", "ja": "spacy[ja]", "th": "spacy[th]", "vi": "pyvi"}
_META_KEYS = ("description", "author", "license", "notes", "performance")
_INIT = '''"""A text classifier exported by spacy_tmn. It needs neither PyTorch nor spacy_tmn."""

from pathlib import Path

from spacy.language import Language

from ._tmn.tasks.export import standalone

_PACKAGE = Path(__file__).parent


@Language.factory(f"{__name__}_textcat_tmn", assigns=["doc.cats"])
def _make_component(nlp, name, threshold: float, extension_prefix: str, model: dict):
    size = model["table_size"]
    return standalone.ExportedCategorizer(nlp, _PACKAGE, threshold, extension_prefix, size)


def load(**overrides):
    """A spaCy pipeline that sets `doc.cats` and the extensions. It takes what `spacy.load` does."""
    return standalone.load_pipeline(_PACKAGE, **overrides)


def predictor():
    """The faster way to classify, with `labels` and `predict(texts)`."""
    return standalone.load_predictor(_PACKAGE)
'''


def export(
    model: str | Path | Language, output_dir: str | Path, *, name: str, version: str = "0.1.0"
) -> Path:
    """Write a wheel into `output_dir`, and return its path.

    Installed, `import LANG_NAME` offers `load()`, a spaCy pipeline, and `predictor()`.

    Args:
        name: Letters, digits and underscores. The package's name is the language's code and this.
        version: The wheel's version, such as 1.2.0.
    """
    if not re.fullmatch(r"[A-Za-z0-9]+(?:_[A-Za-z0-9]+)*", name):
        raise TMNError(f"--name takes letters, digits and single underscores, not '{name}'.")
    try:
        version = str(Version(version))
    except InvalidVersion:
        raise TMNError(f"--version takes a version such as 1.2.0, not '{version}'.") from None
    from wheel.wheelfile import WheelFile

    nlp = load_on_device(model, -1)
    tmn, package = find_component(nlp), f"{nlp.lang}_{name}"
    meta = {key: nlp.meta[key] for key in _META_KEYS if key in nlp.meta} | {
        "lang": nlp.lang,
        "name": name,
        "version": version,
        "spacy_version": _SPACY_VERSIONS,
        "pipeline": [tmn.name],
        "labels": {tmn.name: tmn.labels},
    }
    files = {f"{MODEL_FOLDER}/{k}": v for k, v in _model_files(nlp, tmn, package, meta).items()}
    files |= {f"_tmn/{file}": data for file, data in _code_files().items()}
    # `spacy.info` and `spacy validate` look for this copy of meta.json.
    files |= {"__init__.py": _INIT.encode(), META_FILE: files[f"{MODEL_FOLDER}/{META_FILE}"]}
    stem = f"{canonicalize_name(package).replace('-', '_')}-{version}"
    output = Path(output_dir) / f"{stem}-py3-none-any.whl"
    with atomic_file(output) as path, WheelFile(path, "w") as wheel:
        for file, data in files.items():
            wheel.writestr(f"{package}/{file}", data)
        for file, text in _describe_package(nlp, tmn, package, version).items():
            wheel.writestr(f"{wheel.dist_info_path}/{file}", text)
    return output


def _describe_package(
    nlp: Language, tmn: TopicMemoryCategorizer, package: str, version: str
) -> dict[str, str]:
    """The files of the wheel's .dist-info folder, apart from RECORD."""
    requirements = [*_REQUIREMENTS, *filter(None, [_SEGMENTERS.get(str(nlp.lang))])]
    if isinstance(tmn.classifier.lexicon.vectors, PieceVectors):
        requirements.append("tokenizers>=0.20")
    headers = [f"Name: {package}", f"Version: {version}", "Requires-Python: >=3.11"]
    headers += [f"Requires-Dist: {requirement}" for requirement in requirements]
    return {
        "METADATA": "\n".join(
            ["Metadata-Version: 2.1", *headers, "", nlp.meta.get("notes", ""), ""]
        ),
        "WHEEL": _WHEEL,
        "entry_points.txt": f"[spacy_models]\n{package} = {package}\n",
    }


def _model_files(
    nlp: Language, tmn: TopicMemoryCategorizer, package: str, meta: dict[str, Any]
) -> dict[str, bytes]:
    classifier = tmn.classifier
    if classifier.head or not can_fold(classifier.network):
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
    component = {
        "factory": f"{package}_textcat_tmn",
        "threshold": float(tmn.cfg["threshold"]),
        "extension_prefix": tmn.extension_prefix,
        "model": {"table_size": classifier.spec.table_size},
    }
    language = {"lang": nlp.lang, "pipeline": [tmn.name], "batch_size": nlp.batch_size}
    config = Config({"nlp": language | {"tokenizer": block}, "components": {tmn.name: component}})
    arrays = {name: _narrow(array) for name, array in fold(classifier.network).to_arrays().items()}
    tokenizer: Any = nlp.tokenizer
    return tmn.state.to_files(
        save_lexicon(classifier.lexicon, vars(classifier.network.sizes))
        | (classifier.terms.to_files() if classifier.terms else {})
        | {
            NETWORK_FILE: safetensors.numpy.save(arrays),
            CONFIG_FILE: config.to_bytes(),
            META_FILE: json.dumps(meta, indent=2).encode(),
            TOPICS_FILE: json.dumps(tmn.get_topics()).encode(),
            TOKENIZER_FILE: tokenizer.to_bytes(exclude=["vocab"]),
        }
    )


def _narrow(array: Any) -> Any:
    """The array in 16 bits, if that loses nothing."""
    is_exact = array.dtype == "float32" and (array.astype("float16") == array).all()
    return array.astype("float16") if is_exact else array


def _code_files() -> dict[str, bytes]:
    root = Path(str(resources.files("spacy_tmn")))
    paths = [*(root / name for name in _COPIED_MODULES), *sorted(root.glob("runtime/*.py"))]
    folders = {folder for path in paths for folder in path.relative_to(root).parents}
    empty = {(folder / "__init__.py").as_posix(): b"" for folder in sorted(folders)}
    return empty | {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
