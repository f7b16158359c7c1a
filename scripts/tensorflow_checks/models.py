"""Keras's applications, and recurrent and attention models, with random weights."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from recording import floats, freeze

APPLICATIONS = {
    "MobileNet": 64,
    "MobileNetV2": 64,
    "MobileNetV3Small": 64,
    "ResNet50": 64,
    "ResNet50V2": 64,
    "VGG16": 32,
    "EfficientNetB0": 64,
    "Xception": 71,
    "InceptionV3": 107,
    "ConvNeXtTiny": 64,
    "DenseNet121": 64,
    "EfficientNetV2B0": 64,
    "NASNetMobile": 64,
}
"""The side of each one's image."""


def randomise(model, sample):
    """Give every weight a random value at which activations neither vanish nor explode."""
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        shape = tuple(weight.shape)
        if len(shape) > 1:
            fan_in = np.prod(shape[:2] if "depthwise" in weight.path else shape[:-1])
            weight.assign(rng.normal(0, (1.5 / fan_in) ** 0.5, shape))
        elif weight.name in ("bias", "beta"):
            weight.assign(rng.normal(0.2, 0.2, shape))
        else:
            weight.assign(rng.uniform(0.4, 0.8, shape))
    # One batch in training mode then sets the statistics.
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(sample, training=True)


def save_model(path, model, runs, lower_control_flow=True):
    specs = [tf.TensorSpec(x.shape, x.dtype, f"x{at}") for at, x in enumerate(model.inputs)]
    freeze(path, lambda x: model(x, training=False), specs, [[x] for x in runs], lower_control_flow)


def application(folder, name):
    side = APPLICATIONS[name]
    model = getattr(keras.applications, name)(
        weights=None, input_shape=(side, side, 3), classes=10, classifier_activation=None
    )
    images = floats(15, side, side, 3) + floats(15, 1, 1, 3)
    if name.startswith(("MobileNetV3", "EfficientNet", "ConvNeXt")):
        # These scale their own input.
        images = images * 50 + 128
    randomise(model, images[3:])
    logits = np.asarray(model(images[:2]))
    assert 1e-2 < abs(logits[0] - logits[1]).max() < 1e3, f"{name} has no healthy scale: {logits}"
    save_model(folder / f"{name}.pb", model, [images[:2], images[2:3]])


def recurrent(folder, width, name="recurrent"):
    """Padded sequences of any length, with a mask, in both forms of control flow."""
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(20, width, mask_zero=True)(tokens)
    x = layers.Bidirectional(layers.LSTM(width, return_sequences=True))(x)
    x = layers.GRU(width)(x)
    model = keras.Model(tokens, layers.Dense(3)(x))
    runs = [np.int32([[3, 7, 1, 0, 0], [4, 19, 2, 8, 5]]), np.int32([[9, 2], [6, 0], [1, 1]])]
    randomise(model, runs[0])
    save_model(folder / f"{name}.pb", model, runs)
    save_model(folder / f"{name}_functional.pb", model, runs, lower_control_flow=False)


def attention(folder, width, depth, name="attention"):
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(20, width, mask_zero=True)(tokens)
    for _ in range(depth):
        heads = layers.MultiHeadAttention(2, width // 2, dropout=0.1)
        x = layers.LayerNormalization()(x + heads(x, x, use_causal_mask=True))
        x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(width, "gelu")(x)))
    model = keras.Model(tokens, layers.Dense(3)(x))
    runs = [np.int32([[3, 7, 1, 0, 0], [4, 19, 2, 8, 5]]), np.int32([[9, 2, 11]])]
    randomise(model, runs[0])
    save_model(folder / f"{name}.pb", model, runs)


def convolutional(folder):
    """A small network for images of any size, as text."""
    image = keras.Input((None, None, 3))
    x = layers.Conv2D(4, 3, strides=2, padding="same")(image)
    x = layers.ReLU(6)(layers.BatchNormalization()(x))
    x = layers.MaxPooling2D(2, padding="same")(layers.SeparableConv2D(4, 3, padding="same")(x))
    x = layers.Conv2DTranspose(2, 3, strides=2, padding="same")(layers.UpSampling2D()(x))
    model = keras.Model(image, layers.Dense(3, "softmax")(layers.GlobalAveragePooling2D()(x)))
    randomise(model, floats(4, 8, 8, 3))
    save_model(folder / "convolutional.pbtxt", model, [floats(2, 9, 8, 3), floats(1, 6, 11, 3)])
