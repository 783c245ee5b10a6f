"""The ONNX nodes for the operations on text. They read token strings as int32 bytes, (rows, length)."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from onnx import TensorProto

from rbfkit.data.tokenization import MAX_NUMBER_LENGTH
from rbfkit.export.text_ops import NumberSearch, TermProjection

type AddNode = Callable[..., str]  # `_OnnxBuilder.add_node`

DOUBLE = TensorProto.DOUBLE
ROW_AXIS, POSITION_AXIS = np.array([0]), np.array([1])
SPACE, COMMA, POINT, ZERO, NINE = map(float, b" ,.09")


def emit_text_op(node: AddNode, reader: TermProjection | NumberSearch, tokens: str) -> str:
    if isinstance(reader, TermProjection):
        return _emit_projection(node, reader, tokens)
    return _emit_number_search(node, reader, tokens)


def _emit_projection(node: AddNode, projection: TermProjection, tokens: str) -> str:
    counts = node("Cast", _emit_pattern_counts(node, projection.patterns, tokens), to=DOUBLE)
    frequencies = node("Add", node("Min", counts, 1.0), node("Log", node("Max", counts, 1.0)))
    weights = node("Mul", frequencies, projection.idf.astype(float))
    products = node("MatMul", weights, projection.coefficients.astype(float))
    if projection.components.size:
        selected = node("Gather", weights, projection.component_terms, axis=1)
        products = node(
            "Concat", products, node("MatMul", selected, projection.components.astype(float)), axis=1
        )
    else:
        products = node("Pad", products, np.array([0, 0, 0, projection.components.shape[1]]))
    norms = node("Sqrt", node("Mul", node("ReduceSumSquare", weights, POSITION_AXIS), 2.0))
    return node("Div", products, node("Max", norms, 1e-300))


def _emit_pattern_counts(node: AddNode, patterns: list[str], tokens: str) -> str:
    """Return (rows, patterns): the occurrences of each pattern, as an n-gram of bytes."""
    encoded = [pattern.encode() for pattern in patterns]
    lengths = np.array(list(map(len, encoded)))
    order = np.argsort(lengths, kind="stable").tolist()
    counts = node(
        "TfIdfVectorizer",
        node(
            "Pad", tokens, np.array([1, 0, 0, 0])
        ),  # an extra row, since the operator rejects an empty batch
        mode="TF",
        min_gram_length=1,
        max_gram_length=int(lengths.max()),
        max_skip_count=0,
        pool_int64s=list(b"".join(encoded[index] for index in order)),
        ngram_counts=np.bincount(lengths, lengths).cumsum().astype(int)[:-1].tolist(),
        ngram_indexes=order,
    )
    return node("Slice", counts, np.array([1]), np.array([np.iinfo(np.int64).max]), ROW_AXIS)


def _emit_number_search(node: AddNode, search: NumberSearch, tokens: str) -> str:
    patterns = [pattern.encode() for pattern in search.patterns]
    left, right = MAX_NUMBER_LENGTH + 2, max(map(len, patterns)) + 1
    padded = node("Pad", node("Cast", tokens, to=DOUBLE), np.array([0, left, 0, right]))

    def shift(tensor: str, offset: int) -> str:
        """Return (rows, length): for each position the padded `tensor`'s value `offset` positions later."""
        return node("Slice", tensor, np.array([left + offset]), np.array([offset - right]), POSITION_AXIS)

    space_counts = _emit_running_count(node, node("Equal", padded, SPACE))
    is_unclaimed = _emit_conjunction(  # the space after a number, since no other token ends in a digit
        node,
        node("Equal", shift(padded, 0), SPACE),
        node("LessOrEqual", ZERO, shift(padded, -1)),
        node("LessOrEqual", shift(padded, -1), NINE),
        node("Less", shift(space_counts, -left), shift(space_counts, -1)),  # within MAX_NUMBER_LENGTH
    )
    numbers = []
    for pattern in patterns:
        equalities = (
            node("Equal", shift(padded, offset), float(byte)) for offset, byte in enumerate(pattern, 1)
        )
        is_match = _emit_conjunction(node, is_unclaimed, *equalities)
        is_unclaimed = node("And", is_unclaimed, node("Not", is_match))
        matches = node("Cast", is_match, to=DOUBLE)
        indices = node("Add", node("ArgMax", matches, axis=1), left - 1 - np.arange(MAX_NUMBER_LENGTH))
        number = _emit_number(node, node("GatherElements", padded, indices, axis=1))
        numbers.append(
            node("Where", node("Less", 0.0, node("ReduceSum", matches, POSITION_AXIS)), number, np.nan)
        )
    return node("Concat", *numbers, axis=1)


def _emit_number(node: AddNode, reversed_bytes: str) -> str:
    """Return (rows, 1): `parse_number` of the token with whose last byte `reversed_bytes` starts."""

    def count(mask: str) -> str:
        return node("ReduceSum", node("Cast", mask, to=DOUBLE), POSITION_AXIS)

    is_in_token = node("Equal", _emit_running_count(node, node("Equal", reversed_bytes, SPACE)), 0.0)
    is_digit = node("And", is_in_token, node("LessOrEqual", ZERO, reversed_bytes))
    is_mark = node("And", is_in_token, node("Not", is_digit))
    powers = node("Pow", 10.0, node("Sub", _emit_running_count(node, is_digit), 1.0))
    digit_values = node("Where", is_digit, node("Mul", node("Sub", reversed_bytes, ZERO), powers), 0.0)
    decimal_count = count(node("Equal", _emit_running_count(node, is_mark), 0.0))
    ends_in_comma_group = node("Equal", node("Gather", reversed_bytes, np.array([3]), axis=1), COMMA)
    has_several_points = node("Less", 1.0, count(node("And", is_mark, node("Equal", reversed_bytes, POINT))))
    is_grouped = node(
        "And", node("Equal", decimal_count, 3.0), node("Or", ends_in_comma_group, has_several_points)
    )
    is_integer = node("Or", node("Equal", count(is_mark), 0.0), is_grouped)
    scale = node("Where", is_integer, 1.0, node("Pow", 10.0, decimal_count))
    return node("Div", node("ReduceSum", digit_values, POSITION_AXIS), scale)


def _emit_running_count(node: AddNode, mask: str) -> str:
    return node("CumSum", node("Cast", mask, to=DOUBLE), np.array(1))


def _emit_conjunction(node: AddNode, *masks: str) -> str:
    return reduce(lambda first, second: node("And", first, second), masks)
