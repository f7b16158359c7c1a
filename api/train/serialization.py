"""Saving and loading weights."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from msir import log
from msir.common._names import refuse_options
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array
from msir.runtime.cell import CellBase
from msir.runtime.files import UnsupportedDType, write_whole
from msir.runtime.parameter import Parameter
from msir.runtime.shards import fitted_to, shard_of, wholes
from msir.runtime.tensor import Tensor, wrap
from msir.train import _formats

__all__ = ["export", "load", "load_checkpoint", "load_param_into_net", "save_checkpoint"]

_FORMATS = ("ckpt", "safetensors")
FileName = str | os.PathLike[str]


def _format_of(path: Path, format: str) -> str:
    if format not in _FORMATS:
        raise ValueError(f"format must be ckpt or safetensors, got {format!r}")
    return "safetensors" if path.suffix == ".safetensors" else format


def _named_values(save_obj: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(save_obj, CellBase):
        save_obj.check_names_and_refresh_name()
        return ((parameter.name, parameter) for parameter in save_obj.get_parameters())
    if isinstance(save_obj, Mapping):
        return save_obj.items()
    if not isinstance(save_obj, list | tuple):
        raise TypeError(
            f"save_checkpoint takes a Cell, a list or a dict, got {type(save_obj).__name__}"
        )
    return (
        (item.name, item) if isinstance(item, Parameter) else (item["name"], item["data"])
        for item in save_obj
    )


def _stored(name: Any, value: Any) -> Array | str:
    if not isinstance(name, str) or not isinstance(value, Tensor | str | int | float):
        raise TypeError(
            f"a checkpoint holds Tensors, numbers and strs under str names, got {name!r}: {type(value).__name__}"
        )
    return value if isinstance(value, str) else Tensor(value)._array("save_checkpoint")


def save_checkpoint(
    save_obj: Any,
    ckpt_file_name: FileName,
    integrated_save: bool = True,
    async_save: bool | str = False,
    append_dict: Mapping[str, Any] | None = None,
    enc_key: bytes | None = None,
    enc_mode: str = "AES-GCM",
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    format: str = "ckpt",
) -> None:
    """Save a Cell, a dict, or a list of Parameters or of {"name": ..., "data": ...}.

    The file is whole when this returns, `async_save` or not, and an older one stays until then.
    It has the whole state of a parallel optimizer, and one process may save it alone.
    """
    path = Path(ckpt_file_name)
    format = _format_of(path, format)
    refuse_options("save_checkpoint", enc_key=enc_key)
    chosen = [
        pair for pair in _named_values(save_obj) if choice_func is None or choice_func(pair[0])
    ]
    parts = {id(value): value for _, value in chosen if shard_of(value)}
    whole = dict(zip(parts, map(wrap, wholes([*parts.values()]))))
    chosen = [(name, whole.get(id(value), value)) for name, value in chosen]
    entries: dict[str, Array | str] = {}
    for name, value in (*chosen, *(append_dict or {}).items()):
        if name in entries:
            raise ValueError(f"two of the values to save are called '{name}'")
        entries[name] = _stored(name, value)
    if not entries:
        raise ValueError("there is nothing to save")
    if path.suffix != f".{format}":
        path = path.with_name(f"{path.name}.{format}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if format == "ckpt":
        write_whole(path, _formats.encode_ckpt(entries, crc_check))
    else:
        write_whole(path, _formats.encode_safetensors(entries, crc_check))


def _prefixes(given: str | Iterable[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def load_checkpoint(
    ckpt_file_name: FileName,
    net: CellBase | None = None,
    strict_load: bool = False,
    filter_prefix: str | Iterable[str] | None = None,
    dec_key: bytes | None = None,
    dec_mode: str = "AES-GCM",
    specify_prefix: str | Iterable[str] | None = None,
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    remove_redundancy: bool = False,
    format: str = "ckpt",
) -> dict[str, Any]:
    """A file's Parameters by name, loaded into `net` too if there is one."""
    path = Path(ckpt_file_name)
    format = _format_of(Path(path.name.lower()), format)
    refuse_options("load_checkpoint", dec_key=dec_key)
    if not path.is_file():
        raise ValueError(f"there is no checkpoint file {path}")
    wanted, unwanted = _prefixes(specify_prefix) or ("",), _prefixes(filter_prefix)

    def is_wanted(name: str) -> bool:
        has_prefix = name.startswith(wanted) and not name.startswith(unwanted)
        return has_prefix and (choice_func is None or choice_func(name))

    try:
        if format == "ckpt":
            entries = _formats.read_ckpt(path, crc_check, is_wanted)
        else:
            entries = _formats.read_safetensors(path, crc_check, is_wanted)
    except UnsupportedDType as error:
        raise ValueError(f"{path}: {error}; convert it, or leave it out with choice_func") from None
    except ValueError as error:
        raise ValueError(f"{path} is damaged, or is not a {format} file: {error}") from None
    loaded = {
        name: value if isinstance(value, str) else Parameter(wrap(value), name)
        for name, value in entries.items()
    }
    if not loaded:
        raise ValueError(f"none of the entries of {path} is chosen")
    if net is not None:
        load_param_into_net(net, loaded, strict_load)
    return loaded


