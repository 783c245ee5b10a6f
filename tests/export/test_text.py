"""Exports of models with text columns match the model, on any script and on odd input."""

import re
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.exports import (
    STRICT_COMPILER,
    assert_export_agrees,
    compile_library,
    needs_onnxruntime,
    parametrize_formats,
    run_c,
    run_onnx,
)

import rbfkit
from rbfkit.data import tokenization
from rbfkit.data.missing_values import add_missing_values
from rbfkit.export.c_characters import HANGUL_SYLLABLES, Alphabet
from rbfkit.export.c_text import MAX_COUNTED_TERMS
from rbfkit.export.graph import sort_topologically
from rbfkit.export.program import lower_model
from rbfkit.preprocessing.encoders.text import TextEncoder

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")

WORDS = [
    "café", "straße", "manager", "clerk", "ii", "i", "v", "don't", "banana", "ωμέγας", "привет", "हिन्दी",
    "很好吃", "東京", "ภาษาไทย", "한국어", "좋다", "カタカナ", "👍", "€", "50%", "null", "na", "9999", "𐐨𐐩",
    *("".join(np.random.default_rng(seed).choice(list("abcdefghijklmnop"), 7)) for seed in range(35)),
]  # fmt: skip
ODD_STRINGS = [
    None, "", " \t\u3000", "NA", "na", " n/A ", "#N/A", "NuLl", "null null", "?", "??", "<NA>", "!!!",
    "nan.", "Unknown", " UNKNOWN\u00a0", "STRASSE", "straße!", "-9999", "-9999.0", "-9.999e3", "9999", "0",
    "-9999e", "CAFÉ", "cafe\u0301", "ＣＡＦＥ １２.５ｋｇ", "𝐜𝐥𝐞𝐫𝐤", "ΩΜΈΓΑΣ", "𐐀𐐁", "ｶﾀｶﾅ ㌀", "ﷺ",
    "don’t ba\u00adnana", "很好吃東京", "ภาษาไทย๑๒", "한국어 좋다", "힣가", "👍🏽👍️",
    "bananana banana banana", "☃clerk☃", "clerkжclerk", "Clerk I", "I clerk", "I", "V.", "clerk v ...",
    "Manager Ⅱ", "ii kg", "iii", "viiii", "ii2", "2ii", "clerk i kg", "1,5 kg", "190,120 kg", "190.120 kg",
    "1.234.567kg", "1,234.5 kg", "1.234,567 kg", "7. kg", "3..4 kg", ".5kg", "٤٢ kg", "½ kg", "12 kgs",
    "8 3 kg 4 kg 6", "123456789012345 kg", "1234567890123456 kg 5 kg", "0.0000000000005", "30 元 7 kg",
    '*/ """ \\ ??/ {{ x }}', " ".join(WORDS * 20), "a" * 5000, "7" * 5000 + " kg",
]  # fmt: skip
SPEC = {"hidden_nodes": 6, "linear": True}
AVERAGE = {"members": [{"network": SPEC}, {"network": SPEC | {"basis": "laplacian"}}]}


def make_table(row_count=200):
    """Return a table with two text columns, and a number that depends on their words and numbers."""
    rng = np.random.default_rng(0)
    indices, effects = rng.integers(len(WORDS), size=(row_count, 7)), rng.normal(size=len(WORDS))
    masses, prices = rng.uniform(0, 9, row_count) ** 6, rng.integers(1, 60, row_count)
    reviews = [
        f"{' '.join(WORDS[index] for index in row[:5])} {mass:,.1f}kg {price}元 {price % 7}"
        for row, mass, price in zip(indices, masses, prices, strict=True)
    ]
    titles = [f"{WORDS[first]} {WORDS[second]}" for first, second in indices[:, 5:]]
    X = pd.DataFrame({"size": rng.normal(size=row_count), "review": reviews, "title": titles})
    X["color"] = rng.choice(["red", "blue"], row_count)
    X.loc[::15, "review"] = None
    return X, effects[indices].sum(axis=1) + masses / 1e5 + prices / 20 + X["size"].to_numpy()


def make_odd_rows(strings=ODD_STRINGS):
    X = make_table()[0][: len(strings)]
    return X.assign(review=pd.Series(strings, dtype=object), title=pd.Series(strings[::-1], dtype=object))


