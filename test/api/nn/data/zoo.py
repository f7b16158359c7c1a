"""A small model of each kind in MindSpore's model zoo, in the Cell and Primitive style of that code."""

import math
from collections import OrderedDict

import mindspore as ms
import mindspore.common.dtype as mstype
import mindspore.numpy as mnp
import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops
from mindspore.common.initializer import TruncatedNormal, initializer
from mindspore.nn.loss.loss import LossBase
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P
from recording import filled, floats, ints, listing, probed, record


def conv_block(inputs, outputs):
    layers = OrderedDict(
        conv=nn.Conv2d(inputs, outputs, 3, pad_mode="pad", padding=1),
        norm=nn.BatchNorm2d(outputs),
        act=nn.ReLU(),
    )
    return nn.SequentialCell(layers)


class UNet(nn.Cell):
    def __init__(self, classes):
        super().__init__()
        self.down = nn.CellList([conv_block(1, 2), conv_block(2, 4)])
        self.bottom = conv_block(4, 4)
        self.pool = nn.MaxPool2d(kernel_size=2, stride=2)
        self.grow = nn.Conv2dTranspose(4, 4, kernel_size=2, stride=2)
        self.resize = P.ResizeNearestNeighbor((8, 8))
        self.up = nn.CellList([conv_block(8, 2), conv_block(4, 2)])
        self.concat = P.Concat(axis=1)
        self.head = nn.Conv2d(2, classes, 1, has_bias=True)

    def construct(self, x):
        skips = []
        for block in self.down:
            x = block(x)
            skips.append(x)
            x = self.pool(x)
        x = self.bottom(x)
        for level in range(len(self.up)):
            x = self.resize(x) if level else self.grow(x)
            x = self.up[level](self.concat((skips[-1 - level], x)))
        return self.head(x)[:, :, 1:-1, 1:-1]


class PixelLoss(LossBase):
    def __init__(self, classes):
        super().__init__()
        self.classes = classes
        self.transpose, self.reshape, self.one_hot = P.Transpose(), P.Reshape(), P.OneHot()
        self.on, self.off = Tensor(1.0, mstype.float32), Tensor(0.0, mstype.float32)
        self.cross_entropy = nn.SoftmaxCrossEntropyWithLogits()

    def construct(self, logits, labels):
        rows = self.reshape(self.transpose(logits, (0, 2, 3, 1)), (-1, self.classes))
        targets = self.one_hot(self.reshape(labels, (-1,)), self.classes, self.on, self.off)
        return self.get_loss(self.reduce_mean(self.cross_entropy(rows, targets)))


