"""Times rbfkit beside its peers, in one run, and prints a Markdown table. Run it on an idle Linux machine.

Everything is on one thread and in a warm process, unless its line says otherwise.
"""

import argparse
import warnings
from functools import partial

import speed_features
import speed_parts
import speed_studies
from threadpoolctl import threadpool_limits
from timing import HEADER

SECTIONS = {
    "race": speed_studies.measure_against_hand_wired,
    "medium": partial(speed_studies.measure_default_search, max_rows=5000),
    "default": speed_studies.measure_default_search,
    "cores": speed_studies.measure_core_scaling,
    "commands": speed_studies.measure_commands,
    "shapes": speed_studies.measure_shapes,
    "features": speed_features.measure_features,
    "clusterers": speed_parts.measure_clusterers,
    "components": speed_parts.measure_components,
    "large": speed_parts.measure_large_fit,
    "predict": speed_parts.measure_prediction,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--data", help="a directory of data files; without it the sets come from OpenML")
    parser.add_argument("--quick", action="store_true", help="small generated data only")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(HEADER)
    with threadpool_limits(1):
        for section in options.sections:
            for line in SECTIONS[section](options):
                print(line, flush=True)


if __name__ == "__main__":
    main()