def declare_missing_values(estimator):
    columns = add_missing_values(estimator.model_.columns, ["unknown", "Straße", "-9999", "0"])
    estimator.model_ = replace(estimator.model_, columns=columns)
    return estimator


def list_text_encoders(estimator):
    return [part for part in estimator.model_.networks[0].encoder.encoders if isinstance(part, TextEncoder)]


@pytest.fixture(scope="module")
def regressor():
    """A model with components, numbers, a missing flag and declared missing values."""
    estimator = rbfkit.RBFRegressor(SPEC | {"expand": True}, random_state=0).fit(*make_table())
    return declare_missing_values(estimator)


@pytest.fixture(scope="module")
def classifier():
    X, y = make_table()
    return declare_missing_values(rbfkit.RBFClassifier(SPEC, random_state=0).fit(X, y > np.median(y)))


@pytest.fixture(scope="module", params=["small", "average", "targets"])
def case_estimator(request):
    X, y = make_table()
    if request.param == "targets":
        return rbfkit.RBFRegressor(SPEC, random_state=0).fit(X, np.c_[y, y + X["size"] ** 2])
    classifier = rbfkit.RBFClassifier(AVERAGE, random_state=0).fit(
        X, np.digitize(y, np.quantile(y, [0.3, 0.7]))
    )
    return classifier.distill(X, hidden_nodes=4) if request.param == "small" else classifier


def test_regressor_has_every_text_feature(regressor):
    review, title = list_text_encoders(regressor)
    assert set(review.numbers.units) >= {"kg", "元", ""}
    assert review.has_missing_flag and review.components.size and review.coefficients.any()
    assert review.vocabulary.ngram_count > 2 * MAX_COUNTED_TERMS
    assert not title.numbers.units


@parametrize_formats
def test_export_matches_model_on_odd_strings(regressor, suffix):
    assert_export_agrees(regressor, make_odd_rows(), suffix)


@parametrize_formats
def test_export_matches_other_model_types(case_estimator, suffix):
    assert_export_agrees(case_estimator, make_odd_rows(), suffix)


def test_members_share_text_operations():
    X, y = make_table()
    model = rbfkit.RBFClassifier(AVERAGE, random_state=0).fit(X, y > np.median(y)).model_
    kinds = [op.kind for op in sort_topologically(lower_model(model, 0.9).results.values())]
    assert (kinds.count("terms"), kinds.count("numbers")) == (4, 1)


@parametrize_formats
def test_export_handles_empty_vocabulary(suffix):
    words = [chr(0x4E00 + index) for index in range(300)]
    X = pd.DataFrame(
        {"note": [" ".join(words[index::100]) for index in range(100)], "size": np.arange(100.0)}
    )
    estimator = rbfkit.RBFRegressor(SPEC, random_state=0).fit(X, np.sin(X["size"] / 30))
    assert not list_text_encoders(estimator)[0].vocabulary.terms
    assert_export_agrees(estimator, X[:5], suffix)


