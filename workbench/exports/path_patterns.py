"""The paths that Python code may open or import, read from its text. `*` stands for whatever is computed."""

from __future__ import annotations

import ast
import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

_UNKNOWN = ["*"]
_HOLE = re.compile(r"\{[^{}]*\}|%(\(\w+\))?[-0-9.]*[sdr]")
_SAME_PATH = (
    "Path",
    "PurePath",
    "str",
    "fspath",
    "abspath",
    "realpath",
    "normpath",
    "resolve",
    "absolute",
    "as_posix",
    "expanduser",
)
_LISTING = ("iterdir", "listdir", "scandir", "walk")
_READER = re.compile(r"open|connect|Path|i?glob|listdir|scandir|walk|copy.*|(load|read)(_.*|txt)?")
_READS_ITS_ARGUMENT = re.compile(r"open|Path|i?glob|listdir|scandir|copy(2|file|tree)|read_(?!text).*")
_READ_BY_US = ("artifact", "scenarios")
_MOST_VALUES = 32
_MOST_ASSIGNMENTS = 4
_DEEPEST = 40


@dataclass(frozen=True)
class Pattern:
    text: str
    """From the environment's folder if `is_placed`, and otherwise the end of a path."""
    is_placed: bool
    """Whether the code surely means a file of that folder, as when it starts from `__file__`."""


class Code:
    """Variables are told apart by name alone, which finds too much rather than too little."""

    def __init__(self, root: str, sources: dict[str, str]) -> None:
        self._root = root
        self._trees: dict[str, ast.AST] = {}
        self._assigned: dict[str, list[tuple[str, ast.expr]]] = defaultdict(list)
        self._variables: dict[str, list[str]] = {}
        self.texts: set[str] = set()
        """Every string in it, but for docstrings."""
        self.outside: set[str] = set()
        """Patterns for what it may open beyond the root. Like `opens_any`, it is filled by `patterns`."""
        self.opens_any = False
        """Whether it opens a path of which the text tells nothing."""
        for path, source in sources.items():
            try:
                self._trees[path] = ast.parse(source)
            except (SyntaxError, ValueError, RecursionError):
                continue
            for node in ast.walk(self._trees[path]):
                for name, value in _assignments(node):
                    self._assigned[name].append((path, value))

    def patterns(self) -> set[Pattern]:
        found: set[Pattern] = set()
        for path, tree in self._trees.items():
            for text, is_opened in self._uses(tree, path):
                if f"{self._root}/" in text[1:]:  # Within a command or an address.
                    rests = text.split(f"{self._root}/")[1:]
                    found.update(Pattern(re.split(r"""[\s"']""", rest)[0] or "*", True) for rest in rests)
                    continue
                if is_opened and not text.strip("*"):
                    self.opens_any = True
                elif is_opened and not text.startswith(("/", "*/", "~")):
                    text = f"{self._root}/{text}"
                text = re.sub(r"\*+(/\*+)*", "*", posixpath.normpath(text))
                if f"{text}/".startswith(f"{self._root}/"):
                    found.add(Pattern(text[len(self._root) + 1 :] or "*", True))
                elif text.startswith(("/", "~/")):
                    # Any other is more likely the path of a URL.
                    if is_opened or text.split("/")[1] == self._root.split("/")[1]:
                        self.outside.add(text)
                elif len(re.findall(r"\w", text)) > 1:
                    found.add(Pattern(text.removeprefix("*/"), False))
        return found

    def _uses(self, tree: ast.AST, path: str) -> Iterator[tuple[str, bool]]:
        """Only whole expressions count: `HERE / "data" / "a.csv"` does not use all of `data`."""
        pending = [tree]
        parts: set[ast.AST] = set()
        opened: set[ast.AST] = set()
        while pending:
            node = pending.pop()
            match node:
                case ast.Expr(ast.Constant()):  # A docstring.
                    continue
                case ast.Call(ast.Attribute(ast.Attribute(attr="path"), "insert" | "append"), [*_, added]):
                    # Within the root, the imports say which files count.
                    folders = (each for each in self._values(added, path) if each.startswith("/"))
                    self.outside.update(each for each in folders if not f"{each}/".startswith(f"{self._root}/"))
                    continue
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                yield from ((text, False) for text in _imported(node))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.texts.add(node.value)
            if isinstance(node, ast.Call) and _name(node.func) in ("import_module", "__import__") and node.args:
                for module in self._values(node.args[0], path):
                    yield from ((text, False) for text in _files_of(module))
            if isinstance(node, ast.Call) and _READER.fullmatch(_name(node.func)):
                opened.update([node, *node.args[:1], getattr(node.func, "value", node)])
                if _READS_ITS_ARGUMENT.fullmatch(_name(node.func)) and node.args:
                    yield from ((text, True) for text in self._values(node.args[0], path) if text == "*")
            if isinstance(node, ast.expr) and (values := self._values(node, path)) != _UNKNOWN:
                if node not in parts:
                    yield from ((text, node in opened) for text in values)
                parts.update(_operands(node))
            parts.update(value for name, value in _assignments(node) if self._is_followed(name))
            pending += (child for child in ast.iter_child_nodes(node) if not _is_target(child))

    def _is_followed(self, name: str) -> bool:
        """Whether what the variable holds counts where it is used, and not where it is set."""
        return name not in _READ_BY_US and len(self._assigned[name]) <= _MOST_ASSIGNMENTS

    def _values(self, node: ast.AST, path: str, depth: int = 0) -> list[str]:
        def of(part: ast.AST) -> list[str]:
            return self._values(part, path, depth + 1)

        if depth > _DEEPEST:
            return _UNKNOWN
        match node:
            case ast.Constant(str(text)) if 0 < len(text) < 300 and text.isprintable():
                return [re.sub(r"\?|\[[^]]*\]", "*", _HOLE.sub("*", text))]
            case ast.Name("__file__") | ast.Attribute(attr="__file__"):
                return [path]
            case ast.JoinedStr(pieces):
                return _joined([of(piece) for piece in pieces], "")
            case ast.FormattedValue(value) | ast.BinOp(value, ast.Mod()):
                return of(value)
            case ast.BinOp(left, ast.Div() | ast.Add() as operator, right):
                return _joined([of(left), of(right)], "/" if isinstance(operator, ast.Div) else "")
            case ast.IfExp(_, first, second) | ast.BoolOp(_, [first, second]):
                return [*dict.fromkeys([*of(first), *of(second)])][:_MOST_VALUES]
            case ast.Attribute(value, "parent"):
                return _above(of(value))
            case ast.Subscript(ast.Attribute(value, "parents"), ast.Constant(int(level))):
                return _above(of(value), level + 1)
            case ast.Name() | ast.Attribute():
                return self._variable(_name(node))
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name)), *_]):
                return self._variable(name)
            case ast.Call(function, arguments):
                owner = of(function.value) if isinstance(function, ast.Attribute) else _UNKNOWN
                return _called(_name(function), owner, [of(each) for each in arguments], path)
        return _UNKNOWN

    def _variable(self, name: str) -> list[str]:
        if name not in self._variables:
            self._variables[name] = _UNKNOWN  # For one that is made from itself.
            values = [text for path, node in self._assigned.get(name, ()) for text in self._values(node, path)]
            self._variables[name] = [*dict.fromkeys(values)][:_MOST_VALUES] or _UNKNOWN
        return self._variables[name]


