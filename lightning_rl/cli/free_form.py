"""Options that reach into a free-form mapping, such as `--model.env_kwargs.size 20`.

jsonargparse either leaves such a value as text, or also reads again every string in the mapping, which turns a
config's quoted '007' into 7. So the mappings are left untyped, and these options are merged into them here.
"""

import json
import re
from typing import TYPE_CHECKING, Any

import yaml
from omegaconf import OmegaConf

from lightning_rl.errors import InputError

if TYPE_CHECKING:
    from jsonargparse import ArgumentParser

ENTRY = re.compile(
    r"--model\.(?:init_args\.)?(env_kwargs|optimizer_kwargs|loss_weights|evaluation\.variants)\.([^=]+)(=.*)?",
    re.DOTALL,
)
NESTED_NULL = re.compile(r"(--model\.(?>init_args\.|)\w+)\.([\w.]+)=null")


def take_entries(args: list[str]) -> tuple[list[str], dict[str, list[tuple[list[str], Any]]]]:
    """The other arguments, and for each mapping the keys and values of its entries."""
    rest, remaining = [], iter(args)
    entries: dict[str, list[tuple[list[str], Any]]] = {}
    for arg in remaining:
        if not (entry := ENTRY.fullmatch(arg)):
            rest.append(arg)
            continue
        text = entry[3][1:] if entry[3] else next(remaining, None)
        if text is None:
            raise InputError(f"{arg} needs a value.")
        entries.setdefault(entry[1], []).append((entry[2].split("."), _value(text)))
    return rest, entries


def set_entry(mapping: dict[str, Any], keys: list[str], value: Any) -> None:
    for parent in keys[:-1]:
        if not isinstance(mapping.get(parent), dict):
            mapping[parent] = {}
        mapping = mapping[parent]
    mapping[keys[-1]] = value


def merge_entries(parser: ArgumentParser, args: list[str]) -> list[str]:
    """The arguments, with options for single entries replaced by options for whole mappings."""
    rest, entries = take_entries(args)
    rest = _with_nulls_in_mappings(rest)
    if entries:
        init_args = parser.parse_args([arg for arg in rest if not arg.startswith("--print_config")]).model.init_args
    for name, changes in entries.items():
        mapping = init_args.get(name) or {}
        for keys, value in changes:
            set_entry(mapping, keys, value)
        rest.append(f"--model.{name}={yaml.safe_dump(mapping, default_flow_style=True)}")
    return rest


def _with_nulls_in_mappings(args: list[str]) -> list[str]:
    """On its way to a nested option, jsonargparse would turn `null` into the text "None"."""
    joined: list[str] = []
    for arg in args:
        if arg == "null" and joined and NESTED_NULL.fullmatch(f"{joined[-1]}=null"):
            arg = f"{joined.pop()}=null"
        if found := NESTED_NULL.fullmatch(arg):
            set_entry(mapping := dict[str, object](), found[2].split("."), None)
            arg = f"{found[1]}={json.dumps(mapping)}"
        joined.append(arg)
    return joined


def _value(text: str) -> Any:
    """As a config file would read it. Lines of text, such as a level, stay as they are."""
    if "\n" in text:
        return text
    try:
        return OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"]))["value"]  # type: ignore[index,call-overload]
    except yaml.YAMLError:
        return text
