"""Knowledge distillation: a teacher's outputs on a transfer set, and students of any size fitted to them.

A student has a linear term on ramps, which is a piecewise linear function of each column, and Gaussian nodes
for interactions. The nodes are initialized by k-means, with features weighted by the teacher's sensitivity.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from rbfkit.components.clusterers.kmeans import KMeans
from rbfkit.data.disclosure import MIN_SUPPORT
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.model import Model
from rbfkit.network.network import Network
from rbfkit.network.nodes import Nodes
from rbfkit.network.terms import LinearTerm, RadialTerm
from rbfkit.numerics.arrays import Array, make_strided_slice, sample_rows
from rbfkit.numerics.steps import Gather
from rbfkit.tasks.base import EncodedTargets, Task
from rbfkit.tasks.output_layer import LOGITS_PER_OUTPUT
from rbfkit.tasks.regression import Regression
from rbfkit.training.distillation import augmentation
from rbfkit.training.distillation.features import StudentFeatures, fit_student_features
from rbfkit.training.distillation.rare_outputs import mask_rare_outputs, suppress_outputs
from rbfkit.training.distillation.splicing import append_spliced_rows
from rbfkit.training.partition import get_support_groups, move_to_supported_means
from rbfkit.training.solvers.gradient_descent import LEARNING_RATES, AdamTrainer
from rbfkit.training.spec import NetworkSpec

SYNTHETIC_PER_REAL_ROW, MIN_SYNTHETIC_ROWS, MAX_SYNTHETIC_ROWS = 6, 1000, 8000
MIN_REAL_ROWS, MAX_REAL_ROWS = 2000, 22_000
MAX_FEATURE_ELEMENTS = 2**24  # of the transfer set's features
VALIDATION_FRACTION, MIN_VALIDATION_ROWS, MAX_VALIDATION_ROWS = 0.05, 50, 400  # synthetic, and not trained on
MIN_TEACHER_GAIN = 0.01  # in loss per row; a teacher that gains less is nearly constant
MAX_RADIAL_FEATURES = 64
KMEANS_SAMPLE_ROWS, LINEAR_SAMPLE_ROWS = 2000, 10_000
INITIAL_WIDTH, WEIGHT_DECAY, LINEAR_RIDGE = 0.6, 0.03, 3e-3
CENTER_JITTER = 0.02  # so that no center coincides with a row
STUDENT_LEARNING_RATES = {name: 1.4 * rate for name, rate in LEARNING_RATES.items()}
STUDENT_LEARNING_RATES |= {"weights": 0.2, "linear": 0.003}
STUDENT_SETTINGS = {"expand": True, "max_categories": 40, "min_category_rows": MIN_SUPPORT, "linear": True}


@dataclass(frozen=True)
class TransferSet:
    teacher: Model
    spec: NetworkSpec
    features: StudentFeatures  # the radial features come first
    X: Array  # the features of the real rows, then of the spliced and the other synthetic rows
    encoded_targets: EncodedTargets  # the teacher's outputs, in the units that refinement fits
    row_weights: Array
    metric_factors: Array  # (radial features,)
    group_codes: Array  # (real rows,)
    sample: Dataset  # the training rows to which the features were fitted
    sample_outputs: Array  # the teacher's outputs for `sample`

    @classmethod
    def from_teacher(cls, teacher: Model, train: Dataset, effort: float, rng: Generator) -> Self:
        """Label real and synthetic rows with the teacher's outputs. `effort` scales the row counts."""
        spec = NetworkSpec(**STUDENT_SETTINGS, width=INITIAL_WIDTH, decay=WEIGHT_DECAY, link=teacher.link)
        task, is_rare = teacher.task, mask_rare_outputs(teacher, train)
        real_rows = sample_rows(len(train), int(MAX_REAL_ROWS * effort**2), rng)
        train = train.take(np.arange(len(train))[real_rows])
        joined, sources = append_spliced_rows(train.features, get_support_groups(train), effort, rng)
        real = joined.take(slice(len(train))) if len(sources) else joined
        train = replace(train, features=real)
        predict = augmentation.with_float32_distances(teacher, real, rng).compute_outputs
        joined_outputs = predict(joined)
        reference = joined_outputs[: len(train)]
        outputs = suppress_outputs(task, joined_outputs, is_rare, reference)
        targets = outputs[:, 1:] if task.is_binary else outputs
        labeled = replace(train, task=Regression(()), Y=targets[: len(train)])
        spliced_rows = np.arange(len(train), len(joined))
        spliced = replace(labeled.take(sources), features=joined.take(spliced_rows), Y=targets[spliced_rows])
        features = fit_student_features(spec, labeled, spliced, teacher.find_used_columns(), rng)
        sample, sample_outputs = train.take(features.sample_indices), outputs[features.sample_indices]
        max_rows = MAX_FEATURE_ELEMENTS // features(real.take(slice(1))).shape[1] - MAX_SYNTHETIC_ROWS
        rows = sample_rows(len(train), max(max_rows, MIN_REAL_ROWS), rng)
        weights = np.r_[train.row_weights[rows], spliced.row_weights]
        group_codes = get_support_groups(train)[rows]
        if len(spliced):  # synthetic rows are drawn around the spliced rows too
            rows = np.r_[np.arange(len(train))[rows], spliced_rows]
        real = joined.take(rows)
        real_X = features(real)

        full_count = np.clip(SYNTHETIC_PER_REAL_ROW * len(real_X), MIN_SYNTHETIC_ROWS, MAX_SYNTHETIC_ROWS)
        sources = np.resize(rng.permutation(len(real_X)), int(effort * full_count) - len(spliced))
        Z = real_X[:, features.radial_indices] / features.compute_scales(real_X)
        parts = [(real_X, outputs[rows])]
        for block in augmentation.iter_synthetic_rows(real, Z, sources, rng):
            parts.append((features(block), suppress_outputs(task, predict(block), is_rare, reference)))
        X, outputs = map(np.concatenate, zip(*parts, strict=True))

        encoded = _encode_teacher_outputs(outputs, teacher)
        output_changes = np.square(encoded.targets[len(real_X) :] - encoded.targets[sources]).sum(axis=1)
        displacements = (X[len(real_X) :] - real_X[sources])[:, features.radial_indices]
        radial, factors = _fit_metric_factors(displacements, output_changes, real_X, features)
        order = np.r_[radial, np.setdiff1d(np.arange(X.shape[1]), radial)]
        features = replace(features, steps=(*features.steps, Gather(order)))
        X, weights = X[:, order], np.r_[weights, weights[sources]]
        return cls(teacher, spec, features, X, encoded, weights, factors, group_codes, sample, sample_outputs)

    @property
    def max_nodes(self) -> int:
        """The most nodes for which each can have `MIN_SUPPORT` real rows."""
        return max(1, len(self.group_codes) // MIN_SUPPORT)

    @cached_property
    def linear_weights(self) -> Array:
        """(features, outputs): the ridge regression that initializes every student's linear term."""
        X, rows = self.X, make_strided_slice(len(self.X), LINEAR_SAMPLE_ROWS)
        stds = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
        Z = (X[rows] - X.mean(axis=0)) / stds
        Y = self.encoded_targets.targets[rows] - self.encoded_targets.targets.mean(axis=0)
        gram = Z.T @ Z + LINEAR_RIDGE * len(Z) * np.eye(Z.shape[1])
        return np.asarray(np.linalg.solve(gram, Z.T @ Y) / stds[:, None])

    def to_logits(self, outputs: Array) -> Array:
        """Return raw `outputs`, (rows, outputs), as the input of the task's loss, (outputs, rows)."""
        encoded = self.encoded_targets
        return np.asarray(LOGITS_PER_OUTPUT * ((outputs - encoded.offset) / encoded.scale).T)

    def compute_lost_fraction(self, teacher_outputs: Array, student_outputs: Array) -> float:
        """Return the student's excess loss against the teacher's predictions, over that of a constant."""
        task, teacher_logits = self.teacher.task, self.to_logits(teacher_outputs)
        targets = task.compute_soft_targets(teacher_logits)
        constant_logits = task.compute_initial_logits(targets.T, np.ones(targets.shape[1]))[:, None]
        teacher_loss, student_loss, constant_loss = (
            float(task.compute_loss(np.broadcast_to(logits, targets.shape), targets).mean())
            for logits in (teacher_logits, self.to_logits(student_outputs), constant_logits)
        )
        return (student_loss - teacher_loss) / max(constant_loss - teacher_loss, MIN_TEACHER_GAIN)

    def fit_student(self, node_count: int, step_count: int, rng: Generator) -> Network:
        task, encoded, features = self.teacher.task, self.encoded_targets, self.features
        validation_count = int(VALIDATION_FRACTION * len(self.X))
        split = len(self.X) - min(max(validation_count, MIN_VALIDATION_ROWS), MAX_VALIDATION_ROWS)
        layer = RadialTerm(self.initialize_nodes(split, node_count, rng), self.spec.basis)
        targets = task.compute_soft_targets(self.to_logits(encoded.raw_targets[:split])).T
        trainer = AdamTrainer(task, step_count, WEIGHT_DECAY, rng, WEIGHT_DECAY, STUDENT_LEARNING_RATES)
        fit = trainer.fit(layer, True, self.X[:split], targets, self.row_weights[:split], self.linear_weights)
        weights = _center_outputs(fit.weights, task) * encoded.scale
        bias = _center_outputs(fit.bias, task) * encoded.scale + encoded.offset
        if task.is_least_squares:  # Adam leaves small errors, which a constant target's interval would miss
            is_constant = np.ptp(encoded.targets, axis=0) == 0
            weights, bias = weights * ~is_constant, np.where(is_constant, encoded.raw_targets[0], bias)
        radial, linear = fit.terms
        assert isinstance(linear, LinearTerm)
        terms = (radial, replace(linear, feature_range=features.compute_range()))
        spec = self.spec.replace(hidden_nodes=len(layer), refine=step_count)
        return spec.build_network(features.encoder, features.steps, terms, weights, bias)

    def initialize_nodes(self, row_count: int, node_count: int, rng: Generator) -> Nodes:
        """Return nodes at k-means centers of the first `row_count` rows, under the five-row rule."""
        factors = self.metric_factors
        rows = sample_rows(row_count, max(KMEANS_SAMPLE_ROWS, 4 * node_count), rng)
        Z = self.X[rows, : len(factors)] * factors
        centers = KMeans(iterations=8).fit(Z, Z[:, :0], min(node_count, self.max_nodes), rng)["centers"]
        real_Z = self.X[: len(self.group_codes), : len(factors)] * factors
        centers = move_to_supported_means(centers, real_Z, self.group_codes)
        centers += rng.normal(0, CENTER_JITTER, centers.shape) / np.sqrt(len(factors))
        return Nodes(centers / factors, np.tile(INITIAL_WIDTH / factors, (len(centers), 1)), "euclidean")


def _encode_teacher_outputs(outputs: Array, teacher: Model) -> EncodedTargets:
    if teacher.task.is_least_squares:
        return teacher.task.encode_targets(outputs, "identity")
    scale = LOGITS_PER_OUTPUT / teacher.output_layer.inverse_temperature
    offset = 0.0 if teacher.task.has_independent_outputs else float(outputs.mean())
    return EncodedTargets(_center_outputs(outputs, teacher.task) / scale, offset, scale)


def _center_outputs(values: Array, task: Task) -> Array:
    """Subtract the mean over exclusive classes, to which the softmax is invariant."""
    return values if task.has_independent_outputs else values - values.mean(axis=-1, keepdims=True)


def _fit_metric_factors(
    displacements: Array, output_changes: Array, X: Array, features: StudentFeatures
) -> tuple[Array, Array]:
    """Return the features to which the teacher is most sensitive, and factors that put rows about 1 apart.

    The squared `output_changes` are regressed on the squared `displacements` by non-negative least squares,
    with the multiplicative updates of Lee and Seung (2001).
    """
    scales = features.compute_scales(X)
    squares = np.square(displacements / scales)
    gram, cross, slopes = squares.T @ squares, squares.T @ output_changes, np.ones(len(scales))
    for _ in range(30):
        slopes *= cross / (gram @ slopes + 1e-300)
    variances = (X[:, features.radial_indices] / scales).var(axis=0)
    importance = slopes * variances
    used = np.argsort(-importance, kind="stable")[:MAX_RADIAL_FEATURES]
    weights = np.sqrt(importance / (importance.mean() or 1) + 0.05)[used]  # tempered, as the fit is noisy
    weights /= 2 * weights @ variances[used] or 1
    return features.radial_indices[used], np.sqrt(weights) / scales[used]
