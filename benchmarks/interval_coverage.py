"""How often the 95% intervals hold the true score, in simulated studies of 10, 30 and 200 patients."""

import sys
from dataclasses import dataclass

import numpy as np

from zachvit_timm.scoring import score
from zachvit_timm.scoring.predictions import Predictions

PATIENTS = 10, 30, 200
POPULATION = 200_000  # patients, whose scores stand for the true ones


@dataclass(frozen=True)
class Design:
    shares: tuple[float, ...]  # of the classes
    skill: float  # what the true class's logit gains, in standard deviations of the noise
    most_images: int = 1  # of a patient, who has from 1 to this many
    relabelled: float = 0.0  # the share of images that draw a label of their own
    likeness: float = 0.0  # the share of the noise's variance that a patient's images have in common
    boldness: float = 1.0  # multiplies the logits: at 1, the probabilities of an image are calibrated


DESIGNS = {
    "weak": Design((0.5, 0.5), 0.7),
    "strong": Design((0.5, 0.5), 1.7),
    "nearly perfect": Design((0.5, 0.5), 2.7),
    "rare and overconfident": Design((0.85, 0.15), 1.3, boldness=3),
    "mixed labels": Design((0.6, 0.4), 1.3, most_images=8, relabelled=0.3, likeness=0.7),
    "four classes": Design((0.4, 0.3, 0.2, 0.1), 1.7, most_images=3, likeness=0.5),
}


def study(design, patients, rng):
    classes = len(design.shares)
    patient = np.arange(patients).repeat(rng.integers(1, design.most_images + 1, patients))
    own, shared = (rng.choice(classes, count, p=design.shares) for count in (len(patient), patients))
    labels = np.where(rng.random(len(patient)) < design.relabelled, own, shared[patient])
    noise = np.sqrt(design.likeness) * rng.normal(size=(patients, classes))[patient]
    noise += np.sqrt(1 - design.likeness) * rng.normal(size=noise.shape)
    evidence = design.skill * (noise + design.skill * np.eye(classes)[labels])
    odds = np.exp(design.boldness * (evidence + np.log(design.shares)))
    names = patient.astype(str)
    return Predictions(
        classes=tuple(map(str, range(classes))),
        ids=names,
        keys=names,
        labels=labels,
        probabilities=odds / odds.sum(1, keepdims=True),
        groups=names,
        patients=names if design.most_images > 1 else None,
        positive=1 if classes == 2 else None,
    )


def flattened(scores):
    """Each score's value and interval: the overall ones, and those of the last class, which is the rarest."""
    parts = {"": scores, "class ": list(scores["per_class"].values())[-1]}
    return {
        prefix + name: (part[name], bounds)
        for prefix, part in parts.items()
        for name, bounds in part["intervals"].items()
    }


def coverage(design, sizes, studies, population=POPULATION):
    """By size and score: the share of intervals that hold the truth, and their mean width, where it is defined."""
    rng, results = np.random.default_rng(0), {}
    truth = flattened(score(study(design, population, rng), intervals=True))
    for size in sizes:
        found = [flattened(score(study(design, size, rng), intervals=True)) for _ in range(studies)]
        results[size] = {}
        for name, (value, _) in truth.items():
            low, high = np.array([scores[name][1] for scores in found if scores[name][1]]).T
            held = (low <= value) & (value <= high)
            results[size][name] = {"coverage": held.mean(), "width": (high - low).mean()}
    return results


if __name__ == "__main__":
    from measuring import save

    studies = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    designs = {name: coverage(design, PATIENTS, studies) for name, design in DESIGNS.items()}
    save("interval_coverage", {"studies": studies, "designs": designs})
