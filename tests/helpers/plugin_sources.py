"""The source of small plugins, and a small study to use them in."""

from pathlib import Path

CAUCHY = '''\
from typing import Annotated
import rbfkit


class Cauchy(rbfkit.Basis):
    """Heavy tails: choose it when some rows lie far from every centre."""

    name = "cauchy"
    power: Annotated[float, rbfkit.Search(0.5, 4, log=True)] = 1.0

    def __call__(self, r2):
        return (1 + r2) ** -self.power


@rbfkit.hookimpl
def rbfkit_bases():
    return [Cauchy]
'''


def make_basis_source(name, returns="(1 + r2) ** -self.power"):
    return CAUCHY.replace('"cauchy"', f'"{name}"').replace("(1 + r2) ** -self.power", returns)


def write_study(network, extra_yaml=""):
    Path("study.yaml").write_text(
        f"data: {{path: iris.csv, target: species}}\nnetwork: {network}\n"
        f"validation: {{outer: 2, inner: 2}}\nsearch: {{trials: 4}}\n{extra_yaml}\n"
    )
    return "study.yaml"