class ChannelAttention(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.body = nn.SequentialCell([nn.Conv2d(width, width, 3, has_bias=True), nn.PReLU(width)])
        self.mean = P.ReduceMean(keep_dims=True)
        self.gate = nn.SequentialCell([nn.Conv2d(width, width, 1), nn.Sigmoid()])

    def construct(self, x):
        residual = self.body(x)
        residual *= self.gate(self.mean(residual, (2, 3)))
        return x + residual * 0.1


class SuperResolution(nn.Cell):
    def __init__(self):
        super().__init__()
        self.shift = nn.Conv2d(3, 3, 1, has_bias=True)
        for parameter in self.shift.get_parameters():
            parameter.requires_grad = False
        self.head = nn.SequentialCell(
            nn.Pad(((0, 0), (0, 0), (1, 1), (1, 1)), "REFLECT"),
            nn.Conv2d(3, 4, 3, pad_mode="valid"),
            nn.LeakyReLU(0.1),
        )
        self.body = nn.SequentialCell(*[ChannelAttention(4) for _ in range(2)])
        self.tail = nn.Conv2d(4, 12, 3)
        self.shuffle = P.DepthToSpace(2)

    def construct(self, x):
        _, _, height, width = x.shape
        features = self.head(self.shift(x))
        detail = self.shuffle(self.tail(self.body(features) + features))
        base = ops.interpolate(x, size=(2 * height, 2 * width), mode="bilinear")
        return C.clip_by_value(base + detail, -1.0, 1.0)


class CriticLoss(nn.Cell):
    """A Wasserstein loss whose penalty is on a gradient."""

    def __init__(self, generator, critic):
        super().__init__(auto_prefix=False)
        self.generator, self.critic = generator, critic
        self.slope = C.GradOperation()(critic)

    def construct(self, code, real):
        fake = F.stop_gradient(self.generator(code))
        slope = self.slope(0.3 * real + 0.7 * fake).view(real.shape[0], -1)
        penalty = ((F.sqrt(F.reduce_sum(F.square(slope), 1)) - 1) ** 2).mean()
        return self.critic(fake).mean() - self.critic(real).mean() + penalty


class GeneratorLoss(nn.Cell):
    def __init__(self, generator, critic):
        super().__init__(auto_prefix=False)
        self.generator, self.critic, self.loss = generator, critic, nn.BCEWithLogitsLoss()

    def construct(self, code):
        verdict = self.critic(self.generator(code))
        return self.loss(verdict, P.OnesLike()(verdict))


class GAN(nn.Cell):
    def __init__(self):
        super().__init__()
        self.generator = nn.SequentialCell(
            nn.Conv2dTranspose(3, 4, 2, pad_mode="valid"),
            nn.BatchNorm2d(4),
            nn.ReLU(),
            nn.Conv2dTranspose(4, 1, 4, 2, "pad", 1),
            nn.Tanh(),
        )
        self.critic = nn.SequentialCell(
            nn.Conv2d(1, 3, 3, 2), nn.LeakyReLU(), nn.Flatten(), nn.Dense(12, 1)
        )


class GeneratorStep(nn.Cell):
    def __init__(self, gan):
        super().__init__(auto_prefix=False)
        self.loss = GeneratorLoss(gan.generator, gan.critic)
        self.optimizer = nn.Adam(gan.generator.trainable_params(), 0.01, beta1=0.5, eps=1e-3)

        self.weights = ParameterTuple(gan.generator.trainable_params())
        self.grad = C.GradOperation(get_by_list=True, sens_param=True)

    def construct(self, code):
        loss = self.loss(code)
        sens = P.Fill()(P.DType()(loss), P.Shape()(loss), 1.0)
        return F.depend(loss, self.optimizer(self.grad(self.loss, self.weights)(code, sens)))


def gan():
    both = filled(GAN())
    critic_step = nn.TrainOneStepCell(
        CriticLoss(both.generator, both.critic),
        nn.Momentum(both.critic.trainable_params(), 0.05, 0.5),
    ).set_train()
    generator_step, losses = GeneratorStep(both).set_train(), []
    for turn in "ab":
        code = floats(4, 3, 1, 1, key=turn)
        losses += [critic_step(code, floats(4, 1, 4, 4, key=turn)), generator_step(code)]
    return *losses, *both.trainable_params()


class SelfAttention(nn.Cell):
    def __init__(self, width, heads, length):
        super().__init__()
        self.query, self.key, self.value = (
            nn.Dense(width, width, weight_init=TruncatedNormal(0.02)).to_float(mstype.float32)
            for _ in range(3)
        )
        self.split_shape, self.width = (-1, length, heads, width // heads), width
        self.scale = 1.0 / math.sqrt(width // heads)
        self.match, self.mix = P.BatchMatMul(transpose_b=True), P.BatchMatMul()
        self.softmax, self.dropout = nn.Softmax(), nn.Dropout(p=0.1)

    def heads(self, x):
        return P.Transpose()(F.reshape(x, self.split_shape), (0, 2, 1, 3))

    def construct(self, x, mask):
        scores = P.Mul()(self.scale, self.match(self.heads(self.query(x)), self.heads(self.key(x))))
        barred = P.Sub()(F.cast(F.tuple_to_array((1.0,)), F.dtype(scores)), P.ExpandDims()(mask, 1))
        mixed = self.mix(
            self.dropout(self.softmax(scores + barred * -10000.0)), self.heads(self.value(x))
        )
        return F.reshape(F.transpose(mixed, (0, 2, 1, 3)), (-1, self.width))


class BertLayer(nn.Cell):
    def __init__(self, width, length):
        super().__init__()
        self.attention = SelfAttention(width, 2, length)
        self.widen, self.narrow = nn.Dense(width, 12, activation="gelu"), nn.Dense(12, width)
        self.first_norm, self.second_norm = nn.LayerNorm((width,)), nn.LayerNorm((width,))

    def construct(self, x, mask):
        x = self.first_norm(P.Add()(x, self.attention(x, mask)))
        return self.second_norm(x + self.narrow(self.widen(x)))


class Bert(nn.Cell):
    """The pooled sentence, and the scores of the masked words through the tied table."""

    def __init__(self, words=11, width=8, length=6):
        super().__init__()
        self.width, self.length = width, length
        self.words, self.segments = (
            nn.Embedding(words, width),
            nn.Embedding(2, width, use_one_hot=True),
        )
        self.positions = Parameter(initializer("normal", [16, width]))
        self.layers = nn.CellList([BertLayer(width, length) for _ in range(2)])
        self.pooler = nn.Dense(width, width, activation="tanh")
        self.bias = Parameter(initializer("zero", words), name="output_bias")
        self.slice, self.gather = P.StridedSlice(), P.Gather()

    def construct(self, ids, segments, present, masked):
        batch = P.Shape()(ids)[0]
        mask = P.Cast()(F.reshape(present, (-1, 1, self.length)), mstype.float32)
        x = (self.words(ids) + self.segments(segments) + self.positions[: self.length]).view(
            -1, self.width
        )
        for layer in self.layers:
            x = layer(x, mask)
        first = self.slice(
            x.view(batch, self.length, -1), (0, 0, 0), (batch, 1, self.width), (1, 1, 1)
        )
        offsets = F.reshape(F.tuple_to_array(F.make_range(batch)) * self.length, (-1, 1))
        chosen = self.gather(x, F.reshape(masked + offsets, (-1,)), 0)
        scores = P.MatMul(transpose_b=True)(chosen, self.words.embedding_table) + self.bias
        return self.pooler(P.Squeeze(1)(first)), nn.LogSoftmax(axis=-1)(scores)


class Tagger(nn.Cell):
    """A CRF over a GRU: the negative log-likelihood of `tags`, and the best path."""

    def __init__(self, tags=3):
        super().__init__()
        self.embedding, self.encoder = nn.Embedding(9, 4), nn.GRU(4, 2, bidirectional=True)
        self.emit = nn.Dense(4, tags)
        self.start = Parameter(initializer("uniform", (tags,)), name="start_transitions")
        self.transitions = Parameter(initializer("uniform", (tags, tags)))

    def path_score(self, emissions, tags, mask):
        batch = mnp.arange(tags.shape[1])
        score = self.start[tags[0]] + emissions[0, batch, tags[0]]
        for i in range(1, tags.shape[0]):
            score += (self.transitions[tags[i - 1], tags[i]] + emissions[i, batch, tags[i]]) * mask[
                i
            ]
        return score

    def normaliser(self, emissions, mask):
        score = self.start + emissions[0]
        for i in range(1, emissions.shape[0]):
            following = ops.logsumexp(
                score.expand_dims(2) + self.transitions + emissions[i].expand_dims(1), 1
            )
            score = mnp.where(mask[i].expand_dims(1) > 0, following, score)
        return ops.logsumexp(score, 1)

    def viterbi(self, emissions):
        score, history = self.start + emissions[0], ()
        for i in range(1, emissions.shape[0]):
            previous, best = P.ArgMaxWithValue(axis=1)(score.expand_dims(2) + self.transitions)
            score = best + emissions[i]
            history += (previous,)
        path = [score.argmax(axis=1)]
        for previous in history[::-1]:
            path.append(P.GatherD()(previous, 1, path[-1].expand_dims(1)).squeeze(1))
        return P.Stack()(path[::-1])

    def construct(self, words, tags, lengths):
        emissions = self.emit(self.encoder(self.embedding(words), None, lengths)[0])
        mask = (mnp.arange(words.shape[0]).expand_dims(1) < lengths).astype(ms.float32)
        loss = (self.normaliser(emissions, mask) - self.path_score(emissions, tags, mask)).mean()
        return loss, self.viterbi(F.stop_gradient(emissions))


class Sentiment(nn.Cell):
    def __init__(self, batch):
        super().__init__()
        self.embedding = nn.Embedding(13, 5, embedding_table=floats(13, 5))
        self.embedding.embedding_table.requires_grad = False
        self.encoder = nn.LSTM(
            input_size=5,
            hidden_size=3,
            num_layers=2,
            has_bias=True,
            bidirectional=True,
            dropout=0.0,
        )
        self.h = Tensor(np.zeros((4, batch, 3)).astype(np.float32))
        self.c = Tensor(np.zeros((4, batch, 3)).astype(np.float32))
        self.transpose, self.concat, self.decoder = P.Transpose(), P.Concat(1), nn.Dense(12, 2)

    def construct(self, ids):
        output, _ = self.encoder(self.transpose(self.embedding(ids), (1, 0, 2)), (self.h, self.c))
        return self.decoder(self.concat((output[0], output[-1])))


class GraphNetwork(nn.Cell):
    """A convolution over the adjacency matrix, attention over the edges, and a masked loss."""

    def __init__(self, nodes=6):
        super().__init__()
        self.source, self.target = (
            Tensor([0, 1, 2, 3, 4, 5, 0, 2], ms.int32),
            Tensor([1, 2, 3, 4, 5, 0, 3, 5], ms.int32),
        )
        adjacency = np.eye(nodes, dtype=np.float32)
        adjacency[self.target.asnumpy(), self.source.asnumpy()] = 1
        self.adjacency, self.nodes = Tensor(adjacency / adjacency.sum(1, keepdims=True)), nodes
        self.mask = Tensor([1, 0, 1, 1, 0, 1], ms.float32)
        self.convolve, self.rate, self.classify = (
            nn.Dense(4, 5, has_bias=False),
            nn.Dense(10, 1, has_bias=False),
            nn.Dense(5, 3),
        )
        self.decayed = ParameterTuple(self.convolve.trainable_params())
        self.segment_sum, self.elu, self.leaky = P.UnsortedSegmentSum(), nn.ELU(), nn.LeakyReLU()

    def construct(self, features, labels):
        x = P.ReLU()(P.MatMul()(self.adjacency, self.convolve(features)))
        sent, received = F.gather(x, self.source, 0), x[self.target]
        weights = P.Exp()(self.leaky(self.rate(P.Concat(-1)((sent, received)))))
        totals = self.segment_sum(weights, self.target, self.nodes)
        x = self.elu(self.segment_sum(sent * weights, self.target, self.nodes) / totals)
        losses = P.SoftmaxCrossEntropyWithLogits()(
            self.classify(P.L2Normalize(1)(x + 0.1)), labels
        )[0]
        return (losses * self.mask / self.mask.mean()).mean() + 0.01 * P.L2Loss()(self.decayed[0])


class Field(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layers = nn.SequentialCell(
            nn.Dense(2, 6), nn.Tanh(), nn.Dense(6, 6), nn.Tanh(), nn.Dense(6, 1)
        )

    def construct(self, x, t):
        return self.layers(P.Concat(1)((x, t)))


class Derivative(nn.Cell):
    def __init__(self, net, position):
        super().__init__(auto_prefix=False)
        self.net, self.position = net, position
        self.grad = ops.GradOperation(get_all=True, sens_param=True)

    def construct(self, x, t):
        return self.grad(self.net)(x, t, ops.ones_like(x))[self.position]


class Burgers(nn.Cell):
    """The residual of u_t + u u_x = viscosity u_xx, whose viscosity is learnt too."""

    def __init__(self):
        super().__init__()
        self.viscosity = Parameter(Tensor([0.01], ms.float32))
        self.u = Field()
        self.u_x, self.u_t = Derivative(self.u, 0), Derivative(self.u, 1)
        self.u_xx = Derivative(self.u_x, 0)
        self.loss = nn.MSELoss()

    def construct(self, x, t):
        residual = self.u_t(x, t) + self.u(x, t) * self.u_x(x, t) - self.viscosity * self.u_xx(x, t)
        start = self.u(x, ops.zeros_like(t)) + ops.sin(np.pi * x)
        return self.loss(residual, ops.zeros_like(residual)) + self.loss(
            start, ops.zeros_like(start)
        )


def unet():
    net = filled(UNet(3))
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, PixelLoss(3)), nn.SGD(net.trainable_params(), 0.1, 0.9)
    ).set_train()
    losses = [step(floats(2, 1, 8, 8, key=turn), ints(3, 2, 6, 6)) for turn in "ab"]
    return listing(net), *losses, *net.get_parameters()


PRESENT = Tensor(np.arange(6) < np.array([[6], [4]]), ms.int32)
CASES = {
    "unet": unet,
    "super-resolution": lambda: probed(SuperResolution(), (1, 3, 4, 5)),
    "gan": gan,
    "bert": lambda: probed(Bert(), ints(11, 2, 6), ints(2, 2, 6), PRESENT, ints(4, 2, 2)),
    "crf": lambda: probed(Tagger(), ints(9, 4, 2), ints(3, 4, 2), Tensor([4, 2], ms.int32)),
    "lstm": lambda: probed(Sentiment(2), ints(13, 2, 20)),
    "graph network": lambda: probed(GraphNetwork(), (6, 4), ops.softmax(floats(6, 3))),
    "physics-informed": lambda: probed(Burgers(), (7, 1), (7, 1)),
}

if __name__ == "__main__":
    record(CASES, __file__)