def test_c_reads_invalid_utf8_as_replacement_characters(classifier):
    rng = np.random.default_rng(0)
    pieces = [
        b"clerk",
        b" ",
        b"\xc3",
        b"\xa9",
        b"\xe6\x9d",
        b"\xb1",
        b"\xed\xa0",
        b"\xf0\x9f",
        b"\xf4\x90",
        b"\xff",
    ]
    pieces += [b"\xc0\xae", b"\xe0\x80", b" i", b"12", b" kg"]
    strings = [b"".join(pieces[index] for index in rng.integers(len(pieces), size=6)) for _ in range(150)]
    classifier.export("model.c", with_rows=True, precision="double")
    actual = run_c(compile_library(), make_odd_rows(strings), np.float64)["probabilities"]
    expected = classifier.predict_proba(
        make_odd_rows([string.decode(errors="replace") for string in strings])
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


BOUNDS_DRIVER = r"""
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"

int main(void)
{
    static const char *const pieces[] = {"\xf0\x9f\x91", "\xe6", "\xc3", "\xff", "1,", "7", " i", " kg",
                                         "-9e", "\xef\xb7\xba", "\xed\x9e\xa3", "\xf4\x8f\xbf\xbf", "NA"};
    for (int trial = 0; trial < 500; trial++) {
        char buffer[4096] = "";
        float row[MODEL_INPUTS] = {0}, out[MODEL_OUTPUTS];
        for (int i = trial % 100 ? trial % 6 : 500; i > 0; i--) strcat(buffer, pieces[rand() % 13]);
        char *text = strcpy(malloc(strlen(buffer) + 1), buffer);
        const char *texts[MODEL_INPUTS] = {0, text, trial % 2 ? text : 0};
        model_predict(row, texts, out);
        free(text);
        if (!isfinite(out[0])) return 1;
    }
    return 0;
}
"""


def test_c_stays_within_bounds_under_sanitizers(classifier):
    classifier.export("model.c", with_rows=True)
    Path("main.c").write_text(BOUNDS_DRIVER)
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run([*STRICT_COMPILER, *flags, "main.c", "model.c", "-lm", "-o", "main"], check=True)
    subprocess.run(["./main"], check=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert re.findall("^#.*", Path("model.c").read_text(), re.M) == [
        "#include <math.h>",
        '#include "model.h"',
    ]


def test_folding_tables_match_tokenizer_on_every_character():
    alphabet = Alphabet(token for word in WORDS for token in tokenization.split_tokens(word))
    tables = {name: array.tolist() for name, array in alphabet.build_folding_tables().items()}
    planes = np.repeat(np.arange(17), np.diff(tables["plane_starts"]))
    codes = np.r_[: HANGUL_SYLLABLES.start, HANGUL_SYLLABLES.stop : 0x20000, 0x20000 : sys.maxunicode : 61]
    starts = (planes << 16) + tables["range_starts"]
    ranges, strings = starts.searchsorted(codes, "right") - 1, "".join(map(chr, tables["folded_strings"]))
    for code, index, start in zip(codes.tolist(), ranges.tolist(), starts[ranges].tolist(), strict=True):
        offset, is_increasing = divmod(tables["range_values"][index], 2)
        actual = strings[offset : strings.index("\0", offset)]
        expected = "".join(map(chr, alphabet.encode(tokenization.fold_character(chr(code)))))
        if is_increasing:
            actual = chr(ord(actual) + code - start)
        assert actual == expected or actual == re.sub(r"([ ?])\1+", r"\1", expected), hex(code)


def test_python_export_takes_scalars_and_needs_only_numpy(regressor):
    regressor.export("model.py", with_rows=True)
    imports = set(re.findall(r"^\s*(?:from|import) (\w+)", Path("model.py").read_text("utf-8"), re.M))
    assert imports - sys.stdlib_module_names == {"numpy"}
    predict = runpy.run_path("model.py")["predict"]
    row = {"size": 1.0, "review": "Café \ud800 3 kg", "title": None, "color": "red"}
    expected = regressor.predict(pd.DataFrame([row], dtype=object))
    assert predict(row) == pytest.approx(expected, abs=1e-5)
    assert predict({name: [] for name in row}).shape == (0,)


@needs_onnxruntime
def test_onnx_takes_empty_batch_and_only_missing_values(regressor):
    notes = regressor.export("model.onnx", with_rows=True).notes
    assert "`text_encoder`" in notes[0]
    assert run_onnx("model.onnx", make_odd_rows()[:0])["predicted"].shape == (0,)
    X = make_odd_rows([None, ""])
    assert run_onnx("model.onnx", X)["predicted"] == pytest.approx(regressor.predict(X), abs=1e-5)


def test_verification_detects_wrong_text_features(regressor, monkeypatch):
    exported = TextEncoder.exported

    def export_with_flat_idf(encoder, batch):
        vocabulary = replace(encoder.vocabulary, idf=np.ones_like(encoder.vocabulary.idf))
        return exported(replace(encoder, vocabulary=vocabulary), batch)

    monkeypatch.setattr(TextEncoder, "exported", export_with_flat_idf)
    with pytest.raises(rbfkit.RbfkitError, match="differs from the model"):
        regressor.export("model.py", with_rows=True)


@parametrize_formats
def test_export_omits_background_strings(suffix):
    X, y = make_table()
    X.loc[::2, "title"] = "Frequent Secret Title"
    estimator = rbfkit.RBFClassifier(SPEC, random_state=0).fit(X, y > np.median(y))
    assert "Frequent Secret Title" in estimator.model_.columns[2].dictionary
    files = estimator.export(f"model.{suffix}", with_rows=True).files
    assert not any(b"Secret" in Path(file).read_bytes() for file in files)
