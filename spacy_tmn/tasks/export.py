"""From a trained pipeline to one wheel that predicts without PyTorch."""

import inspect
import json
import re
import sysconfig
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module, resources
from pathlib import Path
from typing import Any

from packaging.tags import sys_tags
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from spacy.language import Language
from thinc.api import Config

from ..data.atomic import atomic_file
from ..data.languages import ANY_LANGUAGE
from ..errors import TMNError
from ..nn.inference import torch_network
from ..pipeline.component import Source, TopicMemoryCategorizer, load_components
from ..pipeline.exported import (
    COMPONENTS_FOLDER,
    CONFIG_FILE,
    META_FILE,
    PIPELINE_FOLDER,
    TOKENIZER_FILE,
)
from ..runtime.files import Files, seal
from ..runtime.kernel import IS_COMPILED, KERNEL_MODULE
from ..runtime.vectors import PieceVectors

_COPIED_MODULES = ("errors.py", "pipeline/exported.py", "pipeline/extensions.py")
"""These modules go into the wheel, with all of `runtime/`."""
_SPACY_VERSIONS = ">=3.8.7,<3.9"
_REQUIREMENTS = (f"spacy{_SPACY_VERSIONS}", "numpy>=1.26", "regex>=2024.4.16", "safetensors>=0.4.3")
_WHEEL = "Wheel-Version: 1.0\nGenerator: spacy-tmn\nRoot-Is-Purelib: {is_pure}\nTag: {tag}\n"
_ENTRY_POINTS = """[spacy_models]
{package} = {package}
[spacy_factories]
{package}_textcat_tmn = {package}:make_component
"""
_SEGMENTERS = {"zh": "jieba>=0.42.1", "ja": "spacy[ja]", "th": "spacy[th]", "vi": "pyvi"}
_META_KEYS = ("description", "author", "license", "notes", "performance")
_INIT = '''"""A text classifier exported by spacy_tmn. It needs neither PyTorch nor spacy_tmn."""

from importlib import import_module
from pathlib import Path

from spacy.language import Language

_PACKAGE = Path(__file__).parent


def _exported():
    """Import the code only when it is used, since spaCy imports this module for any pipeline."""
    return import_module("._tmn.pipeline.exported", __name__)


@Language.factory(f"{__name__}_textcat_tmn", assigns=["doc.cats"])
def make_component(nlp, name, saved_as: str, threshold: float, extension_prefix: str, model: dict):
    settings = saved_as, threshold, extension_prefix, model["table_size"]
    return _exported().ExportedCategorizer(nlp, _PACKAGE, *settings)


def load(**overrides):
    """Load a pipeline that sets `doc.cats` and the extensions, with `spacy.load`'s keywords."""
    return _exported().load_pipeline(_PACKAGE, **overrides)


def predictor(name=None):
    """Load the faster way to classify. Of several components, it is that of this `name`."""
    return _exported().load_predictor(_PACKAGE, name)
'''


def export(
    model: Source,
    output_dir: str | Path,
    *,
    name: str,
    version: str = "0.1.0",
    native: bool = False,
) -> Path:
    """Write a wheel of a pipeline's TMN components into `output_dir`, and return its path.

    Installed, `import LANG_NAME` offers `load()`, a spaCy pipeline, and `predictor()`.

    Args:
        name: Letters, digits and underscores. The package's name is the language's code and this.
        version: The wheel's version, such as 1.2.0.
        native: Add the compiled kernel. The wheel is then faster, but only for this platform and
            this version of Python.
    """
    if not re.fullmatch(r"[A-Za-z0-9]+(?:_[A-Za-z0-9]+)*", name):
        raise TMNError(f"--name takes letters, digits and single underscores, not '{name}'.")
    try:
        version = str(Version(version))
    except InvalidVersion:
        raise TMNError(f"--version takes a version such as 1.2.0, not '{version}'.") from None
    if native and not IS_COMPILED:
        raise TMNError(
            "--native needs the compiled kernel, and this install has none. Install spacy-tmn "
            "again on a machine with a C compiler, or leave out --native."
        )
    from wheel.wheelfile import WheelFile

    tmns = load_components(model, gpu_id=-1)
    nlp = tmns[0].nlp
    package = f"{nlp.lang}_{name}"
    meta = {key: nlp.meta[key] for key in _META_KEYS if key in nlp.meta} | {
        "lang": nlp.lang,
        "name": name,
        "version": version,
        "spacy_version": _SPACY_VERSIONS,
        "pipeline": [tmn.name for tmn in tmns],
        "labels": {tmn.name: tmn.labels for tmn in tmns},
    }
    # `spacy.info` and `spacy validate` look for the copy of meta.json at the top.
    top = {"__init__.py": _INIT.encode(), META_FILE: json.dumps(meta, indent=2).encode()}
    folders = {
        ".": top,
        "_tmn": _code_files(native),
        PIPELINE_FOLDER: seal({}, _pipeline_files(tmns, package) | {META_FILE: top[META_FILE]}),
        **{f"{COMPONENTS_FOLDER}/{tmn.name}": _model_files(tmn) for tmn in tmns},
    }
    stem = f"{canonicalize_name(package).replace('-', '_')}-{version}"
    output = Path(output_dir) / f"{stem}-{_tag(native)}.whl"
    with atomic_file(output) as path, WheelFile(path, "w") as wheel:
        for folder, files in folders.items():
            for file, data in files.items():
                wheel.writestr(Path(package, folder, file).as_posix(), data)
        for file, text in _describe_package(tmns, package, version, native).items():
            wheel.writestr(f"{wheel.dist_info_path}/{file}", text)
    return output


