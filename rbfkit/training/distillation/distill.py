"""Distillation of a model into a small one, with the teacher's output layer and its own intervals."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from rbfkit.dataset.dataset import Dataset
from rbfkit.network.composite import CompositeModel
from rbfkit.network.model import Model
from rbfkit.network.network import Network
from rbfkit.numerics.arrays import Array, make_strided_slice
from rbfkit.numerics.threads import limit_blas_threads
from rbfkit.training.distillation.anonymization import make_shareable
from rbfkit.training.distillation.intervals import distill_distribution
from rbfkit.training.distillation.rare_outputs import can_suppress, mask_rare_outputs
from rbfkit.training.distillation.student_training import TransferSet
from rbfkit.training.partition import group_duplicate_rows
from rbfkit.training.shap_background import add_background

MAX_COMPARED_ROWS = 2000
MIN_STEPS, MAX_STEPS = 300, 4000
MAX_LOST_FRACTION = 0.5  # of the teacher's gain over a constant prediction


def choose_step_count(row_count: int) -> int:
    return int(np.clip(row_count, MIN_STEPS, MAX_STEPS))


def distill_model(teacher: Model, train: Dataset, nodes: int, rng: Generator, with_metadata: bool) -> Model:
    """Return a student with at most `nodes` hidden nodes.

    Any labels of `train` are used only for node statistics and to find rare outputs.
    """
    train = group_duplicate_rows(train)
    is_rare = mask_rare_outputs(teacher, train)
    with limit_blas_threads():
        transfer = TransferSet.from_teacher(teacher, train, 1, rng)
        network = transfer.fit_student(nodes, choose_step_count(len(train)), rng)
        settings = {"teacher": teacher.settings.get("teacher", teacher.settings), "hidden_nodes": nodes}
        fit = _StudentFit(network, transfer, train, is_rare, can_suppress(teacher.task, is_rare))
        build = _build_composite_student if isinstance(teacher, CompositeModel) else _build_student
        student = replace(build(fit, rng, with_metadata), settings=settings)
        if not with_metadata:
            return student
        rows = make_strided_slice(len(transfer.sample), MAX_COMPARED_ROWS)
        features, outputs = transfer.sample.features.take(rows), transfer.sample_outputs[rows]
        lost_fraction = transfer.compute_lost_fraction(outputs, network.compute_outputs(features))
    if lost_fraction > MAX_LOST_FRACTION:
        note = (
            f"The small model is far behind its teacher: it loses {lost_fraction:.0%} of the "
            "teacher's gain over a constant prediction. Use the teacher, or allow more hidden nodes."
        )
        student = replace(student, notes=(note,))
    return student


@dataclass(frozen=True)
class _StudentFit:
    network: Network
    transfer: TransferSet
    train: Dataset
    is_rare: Array  # (outputs,)
    is_rare_suppressed: bool  # whether `network` is constant in the rare outputs

    def select_part(self, part: Model, indices: Array) -> _StudentFit:
        """Return the fit of the outputs `indices`, whose teacher is `part`, on the same rows and nodes."""
        network, transfer = self.network, self.transfer
        has_labels = self.train.Y.size and not np.isnan(self.train.Y[:, indices]).any()
        labels = transfer.sample.Y[:, indices] if has_labels else transfer.sample.Y[:, :0]
        transfer = replace(
            transfer,
            teacher=part,
            sample=replace(transfer.sample, task=part.task, Y=labels),
            sample_outputs=transfer.sample_outputs[:, indices],
        )
        network = replace(network, weights=network.weights.take(indices, axis=1), bias=network.bias[indices])
        return replace(self, network=network, transfer=transfer, is_rare=self.is_rare[indices])


def _build_student(fit: _StudentFit, rng: Generator, with_metadata: bool) -> Model:
    teacher, network, transfer = fit.transfer.teacher, fit.network, fit.transfer
    distribution = teacher.distribution and distill_distribution(teacher, network, transfer, fit.is_rare, rng)
    student = replace(
        teacher,
        networks=(network,),
        ensemble_weights=np.ones(1),
        distribution=distribution,
        notes=(),
        has_default_size=False,
        provenance=_drop_score(teacher.provenance),
    )
    if not with_metadata:
        return student
    return make_shareable(student, fit.train, transfer.sample, fit.is_rare, fit.is_rare_suppressed, rng)


def _build_composite_student(fit: _StudentFit, rng: Generator, with_metadata: bool) -> Model:
    """Divide the student's outputs among submodels, which keep the output layers of the teacher's.

    All submodels use the same rows and random numbers, and so store the same means. Means over different
    subsets of the rows could differ by a single row.
    """
    teacher, parts = fit.transfer.teacher, []
    assert isinstance(teacher, CompositeModel)
    for part, indices in zip(teacher.parts, teacher.part_output_indices, strict=True):
        student = _build_student(fit.select_part(part, indices), deepcopy(rng), with_metadata)
        parts.append(_scale_row_count(student, part.provenance["rows"] / teacher.provenance["rows"]))
    student = replace(
        teacher,
        submodels=tuple(parts),
        columns=parts[0].columns,
        notes=(),
        provenance=_drop_score(teacher.provenance),
        is_shareable=with_metadata,
    )
    return add_background(student, fit.transfer.sample, rng) if with_metadata else student


def _scale_row_count(student: Model, fraction: float) -> Model:
    """Return `student` with the weight in updates of the `fraction` of the rows that had its targets."""
    (network,) = student.networks
    if not (statistics := network.sufficient_statistics):
        return student
    row_count, weight_sum = max(1, round(fraction * statistics.row_count)), fraction * statistics.weight_sum
    statistics = replace(statistics, row_count=row_count, weight_sum=weight_sum)
    return replace(student, networks=(replace(network, sufficient_statistics=statistics),))


def _drop_score(provenance: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in provenance.items() if key != "score"}
