"""Selects the node count of a distilled student, by its loss on the held-out rows of an inner fold."""

import numpy as np

from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, make_strided_slice
from rbfkit.training.context import FitContext
from rbfkit.training.distillation.distill import choose_step_count, distill_model
from rbfkit.training.distillation.student_training import TransferSet

BUDGET_FRACTION = 0.4  # of the final student's rows and steps
LOSS_TOLERANCE = 0.005  # the fraction by which a smaller student's loss may exceed the best loss
MIN_STUDENT_NODES = 4
MAX_VALIDATION_ROWS = 3000


def compute_student_fold_outputs(teacher: Model, fold: FitContext, node_count: int) -> Array:
    """Return a student's outputs on `fold.test`. `teacher` must have been fitted on `fold.train`."""
    assert fold.test
    student = distill_model(teacher, fold.train, node_count, fold.make_rng("distil"), with_metadata=False)
    return student.compute_outputs(fold.test.features)


def select_student_size(teacher: Model, fold: FitContext, max_nodes: int) -> int:
    """Halve the node count from `max_nodes` until the loss rises, and return the last acceptable count.

    `teacher` must have been fitted on `fold.train`. One fold's labels are too noisy to select by, so the loss
    is the mean of two estimates: the student's loss against the labels, and the teacher's loss against the
    labels plus the student's excess loss against the teacher's predictions.
    """
    assert fold.test
    rng, task = fold.make_rng("distil"), teacher.task
    transfer = TransferSet.from_teacher(teacher, fold.train, BUDGET_FRACTION, rng)
    rows = make_strided_slice(len(fold.test), MAX_VALIDATION_ROWS)
    features, weights = fold.test.features.take(rows), fold.test.row_weights[rows]
    teacher_outputs = teacher.compute_outputs(features)
    teacher_logits = transfer.to_logits(teacher_outputs)
    soft_labels = task.compute_soft_targets(teacher_logits)
    targets = _encode_labels(teacher, fold.test.Y[rows], teacher_outputs)
    labels = task.compute_soft_targets(transfer.to_logits(targets)) if task.is_least_squares else targets.T
    step_count = int(BUDGET_FRACTION * choose_step_count(len(fold.train)))

    def compute_loss(logits: Array, targets: Array) -> float:
        return float(np.average(task.compute_loss(logits, targets), weights=weights))

    def evaluate_size(node_count: int) -> float:
        student = transfer.fit_student(node_count, step_count, rng)
        logits = transfer.to_logits(student.compute_outputs(features))
        loss_sum = compute_loss(logits, labels) + compute_loss(teacher_logits, labels)
        return (loss_sum + compute_loss(logits, soft_labels) - compute_loss(teacher_logits, soft_labels)) / 2

    best_loss, selected_count = evaluate_size(max_nodes), max_nodes
    node_count = min(max_nodes, transfer.max_nodes)
    while (node_count := node_count // 2) >= MIN_STUDENT_NODES:
        loss = evaluate_size(node_count)
        if not loss <= (1 + LOSS_TOLERANCE) * best_loss:  # also true for NaN
            break
        best_loss, selected_count = min(best_loss, loss), node_count
    return selected_count


def _encode_labels(teacher: Model, Y: Array, teacher_outputs: Array) -> Array:
    """Return `Y` in the units of the raw outputs, with `teacher_outputs` for the missing targets."""
    targets = teacher_outputs.copy()
    for part, indices in zip(teacher.parts, teacher.part_output_indices, strict=True):
        if (is_present := ~np.isnan(Y[:, indices]).any(axis=1)).any():
            block = np.ix_(is_present, indices)
            targets[block] = part.task.encode_targets(Y[block], part.link).raw_targets
    return targets