def _called(name: str, owner: list[str], arguments: list[list[str]], path: str) -> list[str]:
    parts = [owner, *arguments] if owner != _UNKNOWN or name in ("glob", "rglob", "joinpath") else arguments
    if name == "files" and len(arguments) < 2:  # Of importlib.resources.
        return [posixpath.dirname(path)]
    if name in ("cwd", "getcwd"):
        return ["."]
    if name == "home":
        return ["~"]
    if name == "format":
        return owner
    if name in ("with_name", "with_suffix") and arguments:
        stems = [posixpath.splitext(each)[0] for each in owner]
        return _joined([_above(owner), *arguments], "/") if name == "with_name" else _joined([stems, *arguments], "")
    if not parts or (name == "join" and owner != _UNKNOWN):
        return _UNKNOWN
    if name == "dirname":
        return _above(parts[0])
    if name == "rglob" and arguments:
        return _joined([owner, [f"*{each}" for each in arguments[0]]], "/")
    if name in _LISTING:
        return _joined([parts[0], _UNKNOWN], "/")
    if name == "glob" and owner == _UNKNOWN and arguments:
        return arguments[0]
    return _joined(parts, "/") if name in (*_SAME_PATH, "join", "joinpath", "glob") else _UNKNOWN


def _joined(parts: list[list[str]], separator: str) -> list[str]:
    combinations = itertools.islice(itertools.product(*parts), _MOST_VALUES)
    texts = (posixpath.join(*each) if separator else "".join(each) for each in combinations)
    return [text if len(text) < 1000 else "*" for text in texts]


def _above(paths: list[str], levels: int = 1) -> list[str]:
    return [posixpath.normpath(path + "/.." * min(levels, 50)) if path.startswith("/") else "*" for path in paths]


def _operands(node: ast.expr) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if isinstance(child, ast.Attribute) and (child is getattr(node, "func", None) or child.attr == "parents"):
            yield child.value


def _is_target(node: ast.AST) -> bool:
    return isinstance(node, (ast.Name, ast.Attribute)) and not isinstance(node.ctx, ast.Load)


def _assignments(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """A parameter may be anything, whatever else of its name is assigned."""
    if isinstance(node, ast.Assign):
        yield from ((_name(target), node.value) for target in node.targets if _name(target))
    elif isinstance(node, ast.AnnAssign) and node.value and _name(node.target):
        yield _name(node.target), node.value
    elif isinstance(node, ast.alias) and node.asname:
        yield node.asname, ast.Name(node.name, ast.Load())
    elif isinstance(node, ast.arg):
        yield node.arg, ast.Constant(None)
    elif isinstance(node, (ast.For, ast.comprehension)) and _name(node.target):
        yield _name(node.target), ast.Constant(None)


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    base = getattr(node, "module", None) or ""
    for module in (base, *(f"{base}.{alias.name}" for alias in node.names if alias.name != "*")):
        yield from _files_of(module)


def _files_of(module: str) -> list[str]:
    stem = module.strip(".").replace(".", "/")
    return [f"{stem}.py", f"{stem}/__init__.py", f"{stem}.*.so"] if stem else []
