"""Serializes a study's plans for a worker."""

import pickle
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack

import cloudpickle

from rbfkit.errors import RbfkitError
from rbfkit.registry.pickling import pickle_by_value
from rbfkit.registry.registry import load_installed_registry
from rbfkit.study.plan import Plan

_PICKLE_LOCK = threading.Lock()  # cloudpickle has one registry for all threads


def serialize_plans(plans: Sequence[Plan]) -> bytes:
    """Pickle `plans`, with installed plugins by reference and version, and all other plugins by value."""
    plugins = {name for plan in plans for name in plan.plugin_versions}
    packages = {name: version for name, version in _get_package_versions().items() if name in plugins}
    with _PICKLE_LOCK, ExitStack() as cleanup:
        names = plugins - packages.keys() - cloudpickle.list_registry_pickle_by_value()
        for module in [sys.modules[name] for name in names if name in sys.modules]:
            cloudpickle.register_pickle_by_value(module)
            cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        return pickle.dumps((packages, pickle_by_value(list(plans))))


def deserialize_plans(content: bytes) -> list[Plan]:
    """Load the plans in a worker. Check versions first, since another version may lack the plans' classes."""
    packages, pickled = pickle.loads(content)
    installed_versions, load_errors = _get_package_versions(), load_installed_registry().load_errors
    for name, version in packages.items():
        if name in load_errors:
            raise RbfkitError(f"The plugin {name} failed to load in a worker: {load_errors[name]}")
        if installed_versions.get(name) != version:
            installed = f"{name} {installed_versions[name]}" if name in installed_versions else f"no {name}"
            raise RbfkitError(
                f"A worker has {installed}, but the study uses {name} {version}. "
                "Install the same version everywhere, and restart the processes that loaded another."
            )
    plans: list[Plan] = pickle.loads(pickled)
    return plans


def _get_package_versions() -> dict[str, str]:
    return {entry.package: entry.version for entry in load_installed_registry().entries}
