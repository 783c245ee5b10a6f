"""Map a component's name to its class, among built-ins, installed packages, local files and scripts."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Self

from rbfkit.components.contracts import HOOK_BY_KIND, Component
from rbfkit.errors import RbfkitError, SettingError, format_suggestion, warn_user
from rbfkit.registry import builtin, loading
from rbfkit.registry.loading import LOCAL_MODULE_PREFIX, RegistryEntry
from rbfkit.version import __version__

BUILTIN_PACKAGE = "rbfkit"


@dataclass(frozen=True)
class Registry:
    entries: tuple[RegistryEntry, ...] = ()
    load_errors: dict[str, str] = field(default_factory=dict)  # package to error
    failed_modules: frozenset[str] = frozenset()  # their top-level modules, whose classes are ignored

    def with_files(self, paths: Iterable[str | Path]) -> Self:
        """Return this registry extended with the components of the local plugin files at `paths`."""
        entries = list(self.entries)
        for path in paths:
            for entry in loading.load_file_entries(Path(path)):
                if conflicts := [e for e in entries if _has_same_name(e, entry.component) and e != entry]:
                    raise RbfkitError(
                        f"{path}: the {entry.component.kind} name {entry.component.name!r} is already "
                        f"taken by {conflicts[0].package}. Rename the one in this file."
                    )
                if entry not in entries:
                    entries.append(entry)
        return type(self)(tuple(entries), self.load_errors, self.failed_modules)

    def find(self, kind: type[Component], name: str) -> RegistryEntry:
        """Return the entry of this `kind` and `name`. A built-in takes precedence over any plugin."""
        candidates = [entry for entry in self.entries if issubclass(entry.component, kind)]
        matches = [entry for entry in candidates if entry.component.name == name]
        if len(matches) > 1 and matches[0].package != BUILTIN_PACKAGE:
            raise SettingError(format_name_conflict(matches))
        if len(matches) > 1:
            warn_user(format_name_conflict(matches), stacklevel=2)
        subclasses = loading.iter_named_subclasses(kind, name)
        unregistered = [c for c in subclasses if c.__module__.partition(".")[0] not in self.failed_modules]
        script_classes = [c for c in unregistered if c.__module__ == "__main__"]
        if matches and any(c is not matches[0].component for c in script_classes):
            message = f"The {kind.kind} {name!r} is {matches[0].package}'s. To use your own class, rename it."
            warn_user(message, stacklevel=2)
        if matches:
            return matches[0]
        if unregistered:
            newest = unregistered[-1]  # as when a notebook cell is rerun
            try:
                loading.check_component_class(newest)
            except TypeError as error:
                raise SettingError(f"{error}.") from None
            return RegistryEntry(newest, newest.__module__, None)
        hint = format_suggestion(name, [entry.component.name for entry in candidates])
        hint += " If a plugin has it, install that or name its file (`plugins:`, --plugin)."
        for package, message in self.load_errors.items():
            hint += f" The plugin {package} failed to load: {message}"
        raise SettingError(f"there is no {kind.kind} {name!r}. {hint}")

    def find_name_conflicts(self) -> list[list[RegistryEntry]]:
        """Return each group of two or more entries with the same kind and name."""
        groups = [[e for e in self.entries if _has_same_name(e, entry.component)] for entry in self.entries]
        return [g for entry, g in zip(self.entries, groups, strict=True) if len(g) > 1 and g[0] is entry]


def format_name_conflict(conflicts: list[RegistryEntry]) -> str:
    first = conflicts[0]
    is_builtin = first.package == BUILTIN_PACKAGE
    outcome = "The built-in one is used." if is_builtin else "Uninstall or rename one of them."
    packages = " and ".join(entry.package for entry in conflicts)
    return f"{packages} each have a {first.component.kind} {first.component.name!r}. {outcome}"


@cache
def load_builtin_registry() -> Registry:
    return Registry(tuple(loading.collect_entries(builtin, BUILTIN_PACKAGE, __version__)))


@cache
def load_installed_registry() -> Registry:
    entries = list(load_builtin_registry().entries)
    load_errors, failed_modules = {}, set()
    # One at a time, because pluggy's own loader stops at the first plugin that fails.
    for point in sorted(entry_points(group="rbfkit"), key=lambda point: point.name):
        try:
            entries += loading.load_package_entries(point)
        except (Exception, SystemExit) as error:
            load_errors[point.dist.name if point.dist else point.name] = loading.format_exception(error)
            failed_modules.add(point.value.partition(":")[0].partition(".")[0])
    return Registry(tuple(entries), load_errors, frozenset(failed_modules))


def find_package_name(component: type[Component]) -> str:
    """Return the package, local file or module that defines `component`, also in a worker process."""
    module = component.__module__
    if module.startswith(LOCAL_MODULE_PREFIX):
        return f"{module.removeprefix(LOCAL_MODULE_PREFIX).partition('_')[2]}.py"
    entries = load_installed_registry().entries
    return next((entry.package for entry in entries if entry.component is component), module)


def check_unique_name(component: type[Component]) -> None:
    """Raise SettingError if the name of `component` would deserialize to a different class."""
    name = getattr(component, "name", None)
    entries = load_installed_registry().entries
    registered = [entry.component for entry in entries if name and _has_same_name(entry, component)]
    if component in registered:
        return
    kind = next(kind for kind in HOOK_BY_KIND if issubclass(component, kind))
    subclasses = loading.iter_named_subclasses(kind, str(name))
    siblings = [cls for cls in subclasses if cls.__module__ == component.__module__]
    is_shadowed = siblings and siblings[-1].__name__ != component.__name__
    if registered or is_shadowed or "name" not in vars(component):
        raise SettingError(f'give the class {component.__name__} a name of its own: `name = "..."`.')


def _has_same_name(entry: RegistryEntry, component: type[Component]) -> bool:
    return (entry.component.kind, entry.component.name) == (component.kind, component.name)
