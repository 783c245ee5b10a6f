"""The built-in components, registered through the same hooks as a plugin's."""

from rbfkit.components import activations, bases
from rbfkit.components.clusterers.fuzzy_cmeans import FuzzyCMeans
from rbfkit.components.clusterers.k_harmonic_means import KHarmonicMeans
from rbfkit.components.clusterers.kmeans import KMeans
from rbfkit.components.clusterers.random_rows import RandomRows
from rbfkit.components.clusterers.scc import SCC
from rbfkit.components.contracts import Activation, Basis, Clusterer, Encoder, Reducer
from rbfkit.components.encoders import Text
from rbfkit.components.reducers.information_gain import InformationGain
from rbfkit.components.reducers.lda import LDA
from rbfkit.components.reducers.learned_metric import LearnedMetric, Relevance
from rbfkit.components.reducers.mutual_information import MutualInformation
from rbfkit.components.reducers.pca import PCA
from rbfkit.components.reducers.pearson import Pearson
from rbfkit.registry.hooks import hookimpl


@hookimpl
def rbfkit_clusterers() -> list[type[Clusterer]]:
    return [KMeans, SCC, FuzzyCMeans, KHarmonicMeans, RandomRows]


@hookimpl
def rbfkit_bases() -> list[type[Basis]]:
    exponential: list[type[Basis]] = [bases.Gaussian, bases.Laplacian, bases.Matern32, bases.Matern52]
    return [*exponential, bases.Multiquadric, bases.InverseMultiquadric, bases.ThinPlate]


@hookimpl
def rbfkit_reducers() -> list[type[Reducer]]:
    return [Pearson, InformationGain, MutualInformation, LDA, PCA, Relevance, LearnedMetric]


@hookimpl
def rbfkit_activations() -> list[type[Activation]]:
    return [activations.Compet, activations.Hardlims, activations.Softmax, activations.Sigmoid]


@hookimpl
def rbfkit_encoders() -> list[type[Encoder]]:
    return [Text]
