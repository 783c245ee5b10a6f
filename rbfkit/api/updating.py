"""`rbfkit update`: update a model with a file of new rows, and save it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rbfkit.api.models import detect_drift
from rbfkit.data.features import Dialect
from rbfkit.data.findings import Finding
from rbfkit.dataset.load import read_labeled_dataset
from rbfkit.files import check_output_path, write_atomically
from rbfkit.network.model import Model
from rbfkit.network.model_file import serialize_model
from rbfkit.training.incremental.checks import BatchSource, check_batch, warn_if_undersized
from rbfkit.training.incremental.classes import align_outputs
from rbfkit.training.incremental.duplicate_batches import record_batch
from rbfkit.training.incremental.update import check_updatable, update_model


@dataclass(frozen=True)
class Update:
    model: str
    rows: int  # of the batch
    total_rows: int
    hidden_nodes: int
    new_nodes: int
    new_classes: list[str]
    new_categories: dict[str, list[str]]  # by column
    holds_rows: bool


def update_file(
    model: Model, path: Path, dialect: Dialect, out: Path, weights: str | None, force: bool
) -> tuple[Update, list[Finding]]:
    """Update `model` from the labeled file at `path`, write it to `out`, and return a summary."""
    check_output_path(out, "model")
    check_updatable(model)
    weight_column, group_column = model.provenance.get("weights"), model.provenance.get("groups")
    read_rows = partial(read_labeled_dataset, extend_categories=True, groups=group_column)
    dataset = read_rows(path, model.columns, model.task, dialect, model.dialect, weights, weight_column)
    findings = [*dataset.findings, *detect_drift(model, dataset.features, path, force)]
    if group_column and dataset.groups is None:
        message = (
            f"Training rows were grouped by {group_column!r}, which these lack, so each row counts as a "
            "group. Add the column if you will share the model."
        )
        findings.append(Finding("source", message, level="warning"))
    batch = align_outputs(dataset, model.task)
    if not force:
        check_batch(model, batch, BatchSource(str(path), "--force", row_offset=1))
    updated = record_batch(update_model(model, batch), model, batch)
    warn_if_undersized(model, updated)
    write_atomically(out, serialize_model(updated))
    categories = {
        after.name: list(after.dictionary[len(before.dictionary) :])
        for before, after in zip(model.columns, updated.columns, strict=True)
        if after.kind == "categorical" and before.categories != after.categories
    }
    update = Update(
        model=str(out),
        rows=len(dataset),
        total_rows=updated.provenance["rows"],
        hidden_nodes=updated.node_count,
        new_nodes=updated.node_count - model.node_count,
        new_classes=list(map(str, dataset.task.output_names[len(model.task.output_names) :])),
        new_categories=categories,
        holds_rows=updated.can_reveal_rows,
    )
    return update, findings
