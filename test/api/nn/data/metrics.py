"""The metrics that give curves and matrices, and the Cells that slice their inputs."""

import numpy as np
from mindspore import nn, train
from recording import filled, floats, leaves, noise, record

CASES = {}
LABELS = np.array([0, 2, 1, 1, 0, 2, 2, 0])
SCORES = 1 / (1 + np.exp(noise("scores", (8, 3))))
MASKS = [(noise(key, (4, 3, 5)) > 0).astype(np.int64) for key in "ab"]
TEXTS = [["the", "cat", "sat", "on", "the", "mat"], ["a", "dog", "ran"]]
REFERENCES = [
    [
        ["the", "cat", "sat", "on", "a", "mat", "today"],
        ["there", "is", "a", "cat", "on", "the", "mat"],
    ],
    [["a", "dog", "ran", "off"]],
]


def case(name, make, *inputs):
    def twice():
        metric = make()
        metric.update(*inputs)
        metric.update(*inputs)
        return [np.asarray(value, np.float64) for value in leaves(metric.eval())]

    CASES[name] = twice


for normalize in ("no_norm", "target", "prediction", "all"):
    case(f"matrix {normalize}", lambda n=normalize: train.ConfusionMatrix(3, n), SCORES, LABELS)
case("matrix threshold", lambda: train.ConfusionMatrix(2), SCORES[:, 0].astype(float), LABELS % 2)
for rate in ("sensitivity", "tnr", "fall out", "npv", "fdr", "pt", "ts", "acc", "f1", "mcc", "mk"):
    case(f"rate {rate}", lambda rate=rate: train.ConfusionMatrixMetric(True, rate), *MASKS)
case("rate without background", lambda: train.ConfusionMatrixMetric(False), *MASKS)
case("rate by sample", lambda: train.ConfusionMatrixMetric(True, "ppv", True), *MASKS)
case("roc", lambda: train.ROC(pos_label=2), SCORES[:, 0].round(1), LABELS)
case("dice", train.Dice, *MASKS)
case("perplexity", lambda: train.Perplexity(1), SCORES, LABELS)
case("cosine", train.CosineSimilarity, SCORES)
case("dot", lambda: train.CosineSimilarity("dot", "mean", False), SCORES)
case("bleu", train.BleuScore, TEXTS, REFERENCES)
case("bleu smooth", lambda: train.BleuScore(3, True), TEXTS, REFERENCES)
CASES["auc"] = lambda: [train.auc(SCORES[:, 0].astype(float), SCORES[:, 1].astype(float), True)]
CASES["time distributed"] = lambda: [
    nn.TimeDistributed(filled(nn.Dense(3, 2)), time, other)(floats(2, 4, 3))
    for time, other in ((1, None), (1, 0), (0, 1))
]

if __name__ == "__main__":
    record(CASES, __file__)
