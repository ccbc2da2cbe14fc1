#!/usr/bin/env python3
"""Lists the Rust files that import each other in a circle, and fails if there are any.

Usage: import_cycles.py CRATE_FOLDER...

Cargo forbids circles between crates, but not between modules. A file imports another if it names
an item that is defined there. A re-export is followed, and is not itself an import.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

ItemPath = tuple[str, ...]
NOT_CODE = re.compile(r"""//.*|r#"[\s\S]*?"#|'(?:\\.|[^\\'])'|"(?:\\[\s\S]|[^\\"])*\"""")
TESTS = re.compile(r"^#\[cfg\(test\)\]\s*mod \w+ \{[\s\S]*?^\}", re.MULTILINE)
USE = re.compile(r"(pub(?:\([^)]*\))? )?\buse ([\w\s:{},*]+);")
PATH = re.compile(r"(?<![\w:.])\w+(?:::\w+)*")


@dataclass
class Module:
    file: Path
    # What each name that is brought in by `use` stands for.
    aliases: dict[str, ItemPath] = field(default_factory=dict)
    uses: set[ItemPath] = field(default_factory=set)


def use_tree(text: str) -> Iterator[tuple[str, ItemPath]]:
    """Yields each name that a `use` brings in, with its path."""
    stack: list[ItemPath] = [()]
    for path, alias, mark in re.findall(r"([\w:*]*)(?: as (\w+))?\s*([{},])", text + ","):
        whole = stack[-1] + tuple(part for part in path.split("::") if part)
        if mark == "{":
            stack.append(whole)
        elif path:
            whole = whole[:-1] if whole[-1] in ("self", "*") else whole
            yield alias or whole[-1], whole
        if mark == "}":
            stack.pop()


def read_module(file: Path) -> Module:
    module = Module(file)
    code = TESTS.sub("", NOT_CODE.sub("", file.read_text()))
    for visibility, tree in USE.findall(code):
        for name, path in use_tree(tree):
            module.aliases[name] = path
            if not visibility:
                module.uses.add(path)
    for text in PATH.findall(USE.sub("", code)):
        if "::" in text or (text in module.aliases and not text.islower()):
            module.uses.add(tuple(text.split("::")))
    return module


def read_crate(source: Path) -> dict[ItemPath, Module]:
    modules = {}
    for file in sorted(source.rglob("*.rs")):
        parts = file.relative_to(source).with_suffix("").parts
        if not {"bin", "tests"} & set(parts):
            is_root = parts[-1] in ("lib", "main", "mod")
            modules[parts[:-1] if is_root else parts] = read_module(file)
    return modules


def home(modules: dict[ItemPath, Module], at: ItemPath, path: ItemPath) -> ItemPath | None:
    """The module that defines what `path` names in the module `at`, if it is of this crate."""
    for index, part in enumerate(path):
        alias = modules[at].aliases.get(part) if at in modules else None
        if part in ("crate", "super", "self"):
            at = {"crate": (), "super": at[:-1], "self": at}[part]
        elif (*at, part) in modules:
            at = (*at, part)
        elif alias and alias[0] != part:
            return home(modules, at, alias + path[index + 1 :])
        else:
            return at if index and not alias else None
    return at


def circles(modules: dict[ItemPath, Module]) -> Iterator[list[Path]]:
    imports = {
        name: {home(modules, name, path) for path in module.uses} & modules.keys() - {name}
        for name, module in modules.items()
    }
    while True:
        try:
            graphlib.TopologicalSorter(imports).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            imports[circle[0]].remove(circle[1])
            yield [modules[name].file for name in circle]


def main() -> int:
    found = [it for crate in sys.argv[1:] for it in circles(read_crate(Path(crate, "src")))]
    for circle in found:
        print(" imports ".join(map(str, circle)))
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
