"""Load components from a package, a local file or a script, each with a version that changes on edits."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from importlib.metadata import EntryPoint
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import cloudpickle
import pluggy

from rbfkit.components.contracts import HOOK_BY_KIND, Activation, ColumnEncoder, Component, Encoder
from rbfkit.components.encoders import Text
from rbfkit.errors import RbfkitError, format_suggestion
from rbfkit.registry import hooks
from rbfkit.registry.hashing import hash_code

LOCAL_MODULE_PREFIX = "_rbfkit_file_"  # followed by the digest, `_` and the stem


@dataclass(frozen=True)
class RegistryEntry:
    component: type[Component]
    package: str  # or the local file's name
    source_version: str | None  # the package's version or the file's hash; None for a class in a script

    @property
    def version(self) -> str:
        """The source version or, for a class in a script, a hash, computed on demand since it can be slow."""
        return hash_code(self.component) if self.source_version is None else self.source_version


def collect_entries(plugin: object, package: str, version: str) -> list[RegistryEntry]:
    """Return an entry for each class that the hooks of `plugin` return."""
    manager = pluggy.PluginManager("rbfkit")
    manager.add_hookspecs(hooks)
    manager.register(plugin)
    for caller in manager.get_hookcallers(plugin) or ():
        if not caller.has_spec():
            hint = format_suggestion(caller.name, HOOK_BY_KIND.values())
            raise TypeError(f"there is no hook {caller.name}. {hint}")
    entries = []
    for kind, hook in HOOK_BY_KIND.items():
        for classes in getattr(manager.hook, hook)():
            is_list = isinstance(classes, list | tuple)
            if not is_list or not all(inspect.isclass(cls) and issubclass(cls, kind) for cls in classes):
                expected = f"a list of subclasses of rbfkit.{kind.__name__}"
                raise TypeError(f"{hook} must return {expected}, not {classes!r}")
            entries += [RegistryEntry(component, package, version) for component in dict.fromkeys(classes)]
    if not entries:
        raise TypeError(
            "it offers no component. Return its classes from a function marked @rbfkit.hookimpl "
            f"and named one of {', '.join(HOOK_BY_KIND.values())}"
        )
    return entries


def check_component_class(component: type[Component]) -> None:
    """Raise TypeError for an incomplete class, which would otherwise fail in the middle of a study."""
    name = getattr(component, "name", None)
    missing = sorted(component.__abstractmethods__)
    if not isinstance(name, str) or name in ("", "tune"):
        missing.append('a name (write `name = "..."`, with no annotation)')
    task = getattr(component, "task", None)
    if issubclass(component, Activation) and task not in ("single-label", "multi-label"):
        missing.append('`task = "single-label"` or `task = "multi-label"`')
    if issubclass(component, Encoder):
        if component is not Text and not issubclass(component, ColumnEncoder):
            missing.append("the base class rbfkit.ColumnEncoder")
        if getattr(component, "reads", None) not in ("strings", "numbers"):
            missing.append('`reads = "strings"` or `reads = "numbers"`')
    if missing:
        raise TypeError(f"{component.__name__} lacks {', '.join(missing)}")
    if reserved := sorted(component.model_fields.keys() & {"choose", *component.__class_vars__}):
        raise TypeError(
            f"{component.__name__} has a setting `{reserved[0]}`, a name that rbfkit reserves. Rename it or, "
            "to override rbfkit's attribute, remove its annotation"
        )
    component.model_rebuild()


def load_package_entries(entry_point: EntryPoint) -> list[RegistryEntry]:
    distribution = entry_point.dist
    package, version = (distribution.name, distribution.version) if distribution else (entry_point.name, "")
    with redirect_stdout(sys.stderr):  # standard output may be JSON or CSV
        plugin = entry_point.load()
    source = getattr(sys.modules[entry_point.module.partition(".")[0]], "__file__", None)
    # A package installed from a directory can change without a new version, and must not resume an old run.
    if source and distribution and distribution.read_text("direct_url.json"):
        module_path = Path(source)
        files = sorted(module_path.parent.rglob("*.py")) if module_path.stem == "__init__" else [module_path]
        version += f"+{_hash_bytes(b''.join(file.read_bytes() for file in files))[:8]}"
    return _check_entries(collect_entries(plugin, package, version))


def load_file_entries(path: Path) -> list[RegistryEntry]:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise RbfkitError(f"Cannot read the plugin {path}: {error.strerror}. Check the path.") from error
    # The module name includes the content hash, so a file is executed again only after an edit.
    name = f"{LOCAL_MODULE_PREFIX}{_hash_bytes(source)}_{path.stem.replace('.', '_')}"
    file = str(path.resolve())
    try:
        if name not in sys.modules:
            spec = spec_from_file_location(name, file, loader=SourceFileLoader(name, file))
            assert spec
            module = sys.modules[name] = module_from_spec(spec)
            try:
                with redirect_stdout(sys.stderr):
                    exec(compile(source, file, "exec"), module.__dict__)
            except BaseException:
                del sys.modules[name]
                raise
            cloudpickle.register_pickle_by_value(module)  # workers cannot import it
        return _check_entries(collect_entries(sys.modules[name], path.name, _hash_bytes(source)))
    except (Exception, SystemExit) as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        location = f" at line {lines[-1]}" if lines else ""
        raise RbfkitError(f"The plugin {path} failed to load{location}: {format_exception(error)}") from error


def format_exception(error: BaseException) -> str:
    """Return the exception's type and message as a sentence."""
    message = f"{type(error).__name__}: {error}"
    return message if message.endswith((".", "?")) else f"{message}."


def iter_named_subclasses(kind: type[Component], name: str) -> Iterator[type[Component]]:
    """Yield the subclasses called `name` that a script or notebook defined, excluding local plugin files."""
    for component in kind.__subclasses__():
        if vars(component).get("name") == name and not component.__module__.startswith(LOCAL_MODULE_PREFIX):
            yield component
        yield from iter_named_subclasses(component, name)


def _check_entries(entries: list[RegistryEntry]) -> list[RegistryEntry]:
    for entry in entries:
        check_component_class(entry.component)
    return entries


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
