"""Graph models of mindspore-ai/models."""

import numpy as np

from projects.workspace import Workspace, at_least, falling, figures, project


@project("models", "research/gnn/sdne")
def sdne(work: Workspace) -> str:
    # It ranks 10,000 pairs of nodes. An edge mostly joins two nodes of one community.
    community = np.arange(150) % 10
    chance = np.where(community[:, None] == community, 0.6, 0.005)
    edges = np.argwhere(np.random.default_rng(0).random(chance.shape) < chance)
    np.savetxt(work.folder / "edges.txt", edges, fmt="%d")
    common = dict(device_target="CPU", data_path="edges.txt")
    log = work.run("train.py", **common, epochs=64)
    precision = work.evaluate("MAP :", "eval.py", **common, checkpoint=work.newest())
    return f"{falling(figures('loss is', log))}, {at_least('precision', precision, 0.3)}"
