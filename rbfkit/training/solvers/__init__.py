"""The solvers for a network's output weights. The first whose `can_solve` is true is used."""

from rbfkit.training.solvers.base import Solver
from rbfkit.training.solvers.gaussian_process import GaussianProcessSolver
from rbfkit.training.solvers.gradient_descent import GradientDescentSolver
from rbfkit.training.solvers.kernel_ridge import KernelRidgeSolver
from rbfkit.training.solvers.least_squares import LeastSquaresSolver
from rbfkit.training.solvers.ridge import RidgeSolver

SOLVERS: tuple[Solver, ...] = (
    GradientDescentSolver(),
    GaussianProcessSolver(),
    LeastSquaresSolver(),
    KernelRidgeSolver(),
    RidgeSolver(),
)
