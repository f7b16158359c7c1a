"""Write graphs with TensorFlow, and record its outputs. This needs `tensorflow-cpu`, and not msir.

    python scripts/tensorflow_checks/record.py FOLDER [GROUP ...]
    python test/lowering/importers/tensorflow/recorded.py FOLDER

The second command compares msir with the records. A group is one of Keras's applications, or
`sequences`, `operators`, `control` or `layers`. The tests use the files of the last three.
"""

import argparse
from functools import partial
from pathlib import Path

import control_flow
import keras
import models
import operators


def sequences(folder):
    models.recurrent(folder, 64, "wide_recurrent")
    models.attention(folder, 128, 4, "wide_attention")


def control(folder):
    control_flow.version_2(folder)
    control_flow.version_1(folder)


def layers(folder):
    models.convolutional(folder)
    models.recurrent(folder, 4)
    models.attention(folder, 4, 1)


GROUPS = {
    "operators": operators.record,
    "control": control,
    "layers": layers,
    "sequences": sequences,
    **{name: partial(models.application, name=name) for name in models.APPLICATIONS},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for group in options.groups:
        keras.backend.clear_session()
        keras.utils.set_random_seed(0)
        GROUPS[group](options.folder)
        print("recorded", group, flush=True)
