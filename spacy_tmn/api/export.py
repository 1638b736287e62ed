"""From a trained pipeline to one wheel that predicts without PyTorch."""

import re
from pathlib import Path

from spacy.language import Language

from ..atomic import atomic_file
from ..errors import TMNError
from ..packaging.wheel import write_wheel
from ..pipeline.component import find_component
from ..pipeline.loading import load_on_device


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