def _sources(names: Sequence[str], keys: Collection[str], strict: bool) -> dict[str, str]:
    """The checkpoint's name for each of the network's: its own, or that behind a prefix.

    As in MindSpore, the first key that ends in a missing name gives the prefix for all that it fits.
    """
    sources = {name: name for name in names if name in keys}
    spare = dict.fromkeys(key for key in keys if key not in sources)
    if strict or len(sources) == len(names):
        return sources
    by_ending = defaultdict(list)
    for key in spare:
        for at in range(1, len(key)):
            by_ending[key[at:]].append(key)
    for name in names:
        first = next((key for key in by_ending[name] if key in spare), None)
        if name in sources or first is None:
            continue
        prefix = first.removesuffix(name)
        log.warning("loading parameters from the names that begin with '%s'", prefix)
        for other in names:
            if other not in sources and prefix + other in spare:
                sources[other] = prefix + other
                del spare[prefix + other]
    return sources


def _fitted(value: Any, parameter: Parameter, strict: bool) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"the checkpoint has a {type(value).__name__} for '{parameter.name}'")
    value = fitted_to(parameter, value)
    if value.shape != parameter.shape and {value.shape, parameter.shape} != {(), (1,)}:
        raise RuntimeError(
            f"'{parameter.name}' has the shape {parameter.shape} in the network, and {value.shape} in the checkpoint"
        )
    is_convertible = not strict and value.dtype.is_inexact == parameter.dtype.is_inexact
    if value.dtype is not parameter.dtype and not is_convertible:
        raise RuntimeError(
            f"'{parameter.name}' is {parameter.dtype} in the network, and {value.dtype} in the checkpoint"
        )
    fitted: Tensor = value.astype(parameter.dtype).reshape(parameter.shape)
    return fitted


def load_param_into_net(
    net: CellBase,
    parameter_dict: Mapping[str, Any],
    strict_load: bool = False,
    remove_redundancy: bool = False,
) -> tuple[list[str], list[str]]:
    """Give the names that the network did not get, and those that it did not use.

    Unless `strict_load`, names may have a prefix in the checkpoint, and precisions may differ.
    If one value does not fit, none is loaded.
    """
    if not isinstance(net, CellBase) or not isinstance(parameter_dict, Mapping):
        raise TypeError(
            f"load_param_into_net takes a Cell and a dict, got {type(net).__name__} and {type(parameter_dict).__name__}"
        )
    net.check_names_and_refresh_name()
    parameters = list(net.get_parameters())
    sources = _sources([parameter.name for parameter in parameters], parameter_dict, strict_load)
    values = [
        (p, _fitted(parameter_dict[sources[p.name]], p, strict_load))
        for p in parameters
        if p.name in sources
    ]
    for parameter, value in values:
        parameter.set_data(value)
    missing = [parameter.name for parameter in parameters if parameter.name not in sources]
    if missing:
        log.warning("the checkpoint lacks %d parameter(s): %s", len(missing), ", ".join(missing))
    used = set(sources.values())
    return missing, [key for key in parameter_dict if key not in used]


_EXPORTERS = {
    "AIR": "msir.ge._exporting:export",
    "MINDIR": "msir._mindir.writing:export",
    "MSIR": "msir.train._shipping:export",
    "ONNX": "msir.onnx:export",
}
"""For each `file_format`, a function `(net, *inputs, file_name)`, which is imported on first use."""


def export(net: Callable[..., Any], *inputs: Any, file_name: FileName, file_format: str) -> None:
    """Write `net`, compiled for `inputs`, as a model file. ONNX needs the package `onnx`."""
    if file_format not in _EXPORTERS:
        error = NotImplementedError(f"the file format {file_format!r} is not supported")
        raise refusal(error, f"use one of {', '.join(map(repr, _EXPORTERS))}")
    resolve_name(_EXPORTERS[file_format])(net, *inputs, file_name=file_name)


def load(file_name: FileName, *, dec_key: bytes | None = None, dec_mode: Any = None) -> Any:
    """The graph in a MindIR file, for `nn.GraphCell`."""
    refuse_options("load", dec_key=dec_key, dec_mode=dec_mode)
    return resolve_name("msir._mindir.reading:read")(file_name)


def _update_param(param: Parameter, new_param: Any, strict_load: bool) -> None:
    """Private in MindSpore, as is the next function, yet libraries' own loaders import them."""
    param.set_data(_fitted(new_param, param, strict_load))


def _load_dismatch_prefix_params(
    net: CellBase, parameter_dict: Mapping[str, Any], param_not_load: list[str], strict_load: bool
) -> None:
    """Load those of `param_not_load` that the checkpoint has under a prefix, and strike them off."""
    sources = _sources(param_not_load, parameter_dict, False)
    for parameter in net.get_parameters():
        if parameter.name in sources:
            _update_param(parameter, parameter_dict[sources[parameter.name]], strict_load)
    param_not_load[:] = [name for name in param_not_load if name not in sources]