def _describe_package(
    tmns: Sequence[TopicMemoryCategorizer], package: str, version: str, native: bool
) -> dict[str, str]:
    """Write the files of the wheel's .dist-info folder, apart from RECORD."""
    nlp, requirements = tmns[0].nlp, list(_REQUIREMENTS)
    if nlp.lang in _SEGMENTERS:
        requirements.append(_SEGMENTERS[nlp.lang])
    if any(isinstance(tmn.classifier.lexicon.vectors, PieceVectors) for tmn in tmns):
        requirements.append("tokenizers>=0.20")
    headers = [
        "Metadata-Version: 2.1",
        f"Name: {package}",
        f"Version: {version}",
        "Requires-Python: >=3.11",
        *(f"Requires-Dist: {requirement}" for requirement in requirements),
    ]
    return {
        "METADATA": "\n".join([*headers, "", nlp.meta.get("notes", ""), ""]),
        "WHEEL": _WHEEL.format(is_pure=str(not native).lower(), tag=_tag(native)),
        "entry_points.txt": _ENTRY_POINTS.format(package=package),
    }


def _pipeline_files(tmns: Sequence[TopicMemoryCategorizer], package: str) -> dict[str, bytes]:
    """Save the config and the tokenizer of a pipeline that has only these components."""
    nlp: Language = tmns[0].nlp
    block = nlp.config["nlp"]["tokenizer"]
    block = nlp.default_config["nlp"]["tokenizer"] if block == ANY_LANGUAGE else block
    if not block["@tokenizers"].startswith("spacy."):
        raise TMNError(
            f"An export holds one of spaCy's tokenizers, and this pipeline has "
            f"{block['@tokenizers']}. Use `python -m spacy package` for it."
        )
    components = {
        tmn.name: {
            "factory": f"{package}_textcat_tmn",
            "saved_as": tmn.name,
            "threshold": float(tmn.cfg["threshold"]),
            "extension_prefix": tmn.extension_prefix,
            "model": {"table_size": tmn.settings.model.table_size},
        }
        for tmn in tmns
    }
    language = {"lang": nlp.lang, "pipeline": list(components), "batch_size": nlp.batch_size}
    config = Config({"nlp": language | {"tokenizer": block}, "components": components})
    tokenizer: Any = nlp.tokenizer
    return {CONFIG_FILE: config.to_bytes(), TOKENIZER_FILE: tokenizer.to_bytes(exclude=["vocab"])}


def _model_files(tmn: TopicMemoryCategorizer) -> Files:
    """Save a component's model with its network folded, so that it needs only NumPy."""
    model = tmn.classifier
    table = torch_network(model).tabulate()
    if model.head or table is None:
        raise TMNError(
            f"The model '{tmn.name}' needs PyTorch to predict, so it cannot be exported. "
            "`spacy-tmn distill` makes a default model that imitates it, and that one can."
        )
    return replace(model, network=table).to_files({})


def _tag(native: bool) -> str:
    """Name the Python, ABI and platform that the wheel is for."""
    if not native:
        return "py3-none-any"
    own = next(sys_tags())
    return f"{own.interpreter}-{own.abi}-{re.sub('[-.]', '_', sysconfig.get_platform())}"


def _code_files(native: bool) -> dict[str, bytes]:
    root = Path(str(resources.files("spacy_tmn")))
    paths = [*(root / name for name in _COPIED_MODULES), *sorted(root.glob("runtime/*.py"))]
    if native:
        paths.append(Path(inspect.getfile(import_module(KERNEL_MODULE))))
    folders = {folder for path in paths for folder in path.relative_to(root).parents}
    empty = {(folder / "__init__.py").as_posix(): b"" for folder in sorted(folders)}
    return empty | {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
