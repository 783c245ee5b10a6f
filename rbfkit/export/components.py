"""Lowering of a component, built-in or plugin, by tracing its `exported` method."""

from typing import Any

from rbfkit.components.contracts import Activation, Arrays, Basis, Reducer, Traced, is_declared_with
from rbfkit.export.tracing import Tracer
from rbfkit.registry.checked_calls import call_component, make_component_error


def lower_basis(basis: Basis, r2: Tracer) -> Traced:
    return _check_traced(basis, _call_exported(basis, ["__call__"], r2), r2.op.width)


def lower_reducer(reducer: Reducer, X: Tracer, fitted: Arrays) -> Traced:
    return _check_traced(reducer, _call_exported(reducer, ["transform"], X, fitted), None)


def lower_activation(activation: Activation, outputs: Tracer, fitted: Arrays) -> dict[str, Traced]:
    pair = _call_exported(activation, ["probabilities", "decide"], outputs, fitted)
    if not isinstance(pair, tuple) or len(pair) != 2:
        message = "must return the probabilities and the decisions from `exported`"
        raise make_component_error(activation, message)
    probabilities, decisions = (_check_traced(activation, part, outputs.op.width) for part in pair)
    return {"probabilities": probabilities, "decided": decisions}


def _call_exported(component: Basis | Reducer | Activation, method_names: list[str], *arguments: Any) -> Any:
    """Return the result of `component.exported`, which is the traceable form of the methods `method_names`.

    An inherited `exported` is rejected if a subclass overrides one of these methods.
    """
    is_current = all(is_declared_with(component, "exported", name) for name in method_names)
    if not is_current or (result := call_component(component, component.exported, *arguments)) is None:
        hint = f"Give its class the method `exported`, or use another {component.kind}"
        raise make_component_error(component, f"has no exported form. {hint}")
    return result


def _check_traced(component: Basis | Reducer | Activation, result: Any, width: int | None) -> Tracer:
    """Return `result` if it is a `Tracer` with `width` columns. None accepts any positive width."""
    if not isinstance(result, Tracer) or not result.op.width or width not in (None, result.op.width):
        columns = f", with {width} columns" if width else ""
        message = f"must return from `exported` a value computed from its argument{columns}"
        raise make_component_error(component, message)
    return result
