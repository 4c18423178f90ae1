"""Networks with recurrent layers. They count in none of the means."""

import numpy as np
from workloads import F, Workload, framework, nn, noise, unit


def read_by_ctc(model, scores_of, shape, steps, classes):
    """`scores_of` gives [steps, batch, classes], and each sample has a third as many labels."""
    batch, length = shape[0], steps // 3
    labels = framework.from_numpy(np.random.default_rng(1).integers(1, classes, (batch, length)))

    def loss_of(inputs):
        scores = scores_of(inputs).log_softmax(2)
        return F.ctc_loss(scores, labels, [steps] * batch, [length] * batch)

    return Workload(model, noise(*shape), loss_of)


def crnn():
    """Text recognition, with two two-way LSTM layers of 256: 32 images of 32x128."""
    layers, inputs = [], 1
    for outputs, pool in (32, 2), (64, 2), (128, (2, 1)), (128, (2, 1)):
        layers += [*unit(inputs, outputs, 3, nn.ReLU), nn.MaxPool2d(pool)]
        inputs = outputs
    features = nn.Sequential(*layers, nn.Flatten(1, 2))
    lstm, head = nn.LSTM(256, 256, 2, bidirectional=True), nn.Linear(512, 37)

    def scores_of(images):
        return head(lstm(features(images).permute(2, 0, 1))[0])

    return read_by_ctc(nn.ModuleList([features, lstm, head]), scores_of, (32, 1, 32, 128), 32, 37)


def speech_gru():
    """Speech recognition, with two two-way GRU layers of 256: 8 spectrograms of 300 frames."""
    features = nn.Sequential(*unit(80, 256, 11, nn.ReLU, rank=1, stride=2))
    gru, head = nn.GRU(256, 256, 2, bidirectional=True), nn.Linear(512, 29)

    def scores_of(frames):
        return head(gru(features(frames).permute(2, 0, 1))[0])

    return read_by_ctc(nn.ModuleList([features, gru, head]), scores_of, (8, 80, 300), 150, 29)


RECURRENT = {build.__name__: build for build in (crnn, speech_gru)}
