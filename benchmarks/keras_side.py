"""The TensorFlow side of `versus_keras.py`: ZACH-ViT in Keras, timed on request.

Runs in an environment of its own with TensorFlow 2.19. Reads one JSON request per line and answers with images
per second. An argument names an .npz of the authors' weights and outputs, which the model must reproduce first.
"""

import functools
import json
import sys
import time

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def build(size, outputs):
    images = keras.Input((size, size, 3))
    window = [1, 16, 16, 1]
    x = layers.Lambda(lambda x: tf.image.extract_patches(x, window, window, [1, 1, 1, 1], "VALID"))(images)
    x = layers.Dense(128, activation="relu")(layers.Reshape((-1, 768))(x))
    for units in (128, 64):
        y = layers.LayerNormalization(epsilon=1e-6)(x)
        x = x + layers.Dropout(0.1)(layers.MultiHeadAttention(8, units // 8, dropout=0.1)(y, y))
        y = layers.LayerNormalization(epsilon=1e-6)(x)
        y = layers.Dropout(0.1)(layers.Dense(units, activation="relu")(y))
        x = (x if units == x.shape[-1] else layers.Dense(units)(x)) + y
    x = layers.GlobalAveragePooling1D()(x)
    for units in (128, 64):
        x = layers.Dropout(0.1)(layers.Dense(units, activation="relu")(x))
    return keras.Model(images, layers.Dense(outputs)(x))


def error_against(path):
    reference, model = np.load(path), build(224, 1)
    for weight in model.weights:
        weight.assign(reference[weight.path])
    return float(np.abs(model(reference["images"] / np.float32(255)) - reference["logit"]).max())


@functools.cache
def workload(mode, size, batch, steps):
    model = build(size, 8)
    images = np.random.rand(batch * steps, size, size, 3).astype("float32")
    if mode == "train":
        model.compile(keras.optimizers.Adam(1e-4), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        labels = np.random.randint(8, size=len(images))
        run = functools.partial(model.fit, images, labels, batch_size=batch, verbose=0)
    else:
        forward, one = tf.function(lambda x: model(x, training=False)), tf.constant(images[:batch])

        def run():
            for _ in range(steps):
                forward(one).numpy()

    run()
    return run


if __name__ == "__main__":
    error = error_against(sys.argv[1]) if len(sys.argv) > 1 else None
    assert error is None or error < 1e-4, f"The Keras model is {error} away from the authors' logits."
    print(json.dumps({"tensorflow": tf.__version__, "logit_error": error}), flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        run = workload(**request)
        start = time.perf_counter()
        run()
        print(request["batch"] * request["steps"] / (time.perf_counter() - start), flush=True)
