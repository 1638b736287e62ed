"""A component as files, and back."""

from ..errors import TMNError
from ..model.forward import TMNModel, get_shim
from ..runtime.files import REMEDY, Files, read_file
from ..runtime.state import STATE_FILE, State

TOK2VEC_FILE = "tok2vec.bin"


def to_files(model: TMNModel, state: State) -> dict[str, bytes]:
    """The contents of the component's folder, by file name."""
    files = get_shim(model).to_files()
    if model.layers:
        files[TOK2VEC_FILE] = model.layers[0].to_bytes()
    return state.to_files(files)


def from_files(model: TMNModel, files: Files, *, multi_label: bool) -> State:
    """Load saved weights into a `model` of the same config, and return the saved state."""
    state = State.from_files(files)
    if state.multi_label != multi_label:
        raise TMNError("It was saved by the other of textcat_tmn and textcat_tmn_multilabel.")
    if state.is_initialized:
        shim = get_shim(model)
        shim.from_files(files)
        if not len(state.labels) == len(state.prior) == shim.network.sizes.n_labels:
            raise TMNError(f"The labels in {STATE_FILE} do not fit the weights. {REMEDY}")
        for tok2vec in model.layers:
            read_file(files, TOK2VEC_FILE, tok2vec.from_bytes)
    return state
