import pytest

from rbfkit.dataset.load import load_dataset
from rbfkit.dataset.spec import DataSpec


@pytest.fixture
def write(tmp_path):
    """A function that writes text or bytes to a temporary file and returns its path."""

    def write_file(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def load(write):
    """A function that writes `content` to a temporary file and loads it as a dataset."""

    def load_content(content, name="t.csv", target="class", fold_column=None, order_by=None, **settings):
        spec = DataSpec(path=write(content, name), target=target, **settings)
        return load_dataset(spec, fold_column=fold_column, order_by=order_by)

    return load_content


@pytest.fixture
def load_columns(load):
    """A function that loads `columns` as a dataset, with defaults for a feature `x` and a target `class`."""

    def load_column_dict(columns, **settings):
        row_count = len(next(iter(columns.values())))
        table = {
            "x": [row + 0.5 for row in range(row_count)],
            "class": ("ab" * row_count)[:row_count],
            **columns,
        }
        rows = [table, *zip(*table.values(), strict=True)]
        return load("".join(",".join(f'"{value}"' for value in row) + "\n" for row in rows), **settings)

    return load_column_dict
