"""Adds modules and amends others as they are imported. Nothing is loaded before the script asks for it."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Where names come from: "module" or "module:attribute" for all of its names, or a table of name to "module:attribute".
Source = str | Mapping[str, str]


def _public_names(holder: object) -> Sequence[str]:
    return getattr(holder, "__all__", None) or [name for name in dir(holder) if not name.startswith("_")]


class Namespace(ModuleType):
    """A package that takes each name from the first of its sources that has it, or else is a supplied module."""

    def __init__(self, name: str, sources: Sequence[Source]) -> None:
        super().__init__(name)
        vars(self).update(__path__=[], __spec__=ModuleSpec(name, None, is_package=True), _sources=sources)

    def _holders(self) -> Iterator[Any]:
        for source in self._sources:
            yield pkgutil.resolve_name(source) if isinstance(source, str) else source

    def _from_sources(self, name: str) -> list[Any]:
        for holder in self._holders():
            if isinstance(holder, Mapping):
                if name in holder:
                    return [pkgutil.resolve_name(holder[name])]
            elif self._offers(holder, name):
                return [getattr(holder, name)]
        return []

    @staticmethod
    def _offers(holder: Any, name: str) -> bool:
        is_ours = getattr(holder, "__name__", "").startswith(__package__)
        return name in holder.__all__ if is_ours else hasattr(holder, name)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [name for holder in self._holders() for name in self._names_of(holder)]
        child = f"{self.__name__}.{name}"
        found = [] if name.startswith("__") and name not in _FORWARDED else self._from_sources(name)
        if child in _namespaces and (not found or isinstance(found[0], ModuleType)):
            found = [importlib.import_module(child)]
        if not found:
            raise AttributeError(f"module '{self.__name__}' has no attribute '{name}'", name=name, obj=self)
        vars(self)[name] = found[0]
        return found[0]

    def __setattr__(self, name: str, value: object) -> None:
        # Importing the module `ops.arg_scope` must not hide the function of that name.
        if not isinstance(value, Namespace) or value.__name__ != f"{self.__name__}.{name}":
            super().__setattr__(name, value)

    @staticmethod
    def _names_of(holder: object) -> Sequence[str]:
        return list(holder) if isinstance(holder, Mapping) else _public_names(holder)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *self.__all__})


_FORWARDED = ("__version__", "__git_version__", "__compiler_version__", "__internal__", "__operators__")
_namespaces: dict[str, Sequence[Source]] = {}


class _Ready(Loader):
    """A loader of an existing module. Python takes whatever `sys.modules` holds after loading."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._module


class _Amending(Loader):
    def __init__(
        self, loader: Any, amendment: str, around: Callable[[], AbstractContextManager[object]]
    ) -> None:
        self._loader, self._amendment, self._around = loader, amendment, around

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        with self._around():
            self._loader.exec_module(module)
            pkgutil.resolve_name(self._amendment)(sys.modules[module.__name__])


class Importer(MetaPathFinder):
    def __init__(
        self,
        namespaces: Mapping[str, Sequence[Source]],
        amendments: Mapping[str, str],
        substitute: Callable[[str], ModuleType | None],
        around: Mapping[str, Callable[[], AbstractContextManager[object]]],
    ) -> None:
        """`amendments` names the "module:function" that each real module is given once it has been imported.

        `substitute` may answer any other import, and `around` holds a context for the import of an amended module.
        """
        self._amendments, self._substitute, self._around = amendments, substitute, around
        _namespaces.update(namespaces)
        for name in namespaces:
            while "." in (name := name.rpartition(".")[0]):
                if name.startswith(("tensorflow.contrib", "tensorflow.examples")):
                    _namespaces.setdefault(name, ())

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        for name in self._amendments.keys() & sys.modules.keys():
            pkgutil.resolve_name(self._amendments[name])(sys.modules[name])

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        module = Namespace(name, _namespaces[name]) if name in _namespaces else self._substitute(name)
        if module is not None:
            return ModuleSpec(name, _Ready(module), is_package=True)
        spec = PathFinder.find_spec(name, path) if name in self._amendments else None
        if spec is not None:
            spec.loader = _Amending(spec.loader, self._amendments[name], self._around.get(name, nullcontext))
        return spec
