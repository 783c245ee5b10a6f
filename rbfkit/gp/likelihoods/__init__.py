"""The likelihoods. The choices of the `likelihood` setting are `auto` and the keys of `LIKELIHOODS`."""

from typing import TYPE_CHECKING, Literal

from rbfkit.gp.likelihoods.base import Likelihood
from rbfkit.gp.likelihoods.gaussian import GaussianLikelihood
from rbfkit.gp.likelihoods.probit import ProbitLikelihood
from rbfkit.gp.likelihoods.student_t import StudentTLikelihood

__all__ = ["LIKELIHOODS", "Likelihood", "LikelihoodName"]

LIKELIHOODS: dict[str, type[Likelihood]] = {
    "gaussian": GaussianLikelihood,
    "probit": ProbitLikelihood,
    "student_t": StudentTLikelihood,
}

if TYPE_CHECKING:
    type LikelihoodName = str
else:
    type LikelihoodName = Literal[*LIKELIHOODS, "auto"]
