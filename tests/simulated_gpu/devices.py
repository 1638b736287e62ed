"""Gives torch its CUDA kernels, and a `torch.cuda` that has devices."""

import ctypes
from types import SimpleNamespace

import torch
from torch.utils._pytree import tree_leaves, tree_map

DispatchKey = torch._C.DispatchKey
DLPACK_CPU, DLPACK_CUDA = 1, 2
MAY_MIX_DEVICES = ("index", "index_put_", "_index_put_impl_")
"""These operators take indices from the host."""
ALSO_COMPUTED = ("copy_", "arange", "arange.start", "arange.start_step", "eye", "eye.m", "randperm")
"""These have no kernel that is registered for the CPU alone, but need one for CUDA."""
ONLY_METADATA = ("aten::set_", "aten::is_set_to", "aten::_reshape_alias")

library = torch.library.Library("aten", "IMPL")  # The kernels last as long as this does.
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def install(hooks):
    patch_cuda_module(hooks)
    for name in {*operators_of("CPU"), *(f"aten::{name}" for name in ALSO_COMPUTED)}:
        op = find_operator(name)
        touches_no_data = op.is_view or name.startswith(ONLY_METADATA)
        kernel = redispatched(op, DispatchKey.CPU) if touches_no_data else computed_on_host(op)
        library.impl(op, kernel, "CUDA")

    own = {"aten::add.Tensor": add_sparse, "aten::add_.Tensor": add_sparse_in_place}
    for name in operators_of("SparseCPU"):
        op = find_operator(name)
        library.impl(op, own.get(name) or redispatched(op, DispatchKey.SparseCPU), "SparseCUDA")
    library.impl("_thnn_fused_lstm_cell", lstm_cell, "AutogradCUDA")

    deepcopy = torch.Tensor.__deepcopy__  # It would ask for CUDA's allocator.
    torch.Tensor.__deepcopy__ = lambda tensor, memo: (
        tensor.detach().clone() if tensor.is_cuda else deepcopy(tensor, memo)
    )


def patch_cuda_module(hooks):
    def exchange_device(index):
        old = hooks.get_device()
        if index >= 0:
            hooks.set_device(index)
        return old

    properties = SimpleNamespace(major=9, minor=0, name="simulated", total_memory=1 << 34)
    constants = {
        "is_available": True,
        "device_count": hooks.device_count(),
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "get_device_properties": properties,
        "get_device_capability": (properties.major, properties.minor),
        **dict.fromkeys(["_lazy_init", "synchronize", "empty_cache"]),
        **dict.fromkeys(["manual_seed", "manual_seed_all", "set_rng_state"]),
    }
    # Dynamo refuses to find one function under two names, so each name gets its own.
    for name, value in constants.items():
        setattr(torch.cuda, name, returning(value))
    torch.cuda.current_device = lambda: hooks.get_device()
    torch.cuda.set_device = lambda device: hooks.set_device(index_of(device))
    torch.cuda._exchange_device = exchange_device
    torch.cuda._maybe_exchange_device = lambda index: exchange_device(index)
    torch.cuda.get_rng_state = lambda *_: torch.get_rng_state()


def returning(value):
    return lambda *args, **kwargs: value


def index_of(device):
    index = device if isinstance(device, int | None) else torch.device(device).index
    return torch.cuda.current_device() if index is None else index


def operators_of(key):
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return [name for name in names if name.startswith("aten::")]


def find_operator(name):
    packet, _, overload = name.removeprefix("aten::").partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def relabel(tensor, index):
    """Return the same memory, said to be on the GPU `index`, or on the CPU for None."""
    if tensor.is_sparse:
        indices, values = relabel(tensor._indices(), index), relabel(tensor._values(), index)
        return torch.sparse_coo_tensor(indices, values, tensor.shape, check_invariants=False)
    capsule = torch._C._to_dlpack(tensor)
    # In DLPack's struct, the device's kind and number follow the pointer to the data.
    address = capsule_pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
    device = (ctypes.c_int32 * 2).from_address(address)
    device[:] = (DLPACK_CPU, 0) if index is None else (DLPACK_CUDA, index)
    return torch._C._from_dlpack(capsule)


def redispatched(op, key):
    return lambda *args, **kwargs: op.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)


def computed_on_host(op):
    """Make a kernel that refuses what CUDA's would, and otherwise runs the CPU's."""
    name = op._schema.name.removeprefix("aten::")

    def kernel(*args, **kwargs):
        device = common_device(name, args, tree_leaves((args, kwargs)))
        if "fused_adam" in name:
            check_layouts(args[:4])
        index = index_of(kwargs.get("device") or device)
        aliases = {}

        def to_host(value):
            if isinstance(value, torch.device):
                return torch.device("cpu")
            if not isinstance(value, torch.Tensor):
                return value
            alias = relabel(value, None) if value.is_cuda else value
            if name == "resize_" or (value is kwargs.get("out") and not value.numel()):
                alias = alias.clone()  # Borrowed memory cannot grow.
            aliases[id(alias)] = alias, value
            return alias

        def to_device(result):
            if not isinstance(result, torch.Tensor):
                return result
            if id(result) not in aliases:
                return relabel(result, index)
            _, original = aliases[id(result)]  # The operator has worked in place.
            has_other_strides = result.stride() != original.stride() and result.numel() > 1
            if result.shape != original.shape or has_other_strides:
                set_memory(original, relabel(result, index))
            return original

        with torch.no_grad():
            return tree_map(to_device, op(*tree_map(to_host, args), **tree_map(to_host, kwargs)))

    return kernel


def common_device(name, args, leaves):
    """Find the one device of an operator's arguments. A single number may be on the host."""
    if any(isinstance(leaf, torch.Generator) for leaf in leaves):
        raise RuntimeError(f"Expected a 'cuda' device type for the generator of {name}")
    if name == "copy_" or (name in MAY_MIX_DEVICES and args[0].is_cuda):
        return args[0].device
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    devices = {t.device for t in tensors if t.is_cuda or t.dim() or "fused" in name}
    if len(devices) > 1:
        raise RuntimeError(f"Expected all tensors on one device in {name}, found {devices}")
    return next(iter(devices), None)


def check_layouts(tensor_lists):
    """Be as strict as CUDA's fused Adam, which is stricter than the CPU's."""

    def layout(tensor):
        steps = zip(tensor.stride(), tensor.shape, strict=True)
        return tensor.dtype, tensor.shape, *(stride for stride, size in steps if size != 1)

    for group in zip(*tensor_lists, strict=True):
        if len(set(map(layout, group))) > 1:
            raise RuntimeError("params, grads and moments must have one dtype and layout")


def set_memory(tensor, source):
    set_storage = redispatched(torch.ops.aten.set_.source_Storage_storage_offset, DispatchKey.CPU)
    set_storage(tensor, source.untyped_storage(), 0, source.shape, source.stride())


def add_sparse(a, b, alpha=1):
    """Join the entries without merging them, as CUDA does."""
    indices = torch.cat([a._indices(), b._indices()], 1)
    values = torch.cat([a._values(), alpha * b._values()])
    return torch.sparse_coo_tensor(indices, values, a.shape, check_invariants=False)


def add_sparse_in_place(a, b, alpha=1):
    return a.copy_(add_sparse(a, b, alpha))


def lstm_cell(inputs, hiddens, cell, bias=None, hidden_bias=None):
    gates = inputs + hiddens + (0 if bias is None else bias + hidden_bias)
    add, forget, candidate, show = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + add.sigmoid() * candidate.tanh()
    return show.sigmoid() * cell.tanh(), cell, inputs
